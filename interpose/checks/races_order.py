"""Which work is known to precede which, by vector clocks, and what unfinished work has touched."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

What = TypeVar("What")
_FIRST_SWEEP = 1 << 10
MOST_ACCESSES = 1 << 16
MOST_BRANCHES = 64  # more count as running one after another


class Timeline:
    """A stream. Times count the steps of all streams together."""

    __slots__ = ("branches", "cause", "clock", "doubts", "finished", "is_doubts", "latest", "maybe_finished")

    def __init__(self, *, is_doubts: bool = False) -> None:
        self.latest = 0
        self.clock: Clock = {}  # what its next work follows; replaced and never changed, so moments can share it
        self.finished = 0  # the host has seen all up to here end
        self.maybe_finished = 0
        self.cause = ""  # the call that makes this "maybe", or that waits in an unknown way
        # Its unknown waits have a timeline of their own, so a clock also says which of those come before it.
        self.doubts: Timeline | None = None
        self.is_doubts = is_doubts
        self.branches: list[Timeline] = []  # for the parts of its graphs that run side by side


Clock = dict[Timeline, int]


class Moment(NamedTuple):
    timeline: Timeline
    time: int
    clock: Clock


class Order:
    """A timeline of None is the host. What one thread has waited for counts for all: we cannot see their locks."""

    def __init__(self) -> None:
        self.now = 0
        self._host = Timeline()  # only its `maybe_finished` and `cause` are used, and they hold for all work

    def run(self, timeline: Timeline | None) -> Moment:
        self.now = now = self.now + 1
        if timeline is None:
            return Moment(self._host, now, {})
        timeline.latest = now
        return Moment(timeline, now, timeline.clock)

    @staticmethod
    def end(timeline: Timeline) -> None:
        """Otherwise each stream that has gone could keep the one before it alive."""
        timeline.clock, timeline.branches = {}, []

    @staticmethod
    def record(timeline: Timeline) -> Clock:
        return {**timeline.clock, timeline: timeline.latest}

    def wait(self, timeline: Timeline | None, clock: Clock) -> None:
        if timeline is not None:
            # Dropping what has finished keeps clocks small, however many streams come and go.
            joined = {other: time for other, time in timeline.clock.items() if time > other.finished}
            for other, time in clock.items():
                if time > other.finished and time > joined.get(other, 0):
                    joined[other] = time
            timeline.clock = joined
            return
        for other, time in clock.items():
            if time > other.finished:
                other.finished = time
                if other.is_doubts:
                    self.wait_for_unknown(None, other.cause)

    def wait_for_unknown(self, timeline: Timeline | None, cause: str) -> None:
        self.now += 1
        if timeline is None:
            self._host.maybe_finished, self._host.cause = self.now, cause
            return
        timeline.doubts = timeline.doubts or Timeline(is_doubts=True)
        timeline.doubts.cause = cause
        self.wait(timeline, {timeline.doubts: self.now})

    def signal(self, timeline: Timeline, cause: str) -> None:
        for other, time in self.record(timeline).items():
            if time > other.maybe_finished and not other.is_doubts:
                other.maybe_finished, other.cause = time, cause

    def branch_out(self, timeline: Timeline, parents: Sequence[Sequence[int]]) -> Iterator[Timeline]:
        """Runs a graph on a stream: for each node, the timeline on which to run it before asking for the next."""
        start, ends, branches = self.record(timeline), list[Clock](), list[int]()
        tips: dict[int, int] = {}  # by branch: its latest node
        for node, earlier in enumerate(parents):
            continued = (branches[parent] for parent in earlier if tips[branches[parent]] == parent)
            number = next(continued, min(len(tips), MOST_BRANCHES - 1))
            if number > len(timeline.branches):
                timeline.branches.append(Timeline())
            branch = timeline.branches[number - 1] if number else timeline
            if number not in tips:
                self.wait(branch, start)
            for parent in earlier:
                if branches[parent] != number:
                    self.wait(branch, ends[parent])
            yield branch
            tips[number] = node
            branches.append(number)
            ends.append(self.record(branch))
        for branch in timeline.branches[: max(len(tips) - 1, 0)]:
            self.wait(timeline, self.record(branch))

    def doubt(self, earlier: Moment, later: Moment) -> str | None:
        """The call that may order two moments which nothing known does. `later` is the newest.

        An unknown wait can put either of them behind the other, unless both come after it.
        """
        for timeline in earlier.timeline, self._host:
            if earlier.time <= timeline.maybe_finished:
                return timeline.cause
        for other in (*earlier.clock, *later.clock):
            first, second = earlier.clock.get(other, 0), later.clock.get(other, 0)
            if other.is_doubts and first != second and max(first, second) > other.finished:
                return other.cause
        return None


# For one range of bytes: by timeline and by whether they write, the latest access of each kind, oldest first.
_Accesses = dict[tuple[Timeline, bool], dict[Hashable, tuple[Moment, What]]]


class History(Generic[What]):
    """An access replaces the one of its kind, range and timeline, since whatever races with that races with it too."""

    def __init__(self, most: int = MOST_ACCESSES) -> None:
        self._most = most
        self._by_range: dict[tuple[int, int], _Accesses[What]] = {}
        # Sorted, and apart by the longest that they can be, so that one long range does not slow every search.
        self._ranges: dict[int, list[tuple[int, int]]] = {}
        self._next_sweep = min(_FIRST_SWEEP, most)
        self.size = 0
        self.lost = 0  # accesses that were dropped before they had finished

    def unordered(self, moment: Moment, start: int, end: int, writes: bool) -> list[tuple[Moment, What]]:
        """The accesses that conflict with this one, and are not known to precede it."""
        found = []
        own, _, clock = moment
        for extent in self._overlapping(start, end):
            for (timeline, wrote), accesses in self._by_range[extent].items():
                if timeline is own or not (writes or wrote):
                    continue
                known = clock.get(timeline, 0)
                if timeline.latest > known:
                    for access in reversed(accesses.values()):
                        if access[0].time <= known or access[0].time <= timeline.finished:
                            break
                        found.append(access)
        return found

    def add(self, moment: Moment, start: int, end: int, writes: bool, kind: Hashable, what: What) -> None:
        if (by_timeline := self._by_range.get((start, end))) is None:
            by_timeline = self._by_range[start, end] = {}
            insort(self._ranges.setdefault(_longest(start, end), []), (start, end))
        if (accesses := by_timeline.get((moment.timeline, writes))) is None:
            for key in [key for key in by_timeline if key[0].latest <= key[0].finished]:
                self.size -= len(by_timeline.pop(key))
            accesses = by_timeline[moment.timeline, writes] = {}
        is_new = accesses.pop(kind, None) is None
        accesses[kind] = (moment, what)
        if is_new:
            self.size += 1
            if self.size > self._next_sweep:
                self._sweep()

    def forget(self, start: int, end: int) -> None:
        for extent in self._overlapping(start, end):
            self.size -= sum(map(len, self._by_range.pop(extent).values()))
            ranges = self._ranges[_longest(*extent)]
            del ranges[bisect_left(ranges, extent)]

    def _overlapping(self, start: int, end: int) -> list[tuple[int, int]]:
        found = []
        for longest, ranges in self._ranges.items():
            for extent in ranges[bisect_left(ranges, (start - longest + 1,)) : bisect_left(ranges, (end,))]:
                if extent[1] > start:
                    found.append(extent)
        return found

    def _sweep(self) -> None:
        kept = sorted(self._unfinished(), key=lambda access: access[0].time)
        if len(kept) > self._most:
            self.lost += len(kept) - self._most // 2
            del kept[: len(kept) - self._most // 2]
        self._by_range, self._ranges, self.size = {}, {}, 0
        self._next_sweep = min(max(2 * len(kept), _FIRST_SWEEP), max(self._most, len(kept) * 3 // 2))
        for access in kept:
            self.add(*access)

    def _unfinished(self) -> Iterator[tuple[Moment, int, int, bool, Hashable, What]]:
        for (start, end), by_timeline in self._by_range.items():
            for (timeline, writes), accesses in by_timeline.items():
                for kind, (moment, what) in accesses.items():
                    if moment.time > timeline.finished:
                        yield moment, start, end, writes, kind, what


def _longest(start: int, end: int) -> int:
    """The next power of 8."""
    return 1 << -(-(end - start - 1).bit_length() // 3) * 3
