"""Works out which memory each pointer of a launch may reach, for the memory check."""

from __future__ import annotations

import bisect
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import interpose
from interpose import Allocation, Memory, Use
from interpose.checks.memory_log import UNKNOWN, Build, Extent, Object, Table

_FREES_REMEMBERED = 4096


class Allocations:
    """The application's live allocations."""

    def __init__(self) -> None:
        self._live: set[Allocation] = set()
        self._extents: list[Extent] | None = None
        self._freed: deque[int] = deque(maxlen=_FREES_REMEMBERED)  # their serials
        self._lock = threading.Lock()

    def on_allocate(self, call: interpose.AllocationCall) -> Iterator[None]:
        yield
        if call.allocation:
            with self._lock:
                self._live.add(call.allocation)
                self._extents = None

    def on_free(self, call: interpose.AllocationCall) -> Iterator[None]:
        yield
        with self._lock:
            self._extents = None
            if call.allocation and not _is_live(call.allocation, call.memory):
                self._live.discard(call.allocation)
                self._freed.append(call.allocation.serial)

    def is_freed(self, memory: Memory, address: int) -> bool:
        """A free that no hook saw may be part of a graph. An address just past live memory is the end of a range."""
        allocation = memory.find(address, freed=True)
        if not allocation or allocation.serial not in self._freed:
            return False
        return not (memory.find(address - 1) or memory.ask_runtime(address))

    def extents(self, memory: Memory, uses: Sequence[Use]) -> list[Extent]:
        """The launch's own allocations count too, since no hook sees some kinds being made."""
        with self._lock:
            if self._extents is None:
                self._live = {each for each in self._live if _is_live(each, memory)}
                self._extents = merged(self._live)
            known = self._extents
        others = [use.buffer.allocation for use in uses if not extent_around(known, use.buffer.address)]
        return sorted({*known, *merged(others)}) if others else known


def _is_live(allocation: Allocation, memory: Memory) -> bool:
    """A reset of the device frees memory with no call to free it."""
    found = memory.find(allocation.address)
    return found is not None and found.serial == allocation.serial


def merged(allocations: Iterable[Allocation]) -> list[Extent]:
    """Mappings that touch are one, since a growing pool lays its tensors across them."""
    extents: list[Extent] = []
    open_end = None
    for each in sorted(set(allocations), key=lambda allocation: allocation.address):
        start = extents.pop()[0] if each.kind == "mapped" and each.address == open_end else each.address
        extents.append((start, each.end - start))
        open_end = each.end if each.kind == "mapped" else None
    return extents


def extent_around(extents: Sequence[Extent], address: int) -> Extent | None:
    position = bisect.bisect_right(extents, address, key=lambda extent: extent[0])
    return extents[position - 1] if position and address < sum(extents[position - 1]) else None


def table_of(launch: interpose.Launch, build: Build, uses: Sequence[Use], allocations: Allocations) -> Table:
    extents = allocations.extents(launch.memory, uses)
    by_offset = {use.buffer.pointer_offset: _object(use, extents) for use in uses}
    arguments = {argument.offset: argument for argument in launch.args}
    code = launch.kernel.code
    parameters = [
        by_offset.get(each.offset) or _without_buffer(launch, arguments.get(each.offset), allocations)
        for each in ((code and code.parameters) or ())[: build.parameter_rows]
    ]
    parameters += [UNKNOWN] * (build.parameter_rows - len(parameters))
    variables = [
        Object(each.name, 0, launch.shared_memory if each.size is None else each.size, kind=each.space)
        for each in build.variables
    ]
    # The device takes the first that starts at a pointer, and two views may start at one address.
    inner = [_object(use, extents) for use in uses if not use.slot.is_pointer]
    inner.sort(key=lambda each: (each.kind == "tensor", -each.size))
    return Table(build, parameters + variables, [each for each in inner if not each.lead], extents)


def _object(use: Use, extents: Sequence[Extent]) -> Object:
    buffer = use.buffer
    if buffer.exact and buffer.size_source != "block":
        return Object(use.name, buffer.address, buffer.size)
    start, size = extent_around(extents, buffer.address) or (buffer.allocation.address, buffer.allocation.size)
    if buffer.exact:  # a view may reach back to the start of its block, which a graph's kernel may have lost by now
        block, end = buffer.memory.find_block(buffer.address), buffer.address + buffer.size
        start = block.address if block and block.end == end else start
        size = end - start
    return Object(use.name, start, size, buffer.address - start, "allocation")


def _without_buffer(launch: interpose.Launch, argument: interpose.Argument | None, allocations: Allocations) -> Object:
    if argument is None or not argument.slot.is_pointer:
        return UNKNOWN
    if argument.value == 0:
        return Object(argument.label, 0, 0, kind="null")
    # With XNACK, the address may be ordinary host memory by now.
    if "xnack+" not in (launch.target or "") and allocations.is_freed(launch.memory, argument.value):
        return Object(argument.label, argument.value, 0, kind="freed")
    return UNKNOWN
