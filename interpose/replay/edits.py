"""What --set does to a dump's inputs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy

from interpose.datatypes import dtypes
from interpose.datatypes.layouts import Layout, size_of
from interpose.dumps.folder import DumpFolder
from interpose.dumps.views import View, find_slot, views
from interpose.errors import InputError
from interpose.model.memory import CHUNK_SIZE
from interpose.model.slots import WORD, Slot, slot_names

_FLOAT_OF_SIZE = {4: "float32", 8: "float64"}
_PLAIN_INTEGER, _PLAIN_FLOAT = 1 << 23, 1e12  # as the other type, smaller values would be absurd
_TILING_WORD = 4
_MOST_LISTED = 20


class Overlay(NamedTuple):
    """Bytes to write over the restored memory, at an address of the application."""

    address: int
    data: memoryview
    is_input: bool

    def chunks(self) -> Iterator[tuple[int, bytes]]:
        for offset in range(0, len(self.data), CHUNK_SIZE):
            yield self.address + offset, bytes(self.data[offset : offset + CHUNK_SIZE])


class Edits:
    def __init__(self, dump: DumpFolder, settings: list[str]) -> None:
        self._dump, self._manifest = dump, dump.manifest
        self.data = bytearray(dump.manifest.launch.arguments.data)
        self.overlays: list[Overlay] = []
        for setting in settings:
            key, equals, value = (part.strip() for part in setting.partition("="))
            try:
                if not (key and equals and value):
                    raise InputError("expected ARG=VALUE or ARG=@FILE, such as 2=0.5, x=@x.npy or tiling.length=64")
                self._apply(key, value)
            except InputError as error:
                raise InputError(f"--set {setting}: {error}") from None

    def expected(self, address: int, size: int) -> bytes:
        """The recorded outputs, except that new contents of what the kernel only read are no difference."""
        overlays = [overlay for overlay in self.overlays if overlay.is_input]
        return self._overlaid(address, self._dump.read(address, size, "after"), overlays)

    def inputs(self, address: int, size: int) -> bytes:
        return self._overlaid(address, self._dump.read(address, size, "before"), self.overlays)

    @staticmethod
    def _overlaid(address: int, data: bytes, overlays: list[Overlay]) -> bytes:
        for overlay in overlays:
            start, end = max(address, overlay.address), min(address + len(data), overlay.address + len(overlay.data))
            if start < end:
                new = overlay.data[start - overlay.address : end - overlay.address]
                data = data[: start - address] + new + data[end - address :]
        return data

    def _apply(self, key: str, value: str) -> None:
        manifest = self._manifest
        name, *path = key.split(".")
        slot = find_slot(manifest, key) or find_slot(manifest, name)
        word = re.fullmatch(r"tiling\[(\d{1,9})\]", key)
        if manifest.launch.tiling and (
            word or name == "tiling" or (slot and slot.offset == manifest.launch.tiling.offset)
        ):
            slot = next((slot for slot in manifest.launch.slots if slot.offset == manifest.launch.tiling.offset), None)
            if slot is None:
                raise InputError("the dump does not say which argument holds the tiling")
            if word:
                start = _TILING_WORD * int(word[1])
                self._put_behind(
                    slot, start, _untyped(value, manifest.launch.tiling.data[start : start + _TILING_WORD])
                )
            elif path:
                self._put_behind(slot, *_field(manifest.launch.tiling.layout or slot.layout, path, value))
            else:
                self._put_behind(slot, 0, _file(value))
        elif slot is None:
            self._set_buffer(key, value)
        elif path:
            self._put_behind(slot, *_field(slot.layout, path, value))
        elif value.startswith("@"):
            self._put_behind(slot, 0, _file(value, slot.dtype))
        elif slot.dtype and slot.is_pointer is False and dtypes.item_size(slot.dtype) == slot.size:
            self.data[slot.offset : slot.end] = dtypes.encode_scalar(_number(value), slot.dtype)
        elif slot.is_pointer and _number(value) and "x" not in value.lower():
            raise InputError("it is a pointer: give its contents as @FILE, or null, or an address in hex")
        elif slot.kind == "word" and isinstance(_number(value), float):
            raise InputError("the width of this argument is unknown: give a signature in [[kernel]], or bits in hex")
        else:
            self.data[slot.offset : slot.end] = _untyped(value, manifest.launch.raw(slot))

    def _set_buffer(self, name: str, value: str) -> None:
        buffers = views(self._manifest)
        view = next((view for view in buffers if view.name == name), None)
        if view is None:
            names = dict.fromkeys([*slot_names(self._manifest.launch.slots), *(view.name for view in buffers)])
            raise InputError(f"there is no such argument or buffer; it has {', '.join(list(names)[:_MOST_LISTED])}")
        if view.size > WORD or value.startswith("@"):
            self._put_in(view, 0, _file(value, view.dtype))
        elif view.dtype:
            self._put_in(view, 0, dtypes.encode_scalar(_number(value), view.dtype))
        else:
            self._put_in(view, 0, _untyped(value, self._dump.read(view.address, view.size, "before")))

    def _put_behind(self, slot: Slot, offset: int, data: bytes | memoryview) -> None:
        """Write to what a parameter stands for: inline data, a buffer, or its own bytes."""
        block = self._manifest.launch.arguments
        direct = (view for view in views(self._manifest) if view.pointer and view.pointer.holder is None)
        view = next((view for view in direct if view.pointer and view.pointer.offset == slot.offset), None)
        if (inline := block.data_behind(slot.offset)) is not None:
            start, size = dict(block.patches)[slot.offset], len(inline)
        elif view and slot.size == WORD and (slot.is_pointer or not slot.layout):
            self._put_in(view, offset, data)
            return
        elif slot.is_pointer:
            raise InputError("it points to no saved buffer")
        else:
            start, size = slot.offset, slot.size
        _check_fit(offset, len(data), size)
        self.data[start + offset : start + offset + len(data)] = data

    def _put_in(self, view: View, offset: int, data: bytes | memoryview) -> None:
        _check_fit(offset, len(data), view.size)
        moments = (self._dump.chunks(view.address + offset, len(data), moment) for moment in ("before", "after"))
        unchanged = all(before == after for before, after in zip(*moments, strict=False))
        self.overlays.append(Overlay(view.address + offset, memoryview(data), unchanged))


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


def _number(text: str) -> int | float:
    text = {"null": "0", "true": "1", "false": "0"}.get(text.lower(), text)
    with suppress(ValueError):
        return int(text, 16 if "x" in text.lower() else 10)
    with suppress(ValueError):
        return float(text)
    raise InputError(f"{text!r} is not a number; write @{text} for a file")


def _untyped(text: str, old: bytes) -> bytes:
    """A value of unknown type: 3 is an integer and 3.0 a float, unless the old bytes plainly are the other."""
    number, size = _number(text), len(old)
    if not 0 < size <= WORD:
        raise InputError(f"a number does not suit its {size} bytes: give them as @FILE, or name a field")
    float_type = _FLOAT_OF_SIZE.get(size)
    old_float = dtypes.decode_scalar(old, float_type) if float_type else 0
    old_integer = int.from_bytes(old, "little", signed=True)
    if isinstance(number, float):
        if float_type is None or (old_integer and abs(old_integer) < _PLAIN_INTEGER):
            raise InputError(f"its type is unknown and it holds {old_integer}: give an integer, or bits in hex")
        return dtypes.encode_scalar(number, float_type)
    if number and "x" not in text.lower() and 1 / _PLAIN_FLOAT < abs(old_float) < _PLAIN_FLOAT:
        raise InputError(f"its type is unknown and as a float it holds {old_float:g}: write {number}.0 or {number:#x}")
    if not -(1 << 8 * size) // 2 <= number < 1 << 8 * size:
        raise InputError(f"{text} does not fit in {size} bytes")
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
    return offset, dtypes.encode_scalar(_number(text), element)
