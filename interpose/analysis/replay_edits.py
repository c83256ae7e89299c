"""What --set does to a dump's inputs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy

from interpose.analysis.dump_knowledge import tiling_layout
from interpose.errors import InputError
from interpose.model import dtypes
from interpose.model.declarations import Layout
from interpose.model.layouts import size_of
from interpose.model.memory import CHUNK_SIZE
from interpose.model.slots import WORD, Slot
from interpose.store.manifest import Manifest
from interpose.store.naming import slot_names
from interpose.store.views import View, find_slot, find_view, views

_FLOAT_OF_SIZE = {2: "float16", 4: "float32", 8: "float64"}


class Overlay(NamedTuple):
    """Bytes to write over the restored memory, at an address of the application."""

    address: int
    data: memoryview

    def chunks(self) -> Iterator[tuple[int, bytes]]:
        for offset in range(0, len(self.data), CHUNK_SIZE):
            yield self.address + offset, bytes(self.data[offset : offset + CHUNK_SIZE])


class Edits:
    def __init__(self, manifest: Manifest, settings: list[str]) -> None:
        self._manifest = manifest
        self.data = bytearray(manifest.argument_block.data)
        self.overlays: list[Overlay] = []
        for setting in settings:
            key, equals, value = (part.strip() for part in setting.partition("="))
            try:
                if not (key and equals and value):
                    raise InputError("expected ARG=VALUE or ARG=@FILE, such as 2=0.5, x=@x.npy or tiling.length=64")
                self._apply(key, value)
            except InputError as error:
                raise InputError(f"--set {setting}: {error}") from None

    def _apply(self, key: str, value: str) -> None:
        manifest = self._manifest
        name, *path = key.split(".")
        slot = find_slot(manifest, key) or find_slot(manifest, name)
        if manifest.tiling and (name == "tiling" or (slot and slot.offset == manifest.tiling.slot)):
            slot = next((slot for slot in manifest.parameters if slot.offset == manifest.tiling.slot), None)
            if slot and path:
                self._put_behind(slot, *_field(tiling_layout(manifest) or slot.layout, path, value))
            elif slot:
                self._put_behind(slot, 0, _file(value))
            else:
                raise InputError("the dump does not say which argument holds the tiling")
        elif slot is None:
            view = next((view for view in views(manifest) if view.name == key), None)
            if view is None:
                raise InputError(
                    f"there is no such argument or buffer; it has {', '.join(slot_names(manifest.parameters))}"
                )
            self._put_in(view, 0, _file(value, view.dtype))
        elif path:
            self._put_behind(slot, *_field(slot.layout, path, value))
        elif value.startswith("@"):
            self._put_behind(slot, 0, _file(value, slot.dtype))
        else:
            self.data[slot.offset : slot.end] = _scalar(
                value, slot.size, slot.dtype if slot.is_pointer is False else None
            )

    def _put_behind(self, slot: Slot, offset: int, data: bytes | memoryview) -> None:
        """Write to what a parameter stands for: inline data, a buffer, or its own bytes."""
        block = self._manifest.argument_block
        leads_to_buffer = any(p.holder is None and p.offset == slot.offset for p in self._manifest.pointers)
        if (inline := block.data_behind(slot.offset)) is not None:
            start, size = dict(block.patches)[slot.offset], len(inline)
        elif leads_to_buffer and slot.size == WORD:
            self._put_in(
                find_view(self._manifest, slot_names(self._manifest.parameters)[self._manifest.parameters.index(slot)]),
                offset,
                data,
            )
            return
        elif slot.is_pointer:
            raise InputError("it points to no saved buffer")
        else:
            start, size = slot.offset, slot.size
        _check_fit(offset, len(data), size)
        self.data[start + offset : start + offset + len(data)] = data

    def _put_in(self, view: View, offset: int, data: bytes | memoryview) -> None:
        _check_fit(offset, len(data), view.size)
        self.overlays.append(Overlay(view.address + offset, memoryview(data)))


def _check_fit(offset: int, size: int, room: int) -> None:
    if offset + size > room:
        raise InputError(f"{size} bytes at offset {offset} do not fit in its {room}")


def _file(value: str, dtype: str | None = None) -> memoryview:
    """The bytes of a raw file or of a .npy array, mapped so that size is no object."""
    if not value.startswith("@"):
        raise InputError("give its new contents as @FILE, or name a field")
    path = Path(os.path.expanduser(value[1:]))
    try:
        array = numpy.load(path, mmap_mode="r") if path.suffix == ".npy" else numpy.memmap(path, mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if path.suffix == ".npy" and dtype and array.dtype.kind != "V" and array.dtype != dtypes.numpy_dtype(dtype):
        raise InputError(f"the array holds {array.dtype} and the buffer {dtype}: convert it first")
    return numpy.ascontiguousarray(array).reshape(-1).view(numpy.uint8).data


def _scalar(text: str, size: int, dtype: str | None) -> bytes:
    text = {"null": "0", "true": "1", "false": "0"}.get(text.lower(), text)
    number: int | float
    try:
        number = int(text, 16 if "x" in text.lower() else 10)
    except ValueError:
        try:
            number = float(text)
        except ValueError:
            raise InputError(f"{text!r} is not a number; write @{text} for a file") from None
    if dtype is None and isinstance(number, float):
        dtype = _FLOAT_OF_SIZE.get(size)
    if dtype and dtypes.item_size(dtype) == size:
        return dtypes.encode_scalar(number, dtype)
    if isinstance(number, float) or size > WORD or not -(1 << 8 * size) // 2 <= number < 1 << 8 * size:
        raise InputError(f"{text} does not suit an argument of {size} bytes")
    return number.to_bytes(size, "little", signed=number < 0)


def _field(layout: Layout | None, path: list[str], text: str) -> tuple[int, bytes]:
    """The offset and new bytes of a field such as inner.lengths[2]."""
    if layout is None:
        raise InputError("its fields are unknown: declare the struct in a [[kernel]] table and pass -c FILE")
    offset = 0
    element: str | Layout = layout
    for step in path:
        name, *indexes = re.split(r"\]?\[", step.removesuffix("]"))
        fields = {field.name: field for field in element.fields} if isinstance(element, Layout) else {}
        if name not in fields:
            raise InputError(f"there is no field {name}; there are {', '.join(fields) or 'none'}")
        field = fields[name]
        if field.bits:
            raise InputError(f"{name} is a bit-field: give the whole struct as @FILE")
        try:
            position = (
                int(numpy.ravel_multi_index([int(index) for index in indexes], field.shape))
                if indexes or field.shape
                else 0
            )
        except (ValueError, TypeError):
            raise InputError(f"{name} has the shape {list(field.shape)}: name one element of it") from None
        element = field.element
        offset += field.offset + position * size_of(element)
    if isinstance(element, Layout):
        raise InputError(f"{path[-1]} is a struct: name one of its fields")
    return offset, _scalar(text, size_of(element), element)
