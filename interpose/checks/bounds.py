"""Puts guard zones around allocations, and finds the launch that writes into one or past a tensor."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import interpose
from interpose import Check, Memory, Use
from interpose.checks.neighbours import Neighbours, guard_pattern

_PAGE = 4096
_HUGE_PAGE = 2 << 20
_LARGEST_GUARD = 1 << 30
_LARGEST_POINTER_TABLE = 4096
_ADDRESSES = ("uint64", "int64")
_MAY_HOLD_POINTERS = (None, *_ADDRESSES)


class _Zone(NamedTuple):
    allocation: interpose.Allocation
    is_after: bool

    @property
    def address(self) -> int:
        return self.allocation.end if self.is_after else self.allocation.address - self.allocation.guard

    @property
    def pattern(self) -> bytes:
        return guard_pattern(self.allocation.serial, self.allocation.guard)

    def restore(self, memory: Memory) -> None:
        memory.write(self.address, self.pattern)

    def damage(self, memory: Memory) -> str | None:
        found, pattern = memory.read(self.address, self.allocation.guard), self.pattern
        if self.is_after:
            slack = -self.allocation.size % memory.block_size
            found[:slack] = pattern[:slack]
        if found == pattern:
            return None
        difference = (int.from_bytes(found, "big") ^ int.from_bytes(pattern, "big")).to_bytes(len(found), "big")
        reach = len(difference.rstrip(b"\0") if self.is_after else difference.lstrip(b"\0"))
        changed = len(difference) - difference.count(0)
        side = "past the end of" if self.is_after else "before the start of"
        distance = f"{'at least ' * (reach == len(found))}{reach:,}"
        return f"up to {distance} bytes {side} {self.allocation.label}: {changed:,} changed"


class Bounds:
    def __init__(self, options: interpose.Options) -> None:
        options.allow("dump", "guard")
        self._guard = options.size("guard")
        if self._guard is not None and (self._guard % _PAGE or not 0 < self._guard <= _LARGEST_GUARD):
            raise interpose.InputError(f"option guard is a multiple of 4 KiB up to 1 GiB, not {options['guard']!r}")
        self._check = Check("bounds", options, self._examine)
        self._neighbours = Neighbours(self._check)
        self._sites: dict[int, str] = {}  # by serial: where each allocation whose zones are filled was made
        self._repairing = threading.Lock()  # holds up a free, after which a zone may be the application's memory

    def on_allocate(self, call: interpose.AllocationCall) -> Iterator[None]:
        # Large allocations start on a huge page, and have to stay there.
        with suppress(interpose.Refused):
            call.guard(self._guard or (_HUGE_PAGE if call.size >= _HUGE_PAGE else _PAGE))
        yield
        if not (allocation := call.allocation):
            return
        with suppress(interpose.Unavailable):
            if allocation.guard:
                for zone in _zones(allocation):
                    zone.restore(call.memory)
                self._sites[allocation.serial] = call.call_site
                return
        if allocation.kind != "pinned":
            call.count(f"allocations that bounds could not guard ({call.call})")

    def on_free(self, call: interpose.AllocationCall) -> None:
        if call.allocation and self._is_guarded(call.allocation):
            with suppress(interpose.Unavailable):
                for _, text in self._damages(call.memory, call.allocation):
                    call.report(f"something unchecked wrote {text}")
            with self._repairing:
                self._sites.pop(call.allocation.serial, None)

    def _examine(self, launch: interpose.Launch) -> Iterator[None]:
        users: dict[interpose.Allocation, list[Use]] = {}
        uses = list(_with_pointer_tables(Check.uses(launch)))
        for use in uses:
            users.setdefault(use.buffer.allocation, []).append(use)
        for allocation, using in users.items():
            for is_after, text in self._damages(launch.memory, allocation):
                earlier = f"was damaged before this launch: a copy or an unchecked kernel wrote {text}"
                self._check.report(launch, using[0].name, f"earlier {is_after}", earlier)
        tables = (use.buffer for use in uses if use.buffer.dtype in _ADDRESSES)
        yield from self._neighbours.examine(launch, uses, all(each.size <= _LARGEST_POINTER_TABLE for each in tables))
        for allocation, using in users.items() if launch.status == 0 else ():
            for is_after, text in self._damages(launch.memory, allocation):
                self._check.report(launch, _likeliest(using, is_after).name, f"after {is_after}", f"was written {text}")

    def _is_guarded(self, allocation: interpose.Allocation) -> bool:
        return bool(allocation.guard) and allocation.serial in self._sites

    def _damages(self, memory: Memory, allocation: interpose.Allocation) -> list[tuple[bool, str]]:
        """Says what has changed, and repairs it, so that nobody else is blamed."""
        found = []
        for zone in _zones(allocation) if self._is_guarded(allocation) else ():
            with suppress(interpose.InputError):  # another thread has freed it
                text = zone.damage(memory)
                with self._repairing:
                    if text and (site := self._sites.get(allocation.serial)):
                        zone.restore(memory)
                        found.append((zone.is_after, f"{text}; allocated at {site}"))
        return found


def _zones(allocation: interpose.Allocation) -> tuple[_Zone, _Zone]:
    return _Zone(allocation, is_after=False), _Zone(allocation, is_after=True)


def _with_pointer_tables(direct: list[Use]) -> Iterator[Use]:
    for use in direct:
        yield use
        table = use.buffer
        if table.size <= _LARGEST_POINTER_TABLE and table.dtype in _MAY_HOLD_POINTERS:
            for offset, address, allocation in table.memory.pointers(table.read()):
                buffer = interpose.Buffer(table.memory, address, allocation.end - address, "allocation", allocation)
                slot = use.slot._replace(kind="pointer", type_name=None)
                yield Use(f"{use.name}[{offset // 8}]", slot, buffer)


def _likeliest(using: list[Use], is_after: bool) -> Use:
    """Of those that may write, the one nearest to the damaged end."""
    writers = [use for use in using if not use.is_read_only] or using
    return min(writers, key=lambda use: -use.buffer.address if is_after else use.buffer.address)


def setup(options: interpose.Options) -> None:
    bounds = Bounds(options)
    interpose.on_allocate(bounds.on_allocate)
    interpose.on_free(bounds.on_free)
