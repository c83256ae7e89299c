"""Pairs the processes and launches of two runs: by rank, kernel and occurrence, never by address."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from interpose.runs.launch import StoredLaunch
from interpose.runs.process import Process

Key = tuple[str, int]  # a kernel's name, and how often it was launched before


class Pair(NamedTuple):
    """A side is None where that run made no such launch."""

    occurrence: int
    a: StoredLaunch | None
    b: StoredLaunch | None


def pair_processes(a: Sequence[Process], b: Sequence[Process]) -> list[tuple[Process | None, Process | None]]:
    """Within a rank, by the order in which they started."""
    return [pair for sides in _by_rank(a, b) for pair in zip_longest(*sides)]


def unequal_processes(a: Sequence[Process], b: Sequence[Process]) -> list[dict[str, int | None]]:
    """The ranks that have more processes in one run than in the other."""
    return [
        {"rank": (ours or theirs)[0].rank, "a": len(ours), "b": len(theirs)}
        for ours, theirs in _by_rank(a, b)
        if len(ours) != len(theirs)
    ]


def _by_rank(a: Sequence[Process], b: Sequence[Process]) -> list[tuple[list[Process], list[Process]]]:
    """Processes that launched nothing do not count."""
    by_rank: dict[int, tuple[list[Process], list[Process]]] = defaultdict(lambda: ([], []))
    for side, processes in enumerate((a, b)):
        for process in processes:
            if process.counters:
                by_rank[process.rank or 0][side].append(process)
    return [by_rank[rank] for rank in sorted(by_rank)]


class Alignment:
    """Walks the first process's launches, and reads the second's only as far ahead as their order differs."""

    def __init__(self, a: Process | None, b: Process | None) -> None:
        self._a, self._b = _Side(a), _Side(b)

    @property
    def dropped(self) -> int:
        """The launches of which at least one log has no record."""
        return (self._a.dropped | self._b.dropped).total()

    def pairs(self) -> Iterator[Pair]:
        a, b = self._a, self._b
        others = b.launches()
        ahead: dict[Key, StoredLaunch] = {}
        for key, launch in a.launches():
            if b.dropped and b.has_dropped(key):
                continue
            while key not in ahead and b.made(key) and (entry := next(others, None)):
                if entry[0] == key:  # as nearly always
                    ahead[key] = entry[1]
                elif not a.made(entry[0]):
                    yield Pair(entry[0][1], None, entry[1])
                elif not a.has_dropped(entry[0]):
                    ahead[entry[0]] = entry[1]
            yield Pair(key[1], launch, ahead.pop(key, None))
        for rest in (ahead.items(), others):
            yield from (Pair(key[1], None, launch) for key, launch in rest if not a.has_dropped(key))


class _Side:
    def __init__(self, process: Process | None) -> None:
        self._process = process
        self._totals: Counter[str] = Counter()
        self.dropped: Counter[str] = Counter()
        if process is None:
            return
        for kernel, count in process.launches_by_kernel().items():
            self._totals[kernel.name] += count
        self._ring_only = not all(lane.is_whole() for lane in process.lanes)
        if self._ring_only:
            self.dropped = self._totals - Counter(launch.kernel.name for launch in self._kept())

    def made(self, key: Key) -> bool:
        return key[1] < self._totals[key[0]]

    def has_dropped(self, key: Key) -> bool:
        return key[1] < self.dropped[key[0]]

    def launches(self) -> Iterator[tuple[Key, StoredLaunch]]:
        seen = defaultdict(int, self.dropped)
        for launch in self._kept():
            name = launch.kernel.name
            yield (name, seen[name]), launch
            seen[name] += 1

    def _kept(self) -> Iterator[StoredLaunch]:
        if self._process is None:
            return
        has_graphs = bool(self._process.graphs)
        for launch in self._process.launches(ring_only=self._ring_only):
            if launch.captured:
                continue
            if has_graphs and launch.is_graph:
                yield from launch.members
            else:
                yield launch.as_sent if launch.sent else launch
