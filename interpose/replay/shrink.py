"""Finds by replaying how much of a dump's memory its kernel needs.

What a trial leaves out is filled with a pattern. It passes if the launch ends as before, and the pattern is whole.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy

from interpose.dumps.excerpt import Excerpt, Range, merged, outside, within
from interpose.dumps.views import views
from interpose.errors import InputError
from interpose.model.memory import CHUNK_SIZE
from interpose.replay.child import Ending
from interpose.replay.pieces import is_exact
from interpose.replay.plan import Fill
from interpose.replay.trials import LARGE, NANS, ZEROS, Trials

_STEP = 256
_LEAST = 16  # bytes that stay behind each pointer
_GROWTH = 8
_PRECISION = 8  # a length is found to within this fraction of itself
_NEAR = 256 << 10
_MOST_SEARCHED = 32
_MOST_RUNS = 1024
_PAGE = 4096


class _Edge(NamedTuple):
    """Addresses from which memory is kept, all for the same length."""

    addresses: tuple[int, ...]
    backwards: bool = False

    def ranges(self, length: int) -> Iterator[Range]:
        return ((at - length, at) if self.backwards else (at, at + length) for at in self.addresses)


class Shrinker:
    def __init__(self, trials: Trials) -> None:
        self._trials, self._dump = trials, trials.plan.dump
        self.baseline = trials.run()
        # Of many threads that fault, the first is not always the same.
        self._has_fixed_place = bool(self.baseline.fault) and _same_place(self.baseline.ending, trials.run().ending)
        tensors = [view for view in views(self._dump.manifest) if view.pointer]
        self._always = [(view.address, view.end if is_exact(view) else view.address + _LEAST) for view in tensors]
        self._always += self._changed()
        starts = list(dict.fromkeys(view.address for view in tensors if not is_exact(view)))
        others = (*starts[_MOST_SEARCHED:], *(view.end for view in tensors if is_exact(view)))
        self._edges = [_Edge(tuple(view.address for view in tensors), backwards=True)]
        self._edges += [_Edge(others)] * bool(others) + [_Edge((start,)) for start in starts[:_MOST_SEARCHED]]

    def shrink(self) -> Excerpt:
        """A quick search mostly suffices: one pattern, and only near what is kept. A thorough trial confirms it."""
        lengths = self._search(thorough=False)
        if not self._passes(lengths, thorough=True):
            lengths = self._search(thorough=True)
        return self._excerpt(lengths)

    def _search(self, *, thorough: bool) -> list[int]:
        everything = max((region.allocation_size for region in self._dump.manifest.buffers), default=0)
        length = 0
        while not self._passes([length] * len(self._edges), thorough=thorough):
            if length >= everything:
                raise InputError(
                    "equal replays of this dump end differently, so no smaller one can be told to be the same; "
                    "if they differ only by rounding, give --rtol or --atol, and the dtypes"
                )
            length = max(_GROWTH * length, _GROWTH * _STEP)
        lengths = [length] * len(self._edges)
        for position in range(len(lengths)):
            too_short, middle = -_STEP, 0
            while lengths[position] - too_short > max(_STEP, lengths[position] // _PRECISION):
                if self._passes([*lengths[:position], middle, *lengths[position + 1 :]], thorough=thorough):
                    lengths[position] = middle
                else:
                    too_short = middle
                middle = (too_short + lengths[position]) // (2 * _STEP) * _STEP
        return lengths

    def _excerpt(self, lengths: list[int]) -> Excerpt:
        grown = (each for edge, length in zip(self._edges, lengths, strict=True) for each in edge.ranges(length))
        return Excerpt(self._dump, [*self._always, *grown])

    def _passes(self, lengths: list[int], *, thorough: bool) -> bool:
        excerpt = self._excerpt(lengths)
        kept = merged((region.address, region.end) for region in excerpt.manifest.buffers)
        dropped = [each for region in self._dump.manifest.buffers for each in outside(kept, region.address, region.end)]
        if not thorough:
            near = merged((start - _NEAR, end + _NEAR) for start, end in kept)
            dropped = [part for each in dropped for part in within(near, *each)]
        patterns = (NANS, LARGE, ZEROS) if thorough and dropped else (NANS,)
        return all(self._ends_the_same(excerpt, dropped, byte) for byte in patterns)

    def _ends_the_same(self, excerpt: Excerpt, dropped: list[Range], byte: int) -> bool:
        fills = [Fill(start, end - start, byte) for start, end in dropped]
        result, before = self._trials.run(None, fills, dump=excerpt, watches_fills=True), self.baseline.ending
        if before.fault or result.fault:
            return before.cause == result.ending.cause and (
                not self._has_fixed_place or _same_place(before, result.ending)
            )
        return result.ending.told["fills_are_whole"] and not self._trials.differing(self.baseline, result)

    def _changed(self) -> list[Range]:
        """What the kernel changed, in the application or in the replay."""
        runs: list[Range] = []
        for outputs in [self._dump] + [self.baseline.outputs] * (not self.baseline.fault):
            for region in self._dump.manifest.buffers:
                if outputs is self._dump and region.before == region.after:
                    continue
                for address in range(region.address, region.end, CHUNK_SIZE):
                    size = min(CHUNK_SIZE, region.end - address)
                    before, after = self._dump.read(address, size, "before"), outputs.read(address, size, "after")
                    runs += _differing_steps(address, before, after) if len(before) == len(after) else ()
        gap = _PAGE
        while len(runs := merged(runs, gap)) > _MOST_RUNS:
            gap *= 2
        return runs


def _differing_steps(address: int, before: bytes, after: bytes) -> list[Range]:
    if before == after:
        return []
    unequal = numpy.frombuffer(before, numpy.uint8) != numpy.frombuffer(after, numpy.uint8)
    steps = numpy.flatnonzero(numpy.logical_or.reduceat(unequal, numpy.arange(0, len(unequal), _STEP)))
    return merged((address + step * _STEP, address + (step + 1) * _STEP) for step in steps.tolist())


def _same_place(one: Ending, other: Ending) -> bool:
    """Whether two faults are at one address, or equally far from one allocation. Allocations move between replays."""
    if one.address is None or other.address is None:
        return one.address == other.address
    pairs = zip(one.told["moves"], other.told["moves"], strict=True)
    shifts = [0, *(theirs.new_start - ours.new_start for ours, theirs in pairs)]
    return any(abs(other.address - one.address - shift) < _PAGE for shift in shifts)
