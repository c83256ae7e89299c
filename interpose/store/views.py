"""Saved memory as a user thinks of it: what each pointer leads to, and the device variables."""

from __future__ import annotations

import math
from typing import NamedTuple

from interpose.errors import InputError
from interpose.store.manifest import Manifest, Pointer
from interpose.store.naming import pointer_names

_MOST_LISTED = 12


class View(NamedTuple):
    name: str
    address: int
    size: int
    size_source: str
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    pointer: Pointer | None = None

    @property
    def end(self) -> int:
        return self.address + self.size

    def shape_for(self, count: int) -> tuple[int, ...]:
        return self.shape if self.shape is not None and math.prod(self.shape) == count else (count,)


def views(manifest: Manifest) -> list[View]:
    pointed_to = [
        View(name, pointer.address, pointer.size, pointer.size_source, pointer.dtype, pointer.shape, pointer)
        for pointer, name in zip(manifest.pointers, pointer_names(manifest), strict=True)
    ]
    variables = ((region.variable, region) for region in manifest.buffers if region.variable)
    return pointed_to + [View(name, region.address, region.size, "variable") for name, region in variables]


def find_view(manifest: Manifest, key: int | str) -> View:
    """By name, or by the position of the argument."""
    candidates = views(manifest)
    position = str(key).removeprefix("args[").removesuffix("]")
    declared = {str(at): slot.offset for at, slot in enumerate(slot for slot in manifest.parameters if not slot.hidden)}
    found = [view for view in candidates if view.name == key]
    if not found and position in declared:
        found = [view for view in candidates if view.pointer and view.pointer.slot == declared[position]]
    if len(found) == 1 or (found and found[0].name == key):
        return found[0]
    names = ", ".join(view.name for view in (found or candidates)[:_MOST_LISTED]) or "none"
    raise InputError(f"{key!r} names {'several buffers' if found else 'no buffer of this dump; it has'}: {names}")
