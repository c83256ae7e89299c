"""replay --check unwritten: finds results that depend on memory that nothing gave a value, and outputs with holes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy
from numpy.typing import NDArray

from interpose.datatypes import dtypes
from interpose.dumps.views import View, distinct, up_to_neighbours, views
from interpose.model.memory import CHUNK_SIZE
from interpose.replay.pieces import Piece, is_exact, pieces
from interpose.replay.plan import END, START, Fill
from interpose.replay.trials import LARGE, NANS, ZEROS, Finding, Result, Trials, culprits
from interpose.text import counted, some_of

_MOST_FILLED = 32
_MOST_FINDINGS = 8  # for each side
_FRESH_ROLES = ("output", "workspace")


def check(trials: Trials) -> None:
    _Unwritten(trials).check()


class _Unwritten:
    def __init__(self, trials: Trials) -> None:
        self._trials, self._dump = trials, trials.plan.dump
        self._pieces, self._notes = pieces(self._dump.manifest)
        self._apart = [piece.placed() for piece in self._pieces]
        self._views = [view for view in up_to_neighbours(views(self._dump.manifest)) if view.pointer and view.size]
        self._plain = trials.run(self._apart)

    def check(self) -> None:
        if problem := self._why_not():
            self._trials.unchecked["unwritten"] = problem
            return
        for side, where in (END, "after"), (START, "before"):
            suspects = [piece for piece in self._pieces if side in piece.sides]
            for piece in islice(culprits(suspects, partial(self._margins_matter, side)), _MOST_FINDINGS):
                self._report(side, piece.name, f"the results depend on the bytes {where} {piece.label}")
        writable = [view for view in distinct(self._views) if self._role(view) not in ("input", "tiling", "hidden")]
        for view in writable[:_MOST_FILLED]:
            self._check_contents(view)
        if surplus := [view.name for view in writable[_MOST_FILLED:]]:
            self._notes.append(f"only the first {_MOST_FILLED} buffers were filled, and not {some_of(surplus)}")
        self._trials.notes += self._notes

    def _why_not(self) -> str | None:
        again = self._plain if self._plain.fault else self._trials.run(self._apart)
        if again.fault:
            return f"the kernel fails with each tensor set apart: {again.fault}"
        if varying := self._trials.differing(self._plain, again):
            return f"{some_of(varying)} varies between equal replays; --rtol and --atol allow for that"
        return None

    def _report(self, kind: str, name: str, message: str) -> None:
        self._trials.findings.append(Finding("unwritten", kind, name, message))

    def _margins_matter(self, side: str, filled: Sequence[Piece]) -> bool:
        addresses = {piece.original.address for piece in filled}

        def changes_results(byte: int) -> bool:
            margins = (byte, 0) if side == START else (0, byte)
            result = self._trials.run(
                [
                    piece.placed(*margins) if piece.original.address in addresses else piece.placed()
                    for piece in self._pieces
                ]
            )
            return bool(result.fault or self._trials.differing(self._plain, result))

        return any(map(changes_results, (NANS, LARGE)))

    def _role(self, view: View) -> str | None:
        """None also for memory that another pointer reaches, since an operator may work in place."""
        if sum(other.address < view.end and view.address < other.end for other in self._views[: 4 * _MOST_FILLED]) > 1:
            return None
        pointer = view.pointer
        if pointer is None or pointer.holder is not None:
            return None
        slot = next((slot for slot in self._dump.manifest.launch.slots if slot.offset == pointer.slot), None)
        if slot and slot.kind in (*_FRESH_ROLES, "input", "tiling"):
            return slot.kind
        return "hidden" if slot and slot.hidden else pointer.role

    def _check_contents(self, view: View) -> None:
        def filled(byte: int) -> Result:
            return self._trials.run(self._apart, [Fill(view.address, view.size, byte)])

        role, runs = self._role(view), {ZEROS: filled(ZEROS)}
        # An output may already hold its results, from the step before. Zeros are the safest way to find that out.
        is_written = self._is_changed(view) or (not runs[ZEROS].fault and _written(view, runs).count > 0)
        if role not in _FRESH_ROLES and not is_written:
            return
        runs |= {byte: filled(byte) for byte in (LARGE, NANS)}
        if self._depends(view, runs, LARGE):
            if role in _FRESH_ROLES:
                self._report("contents", view.name, f"the results depend on what the {role} {view.name} held before")
            else:
                self._notes.append(
                    f"the results depend on what {view.name} held before, as they do in an update in place"
                )
            return
        if self._depends(view, runs, NANS):
            self._report(
                "contents",
                view.name,
                f"the results change if {view.name} held NaN or all ones before, but not with other values: "
                "the kernel reads what it then overwrites, as in 0 * x",
            )
        if role != "workspace" and not runs[NANS].fault:
            self._check_holes(view, role, _written(view, runs))

    def _is_changed(self, view: View) -> bool:
        for address, size in _spans(view.address, self._dump.saved_size(view.address, view.size, "before")):
            if self._trials.plan.edits.inputs(address, size) != self._plain.outputs.read(address, size, "after"):
                return True
        return False

    def _depends(self, view: View, runs: dict[int, Result], byte: int) -> bool:
        """Whether the results with this pattern differ from those with zeros, apart from the pattern that is left."""
        if runs[ZEROS].fault or runs[byte].fault:
            return True
        ended = {pattern: result for pattern, result in runs.items() if not result.fault}

        def without_pattern(address: int, chunk: bytes) -> bytes:
            start, end = max(address, view.address), min(address + len(chunk), view.end)
            if start >= end:
                return chunk
            data = numpy.frombuffer(chunk, numpy.uint8).copy()
            data[start - address : end - address][~_written_bytes(ended, start, end - start)] = ZEROS
            return data.tobytes()

        return bool(self._trials.differing(runs[ZEROS], runs[byte], without_pattern))

    def _check_holes(self, view: View, role: str | None, written: _Written) -> None:
        if written.first_hole is None:
            return
        unit = f"{view.dtype} element" if view.dtype else "byte"
        message = (
            f"the kernel never writes {written.total - written.count:,} of {counted(written.total, unit)} "
            f"of {view.name}, the first at {written.first_hole}"
        )
        region = self._dump.manifest.buffers[view.pointer.buffer if view.pointer else 0]
        is_allocation = (view.address, view.size) == (region.allocation_address, region.allocation_size)
        is_whole_tensor = view.size_source != "block" if is_exact(view) else is_allocation
        # A scatter, or an update of a cache, is meant to write only a little.
        if is_whole_tensor and (role == "output" or 2 * written.count >= written.total):
            self._report("holes", view.name, message)
        elif is_whole_tensor or written.first_hole != [written.count]:  # else the tensor may just end there
            doubt = "it may be meant to write only a part" if is_whole_tensor else "the tensor's own size is unknown"
            self._notes.append(f"{message}; {doubt}")


class _Written:
    """How many of a view's elements were written."""

    def __init__(self) -> None:
        self.count = self.total = 0
        self.first_hole: list[int] | None = None


def _written(view: View, runs: dict[int, Result]) -> _Written:
    item_size, written, holes = dtypes.item_size(view.dtype or "uint8"), _Written(), []
    arrangement = view.arrangement().without_repeats()
    saved = runs[ZEROS].outputs.saved_size(view.address, view.size, "after")
    for address, size in _spans(view.address, saved - saved % item_size):
        flags = numpy.asarray(_written_bytes(runs, address, size).reshape(-1, item_size).any(axis=1))
        indexes = arrangement.indexes(numpy.arange(len(flags)) + (address - view.address) // item_size)
        flags, indexes = flags[indexes >= 0], indexes[indexes >= 0]
        written.count, written.total = written.count + int(flags.sum()), written.total + len(flags)
        holes += [] if flags.all() else [int(indexes[~flags].min())]
    written.first_hole = arrangement.coordinates(min(holes)) if holes else None
    return written


def _written_bytes(runs: dict[int, Result], address: int, size: int) -> NDArray[Any]:
    """A byte may be written with one pattern's value, but hardly with each."""
    flags = numpy.zeros(size, bool)
    for byte, result in runs.items():
        flags |= numpy.frombuffer(result.outputs.read(address, size, "after"), numpy.uint8) != byte
    return flags


def _spans(address: int, size: int) -> Iterator[tuple[int, int]]:
    return ((address + offset, min(CHUNK_SIZE, size - offset)) for offset in range(0, size, CHUNK_SIZE))
