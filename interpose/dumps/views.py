"""Saved memory as a user thinks of it: what each pointer leads to, and the device variables."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from itertools import accumulate
from typing import NamedTuple

from interpose.datatypes import dtypes
from interpose.datatypes.arrangement import Arrangement
from interpose.dumps.naming import buffer_names, pointer_names
from interpose.errors import InputError
from interpose.model.manifest import Manifest, Pointer
from interpose.model.slots import Slot, slot_names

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

    def arrangement(self, positions: int | None = None) -> Arrangement:
        """Of that many positions; by default, of all whole elements."""
        if positions is None:
            positions = self.size // dtypes.item_size(self.dtype or "uint8")
        return Arrangement.of(self.shape, self.pointer.strides if self.pointer else None, positions)


def views(manifest: Manifest) -> list[View]:
    pointed_to = [
        View(name, pointer.address, pointer.size, pointer.size_source, pointer.dtype, pointer.shape, pointer)
        for pointer, name in zip(manifest.pointers, pointer_names(manifest), strict=True)
    ]
    variables = ((region.variable, region) for region in manifest.buffers if region.variable)
    return pointed_to + [View(name, each.address, each.size, "variable", each.dtype) for name, each in variables]


def find_slot(manifest: Manifest, key: int | str) -> Slot | None:
    """The parameter with this name or position."""
    by_position = enumerate(slot for slot in manifest.launch.slots if not slot.hidden)
    slots = {form.format(position): slot for position, slot in by_position for form in ("{}", "arg{}", "args[{}]")}
    slots.update(zip(slot_names(manifest.launch.slots), manifest.launch.slots, strict=True))
    return slots.get(str(key))


def find_view(manifest: Manifest, key: int | str) -> View:
    """By its own name, or as the only buffer of a parameter."""
    candidates, slot = views(manifest), find_slot(manifest, key)
    found = [view for view in candidates if slot and view.pointer and view.pointer.slot == slot.offset]
    if len(found) != 1:
        found = [view for view in candidates if view.name == key][:1] or found
    if len(found) == 1:
        return found[0]
    names = ", ".join(view.name for view in (found or candidates)[:_MOST_LISTED]) or "none"
    raise InputError(f"{key!r} names {'several buffers' if found else 'no buffer of this dump; it has'}: {names}")


def up_to_neighbours(all_views: list[View]) -> list[View]:
    """Where a size is inexact, the next pointer is the best guess at the tensor's end."""
    starts = sorted({view.address for view in all_views})
    clipped = []
    for view in all_views:
        following = bisect_right(starts, view.address)
        if view.size_source == "allocation" and following < len(starts):
            view = view._replace(size=min(view.size, starts[following] - view.address))
        clipped.append(view)
    return clipped


def tensors(manifest: Manifest) -> list[View]:
    """The views worth listing. Those from tables are clipped, since thousands may lie in one pool."""
    whole = views(manifest)
    return [
        clipped if view.pointer and view.pointer.holder is not None else view
        for view, clipped in zip(whole, up_to_neighbours(whole), strict=True)
        if view.size
    ]


def covering(manifest: Manifest) -> list[View]:
    """Views that together cover all saved memory: also what lies before a pointer, or after an exact size."""
    named = [view for view in up_to_neighbours(views(manifest)) if view.size]
    ordered = sorted(named, key=lambda view: view.address)
    starts = [view.address for view in ordered]
    reached = list(accumulate((view.end for view in ordered), max, initial=0))
    rest = []
    for region, name in zip(manifest.buffers, buffer_names(manifest), strict=True):
        first, last = bisect_left(starts, region.address), bisect_left(starts, region.end)
        start = max(region.address, reached[first])
        for view in ordered[first:last]:
            if start < view.address:
                rest.append(View(f"bytes before {view.name}", start, view.address - start, "allocation"))
            start, name = max(start, view.end), view.name
        if start < region.end:
            rest.append(View(f"bytes after {name}", start, region.end - start, "allocation"))
    return named + rest


def distinct(all_views: list[View]) -> list[View]:
    """Aliased pointers are compared once, under all their names."""
    found: dict[tuple[int, int], View] = {}
    for view in all_views:
        same = found.get((view.address, view.size))
        if same is None:
            found[view.address, view.size] = view
        elif view.pointer and view.pointer.holder is None:
            found[view.address, view.size] = (same if same.dtype else view)._replace(name=f"{same.name} = {view.name}")
    return list(found.values())
