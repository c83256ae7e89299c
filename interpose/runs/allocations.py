"""A process's allocation table: which allocation an address belonged to at a given time."""

import struct
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, starmap
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from interpose.model.memory import MEMORY_KINDS, Allocation

_RECORD = struct.Struct("<5QIhBB")
_SERIAL, _ADDRESS = 0, 1
_END_OF_MEMORY = (1 << 64) - 1


class _Lifetime(NamedTuple):
    allocated_at: int
    freed_at: int
    allocation: Allocation

    def at(self, time: int) -> Allocation:
        return self.allocation._replace(freed=True) if 0 < self.freed_at <= time else self.allocation


class AllocationTable:
    """It stays packed, since the tables of thousands of ranks are needed at once."""

    def __init__(self, path: Path) -> None:
        data = path.read_bytes() if path.is_file() else b""
        whole = _RECORD.iter_unpack(data[: len(data) - len(data) % _RECORD.size])
        records = sorted(filter(itemgetter(_SERIAL), whole), key=itemgetter(_ADDRESS))
        self._records = b"".join(starmap(_RECORD.pack, records))
        self._starts = array("Q", map(itemgetter(_ADDRESS), records))
        ends = (min(address + size, _END_OF_MEMORY) for _, address, size, *_ in records)
        self._furthest_ends = array("Q", accumulate(ends, max))
        self._changes = array("Q", sorted({time for _, _, _, start, end, *_ in records for time in (start, end)}))

    def version_at(self, time: int) -> int:
        """`find` gives the same answers at all times that have the same version."""
        return bisect_right(self._changes, time)

    def unchanged_during(self, time: int) -> tuple[int, int]:
        """The start and the end of the times that have the same version as this one."""
        version, changes = self.version_at(time), self._changes
        return changes[version - 1] if version else 0, changes[version] if version < len(changes) else 1 << 64

    def find(self, address: int, time: int) -> Allocation | None:
        """The last allocation that had the address by then, live or freed."""
        owners = _owners(self, address)
        position = bisect_right(owners, (time + 1,))
        return owners[position - 1].at(time) if position else None

    def nearest(self, address: int, time: int) -> Allocation | None:
        """For an address in no allocation. Overruns are commoner than underruns, so they win a tie."""

        def distance(allocation: Allocation) -> tuple[int, bool, bool, int]:
            before = address < allocation.address
            gap = allocation.address - address if before else address - allocation.end
            return gap, before, allocation.freed, -allocation.serial

        lifetimes = self._lifetimes(0, len(self._starts))
        known = (lifetime.at(time) for lifetime in lifetimes if lifetime.allocated_at <= time)
        return min(known, key=distance, default=None)

    def _lifetimes(self, first: int, end: int) -> Iterator[_Lifetime]:
        records = _RECORD.iter_unpack(self._records[first * _RECORD.size : end * _RECORD.size])
        for serial, address, size, allocated_at, freed_at, guard, device, kind, _ in records:
            allocation = Allocation(serial, address, size, MEMORY_KINDS.get(kind, "unknown"), device, guard)
            yield _Lifetime(allocated_at, freed_at, allocation)

    def _all_owners(self, address: int) -> list[_Lifetime]:
        candidates = self._lifetimes(bisect_right(self._furthest_ends, address), bisect_right(self._starts, address))
        return sorted(lifetime for lifetime in candidates if address < lifetime.allocation.end)


_owners = lru_cache(maxsize=4096)(AllocationTable._all_owners)  # one cache for all tables
