"""A process's allocation table: which allocation an address belonged to at a given time."""

import struct
from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from interpose.model.memory import MEMORY_KINDS, Allocation

_RECORD = struct.Struct("<5QIhBB")


class _Lifetime(NamedTuple):
    allocated_at: int
    freed_at: int
    allocation: Allocation

    def at(self, time: int) -> Allocation:
        return self.allocation._replace(freed=True) if 0 < self.freed_at <= time else self.allocation


class AllocationTable:
    def __init__(self, path: Path) -> None:
        data = path.read_bytes() if path.is_file() else b""
        records = _RECORD.iter_unpack(data[: len(data) - len(data) % _RECORD.size])
        lifetimes = (
            _Lifetime(start, end, Allocation(serial, address, size, MEMORY_KINDS.get(kind, "unknown"), device, guard))
            for serial, address, size, start, end, guard, device, kind, _ in records
            if serial
        )
        self._lifetimes = sorted(lifetimes, key=lambda lifetime: lifetime.allocation.address)
        self._starts = [lifetime.allocation.address for lifetime in self._lifetimes]
        self._furthest_ends = list(accumulate((lifetime.allocation.end for lifetime in self._lifetimes), max))
        self._owners = lru_cache(maxsize=1024)(self._all_owners)

    def find(self, address: int, time: int) -> Allocation | None:
        """The last allocation that had the address by then, live or freed."""
        owners = self._owners(address)
        position = bisect_right(owners, (time + 1,))
        return owners[position - 1].at(time) if position else None

    def nearest(self, address: int, time: int) -> Allocation | None:
        """For an address in no allocation. Overruns are commoner than underruns, so they win a tie."""

        def distance(allocation: Allocation) -> tuple[int, bool, bool, int]:
            before = address < allocation.address
            gap = allocation.address - address if before else address - allocation.end
            return gap, before, allocation.freed, -allocation.serial

        known = (lifetime.at(time) for lifetime in self._lifetimes if lifetime.allocated_at <= time)
        return min(known, key=distance, default=None)

    def _all_owners(self, address: int) -> list[_Lifetime]:
        candidates = self._lifetimes[bisect_right(self._furthest_ends, address) : bisect_right(self._starts, address)]
        return sorted(lifetime for lifetime in candidates if address < lifetime.allocation.end)
