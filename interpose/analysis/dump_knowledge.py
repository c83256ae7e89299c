"""Applies what the user knows now to a dump that was taken without it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from interpose.config import KernelEntry
from interpose.config.knowledge import Knowledge
from interpose.model.declarations import Layout
from interpose.model.selectors import spellings
from interpose.model.slots import decode_tiling, fit, host_tiling, tiling_slot
from interpose.store.dump import Dump, folder_of
from interpose.store.dump_folder import DumpFolder
from interpose.store.manifest import Manifest, Pointer, Tiling


def informed(dump: Dump, entries: Sequence[KernelEntry]) -> DumpFolder:
    folder = folder_of(dump)
    old = folder.manifest
    names = spellings(old.kernel, old.name, old.demangled)
    if not any(entry.matches(names) for entry in entries):
        return folder
    knowledge = Knowledge(tuple(entries), names)
    block = old.argument_block
    manifest = replace(old, parameters=list(fit(knowledge.refine(old.parameters, old.runtime), block.parameters_end)))
    slot = tiling_slot(manifest.parameters, block)
    if slot and not manifest.tiling and (data := host_tiling(slot, block)) is not None:
        manifest.tiling = Tiling(slot.offset, data, slot.layout.to_json() if slot.layout else None)
    if manifest.tiling and knowledge.tiling_layout:
        manifest.tiling = replace(manifest.tiling, layout=knowledge.tiling_layout.to_json())
    manifest.pointers = [_retyped(pointer, manifest, old) for pointer in old.pointers]
    return folder.with_manifest(manifest)


def tiling_layout(manifest: Manifest) -> Layout | None:
    return Layout.from_json(manifest.tiling.layout) if manifest.tiling and manifest.tiling.layout else None


def tiling_values(manifest: Manifest) -> dict[str, Any] | tuple[int, ...] | None:
    return decode_tiling(manifest.tiling.hex, tiling_layout(manifest)) if manifest.tiling else None


def _retyped(pointer: Pointer, manifest: Manifest, old: Manifest) -> Pointer:
    at = pointer.offset if pointer.offset < manifest.argument_block.parameters_end else pointer.slot
    slot = next((slot for slot in manifest.parameters if at is not None and slot.offset <= at < slot.end), None)
    if pointer.holder is not None or slot is None:
        return pointer
    pointer = replace(pointer, slot=slot.offset)
    if slot.dtype and slot not in old.parameters:
        pointer.dtype, pointer.dtype_source = slot.dtype, slot.dtype_source
    return pointer
