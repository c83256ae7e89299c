"""Divides a dump's allocations into pieces that a replay can place apart: tensors, where their sizes are known."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from interpose.dumps.reproducer import Original, originals
from interpose.dumps.views import View, views
from interpose.model.manifest import Manifest
from interpose.replay.plan import END, START, Placed
from interpose.text import counted, some_of

MOST_CHECKED = 128


class Piece(NamedTuple):
    """No pointer into it may reach past its `sides`. At any other, a tensor of unknown size meets a known one."""

    original: Original
    views: tuple[View, ...]
    sides: tuple[str, ...]

    @property
    def name(self) -> str:
        return some_of([view.name for view in self.views])

    @property
    def is_exact(self) -> bool:
        return all(map(is_exact, self.views))

    @property
    def label(self) -> str:
        size = counted(self.original.size, "byte")
        return f"{self.name} ({size})" if self.is_exact else f"the allocation of {self.name} ({size})"

    def placed(self, before: int = 0, after: int = 0, guard: str | None = None) -> Placed:
        return Placed(self.original, (before, after) if self.sides else None, guard)


def is_exact(view: View) -> bool:
    return view.size_source != "allocation"


def pieces(manifest: Manifest) -> tuple[list[Piece], list[str]]:
    """All of them, and what to say of the sides that cannot be checked."""
    by_allocation: dict[int, list[View]] = {}
    for view in views(manifest):
        if view.pointer:
            by_allocation.setdefault(manifest.buffers[view.pointer.buffer].allocation_address, []).append(view)
    found = [
        piece
        for whole in originals(manifest)
        for piece in (
            _divided(whole, by_allocation[whole.address])
            if _is_divisible(whole, by_allocation)
            else [Piece(whole, (), ())]
        )
    ]
    found.sort(key=lambda piece: all(view.pointer and view.pointer.holder is not None for view in piece.views))
    notes = []
    if surplus := [piece.name for piece in found[MOST_CHECKED:] if piece.sides]:
        notes.append(f"only the first {MOST_CHECKED} tensors were set apart, and not {some_of(surplus)}")
    found[MOST_CHECKED:] = [piece._replace(sides=()) for piece in found[MOST_CHECKED:]]
    if unsized := [view.name for piece in found if piece.sides for view in piece.views if not is_exact(view)]:
        notes.append(
            f"the size of {some_of(unsized)} is unknown, so an access that stays in the allocation is not seen; "
            "under a memory pool, give `size` in [[kernel]]"
        )
    return found, notes


def _is_divisible(whole: Original, by_allocation: dict[int, list[View]]) -> bool:
    return whole.address in by_allocation and not whole.variable


def _divided(whole: Original, inside: Sequence[View]) -> Iterator[Piece]:
    end = whole.address + whole.size
    exact = [view for view in inside if is_exact(view)]
    starts, ends = sorted(view.address for view in exact), sorted(view.end for view in exact)

    def reach(view: View) -> tuple[int, int]:
        """A tensor of unknown size may take up all the room between those that are known."""
        if is_exact(view):
            return view.address, view.end
        earlier, later = bisect_right(ends, view.address), bisect_left(starts, view.address + 1)
        first = ends[earlier - 1] if earlier else whole.address
        return view.address if later > earlier else first, starts[later] if later < len(starts) else end

    groups: list[tuple[int, int, list[View]]] = []
    for (first, last), view in sorted(((reach(view), view) for view in inside), key=lambda entry: entry[0]):
        if groups and (first < groups[-1][1] or first == groups[-1][0] or first == last == groups[-1][1]):
            groups[-1][2].append(view)
            groups[-1] = groups[-1][0], max(last, groups[-1][1]), groups[-1][2]
        else:
            groups.append((first, last, [view]))
    for first, last, members in groups:
        loose = [reach(view) for view in members if not is_exact(view)]
        open_sides = {
            START: first != whole.address and any(start == first for start, _ in loose),
            END: last != end and any(stop == last for _, stop in loose),
        }
        original = whole._replace(name=members[0].name, address=first, size=last - first)
        yield Piece(original, tuple(members), tuple(side for side, is_open in open_sides.items() if not is_open))
