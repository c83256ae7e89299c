"""Applies what the user knows now to a dump that was taken without it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

from interpose.config import ArgumentEntry, KernelEntry
from interpose.config.declarations import Knowledge
from interpose.config.kernel_entries import split_argument_key
from interpose.datatypes import dtypes
from interpose.datatypes.layouts import may_hold_address
from interpose.dumps.dump import Dump, folder_of
from interpose.dumps.folder import DumpFolder
from interpose.dumps.manifest import Manifest, Pointer, Tiling
from interpose.dumps.naming import pointer_names, slot_names
from interpose.dumps.views import find_slot, up_to_neighbours, views
from interpose.errors import InputError
from interpose.model.arguments import Arguments
from interpose.model.scope import scope
from interpose.model.selectors import spellings
from interpose.model.slots import WORD, Slot, decode_tiling, fit, host_tiling, tiling_slot
from interpose.text import say

_GIVEN = "configuration"


class _Described(NamedTuple):
    """One table of `args`, and the pointer that it describes."""

    key: str | int
    given: ArgumentEntry
    pointer: Pointer | None


def informed(dump: Dump, entries: Sequence[KernelEntry], warn: Callable[[str], None] = say) -> DumpFolder:
    folder = folder_of(dump)
    old = folder.manifest
    names = spellings(old.kernel, old.name, old.demangled)
    entries = [entry for entry in entries if entry.matches(names)]
    if not entries:
        return folder
    knowledge = Knowledge(entries, names)
    slots = fit(knowledge.refine(old.parameters, old.runtime), old.argument_block.parameters_end)
    manifest = replace(old, parameters=list(slots))
    manifest.pointers = [each for pointer in old.pointers if (each := _in_its_slot(pointer, manifest, old))]
    manifest.tiling = _tiling(folder.with_manifest(manifest), knowledge)
    inner = _inner_entries(manifest, entries)
    unused = _type_by_name(manifest, inner)
    _resize(manifest, knowledge, inner)
    _forget_pointers_among_values(manifest)
    for problem in knowledge.problems:
        warn(problem)
    for key in unused:
        known = ", ".join(slot_names(manifest.parameters)) or "none"
        warn(f"this dump has no argument or buffer {key}; its arguments are {known}")
    return folder.with_manifest(manifest)


def tiling_values(manifest: Manifest) -> dict[str, Any] | tuple[int, ...] | None:
    return decode_tiling(manifest.tiling.hex, manifest.tiling.layout) if manifest.tiling else None


def _in_its_slot(pointer: Pointer, manifest: Manifest, old: Manifest) -> Pointer | None:
    """A copy that takes its type from its parameter. None if that turns out to hold numbers there."""
    among_parameters = pointer.offset < manifest.argument_block.parameters_end
    at = pointer.offset if among_parameters else pointer.slot
    slot = next((slot for slot in manifest.parameters if at is not None and slot.offset <= at < slot.end), None)
    if pointer.holder is not None or slot is None:
        return replace(pointer)
    if among_parameters and slot.is_pointer is False:
        inside = pointer.offset - slot.offset
        if inside + WORD > slot.size or (slot.layout and not may_hold_address(slot.layout, inside)):
            return None
        dtype, source = slot.pointee(inside)
        if source == "signature" and pointer.dtype_source != _GIVEN:
            return replace(pointer, slot=slot.offset, dtype=dtype, dtype_source=source)
    if slot.dtype and slot not in old.parameters and (slot.is_pointer is not False or slot.dtype_source == _GIVEN):
        return replace(pointer, slot=slot.offset, dtype=slot.dtype, dtype_source=slot.dtype_source)
    return replace(pointer, slot=slot.offset)


def _tiling(dump: DumpFolder, knowledge: Knowledge) -> Tiling | None:
    manifest = dump.manifest
    if manifest.tiling:
        return replace(manifest.tiling, layout=knowledge.tiling_layout or manifest.tiling.layout)
    slot = tiling_slot(manifest.parameters, manifest.argument_block)
    if slot is None:
        return None
    layout, data = knowledge.tiling_layout or slot.layout, host_tiling(slot, manifest.argument_block)
    if data is None and layout:
        data = dump.read(int.from_bytes(manifest.raw(slot), "little"), layout.size, "before")
    return Tiling(slot.offset, data, layout) if data else None


def _inner_entries(manifest: Manifest, entries: Sequence[KernelEntry]) -> list[_Described]:
    """The keys that name no parameter, latest first, each with the pointer that it names."""
    pointers = dict(zip(pointer_names(manifest), manifest.pointers, strict=True))
    labels = dict(zip(manifest.parameters, slot_names(manifest.parameters), strict=True))

    def find(key: str | int) -> Pointer | None:
        parameter, rest = split_argument_key(key)
        slot = find_slot(manifest, parameter)
        name = f"{labels[slot] if slot else parameter}{rest}"
        return pointers.get(re.sub(r"\+0\b", "", name))  # findings print job+0 for what a dump calls job

    tables = (table for entry in reversed(entries) for table in entry.args.items())
    return [_Described(key, given, find(key)) for key, given in tables if find_slot(manifest, key) is None]


def _type_by_name(manifest: Manifest, inner: Sequence[_Described]) -> list[str | int]:
    """Type the buffers that are no parameter, such as variables and a table's members. Returns the keys left over."""
    for _, given, pointer in inner:
        if pointer and given.dtype:
            pointer.dtype, pointer.dtype_source = given.dtype, _GIVEN
    types = {key: given.dtype for key, given, pointer in inner if pointer is None}
    manifest.buffers = [
        replace(region, dtype=types.get(region.variable or "", region.dtype)) for region in manifest.buffers
    ]
    return [key for key in types if all(region.variable != key for region in manifest.buffers)]


def _resize(manifest: Manifest, knowledge: Knowledge, inner: Sequence[_Described]) -> None:
    visible = [slot for slot in manifest.parameters if not slot.hidden]
    pointers = {pointer.offset: pointer for pointer in manifest.pointers if pointer.holder is None}

    def shape(slot: Slot) -> Sequence[int] | None:
        return pointers[slot.offset].shape if slot.offset in pointers else None

    # All that expressions ask of a launch.
    launch = SimpleNamespace(grid=manifest.grid, block=manifest.block, tiling_key=manifest.tiling_key)
    launch.argument_block, launch._raw = manifest.argument_block, manifest.raw
    launch.args, launch.tiling = Arguments.of(cast(Any, launch), visible), tiling_values(manifest)
    names = scope(cast(Any, launch), knowledge.symbols, shape)
    tables = [
        _Described(position, knowledge.argument(position, slot.name), pointers.get(slot.offset))
        for position, slot in enumerate(visible)
        if slot.size == WORD and slot.layout is None
    ]
    # Shapes first, since a size may be worked out from another tensor's.
    for key, given, pointer in (*sorted(tables, key=lambda table: table.given.shape is None), *inner):
        if pointer:
            try:
                _resize_one(pointer, given, names, manifest.buffers[pointer.buffer].allocation_end - pointer.address)
            except InputError as error:
                knowledge.problems.append(f"the size of argument {key} is left as it was: {error}")


def _resize_one(pointer: Pointer, given: ArgumentEntry, names: Any, room: int) -> None:
    shape = pointer.shape if given.shape is None else tuple(length.evaluate(names) for length in given.shape)
    size, source = pointer.size, pointer.size_source
    if given.size is not None:
        size, source = given.size.evaluate(names), "expression"
    elif given.shape is not None and shape is not None and pointer.dtype:
        size, source = math.prod(shape) * dtypes.item_size(pointer.dtype), "shape"
    if min((size, *(shape or ()))) < 0 or size > room:
        raise InputError(f"it comes to {size:,} bytes, and its allocation has {room:,}")
    pointer.size, pointer.size_source, pointer.shape = size, source, shape


def _forget_pointers_among_values(manifest: Manifest) -> None:
    """Had the type been known, the dump would not have looked for pointers in a buffer of floats."""
    typed = [view for view in up_to_neighbours(views(manifest)) if view.dtype not in (None, *dtypes.ADDRESS_HOLDERS)]
    told = [view for view in typed if view.pointer and view.pointer.dtype_source in (_GIVEN, "signature")]

    def is_value(pointer: Pointer) -> bool:
        if pointer.holder is None:
            return False
        place = manifest.buffers[pointer.holder].address + pointer.offset
        return any(view.address <= place < view.end for view in told)

    manifest.pointers = [pointer for pointer in manifest.pointers if not is_value(pointer)]
