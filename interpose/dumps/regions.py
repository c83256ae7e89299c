"""Works out which device memory a launch can reach, as ranges that do not overlap."""

from __future__ import annotations

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from interpose.datatypes.dtypes import ADDRESS_HOLDERS
from interpose.dumps.likely_pointers import Found, is_padded_number, likely_pointers, words
from interpose.model.launch import Launch
from interpose.model.manifest import Hex, Pointer, Region
from interpose.model.memory import Allocation, Block, Buffer
from interpose.model.slots import WORD

MOST_POINTERS = 1 << 16
_LARGEST_VARIABLE_OF_ADDRESSES = 4096


class Range(NamedTuple):
    start: int
    end: int
    allocation: Allocation
    size_source: str
    truncated: bool
    may_hold_pointers: bool


class RegionFinder:
    """Grows in rounds: the arguments and variables, then what pointers in those buffers lead to, and so on."""

    def __init__(self, launch: Launch, pointers: list[Pointer], regions: list[Region]) -> None:
        self._launch = launch
        self._memory = launch.memory
        self._pointers = pointers
        self._regions = regions
        self._taken: list[tuple[int, int, int]] = []  # start, end and position in regions, sorted
        self._variables: list[Allocation] = []
        self._wanted: list[Range] = []
        self._linked = 0
        self._entries: defaultdict[int, set[int]] = defaultdict(set)  # by region: where pointers lead
        self.worth_scanning: set[int] = set()
        self.overflowed = False
        self.doubtful: list[int] = []  # offsets in the arguments

    def add_variables(self) -> None:
        for name, buffer in self._launch.variables.items():
            start, end = buffer.address, buffer.address + buffer.size
            if start < end and not self._variable_at(start):
                own = buffer.allocation._replace(address=start, size=buffer.size)
                self._variables.append(own)
                self._add_region(Range(start, end, own, "variable", False, True), start, end).variable = name

    def add_arguments(self) -> None:
        block = self._launch.argument_block
        seen = {offset for offset, _ in block.patches}  # these hold junk until the runtime fills them in
        for argument in (*self._launch.args, *self._launch.hidden):
            if argument.slot.is_runtime_address and not self._memory.find(argument.value):
                seen.add(argument.offset)
                continue
            is_guess = not (argument.slot.is_pointer or argument.slot.layout or argument.slot.dtype)
            for buffer in argument.buffers:
                if buffer.pointer_offset is None or buffer.pointer_offset in seen:
                    continue
                seen.add(buffer.pointer_offset)
                if (
                    is_guess
                    and not (buffer.exact or buffer.dtype)
                    and is_padded_number(buffer.address, buffer.allocation)
                ):
                    self.doubtful.append(buffer.pointer_offset)
                else:
                    self._want(None, buffer.pointer_offset, buffer, argument.offset)
        for offset, address, allocation in self._memory.pointers(block.data):
            if offset >= block.parameters_end and offset not in seen:
                seen.add(offset)
                self._want(None, offset, self._rest_of(allocation, address))
        # The end of a range, as in (first, last), points just past its allocation.
        ends = {each.allocation.end: each.allocation for each in self._wanted}
        for offset, word in words(block.data):
            if word in ends and offset not in seen:
                slot = next((each.offset for each in self._launch.args if 0 <= offset - each.offset < each.size), None)
                self._pointers.append(Pointer(None, offset, Hex(word), 0, "allocation", slot))

    def scan(self, holder: int, start: int, chunk: bytes | bytearray | memoryview) -> list[Found]:
        """The pointers in the chunk at offset `start` of a region."""
        region = self._regions[holder]
        skipped = -(region.address + start) % WORD
        data = chunk[skipped:] if skipped else chunk
        if found := self._memory.pointers(data):
            entries = sorted(address - (region.address + start + skipped) for address in self._entries[holder])
            found = likely_pointers(data, found, entries)[: MOST_POINTERS + 1]
        if region.variable and region.size <= _LARGEST_VARIABLE_OF_ADDRESSES:
            known = {offset for offset, _, _ in found}
            others = ((offset, word) for offset, word in words(data) if word and offset not in known)
            found += [(offset, word, variable) for offset, word in others if (variable := self._variable_at(word))]
        return [(start + skipped + offset, address, allocation) for offset, address, allocation in found]

    def add_found(self, holder: int, found: Iterable[Found]) -> None:
        for offset, address, allocation in found:
            if len(self._pointers) >= MOST_POINTERS:
                self.overflowed = True
                return
            self._want(holder, offset, self._rest_of(allocation, address))

    def settle(self) -> None:
        """Make regions of whatever is wanted and not yet taken, and tell each new pointer its region."""
        wanted, self._wanted = self._wanted, []
        for each in _merged(wanted):
            for start, end in list(self._gaps(each.start, each.end)):
                self._add_region(each, start, end)
        for each in wanted:
            if each.start == each.end and self._region_at(each.start) is None:
                self._add_region(each, each.start, each.end)
        for pointer in self._pointers[self._linked :]:
            position = self._region_at(pointer.address)
            pointer.buffer = self._last_before(pointer.address) if position is None else position
            pointer.buffer_offset = pointer.address - self._regions[pointer.buffer].address
            self._entries[pointer.buffer].add(pointer.address)
        self._linked = len(self._pointers)

    def _rest_of(self, allocation: Allocation, address: int) -> Buffer:
        block = self._block_at(address)
        end, source = (min(block.end, allocation.end), "block") if block else (allocation.end, "allocation")
        return Buffer(self._memory, address, max(end - address, 0), source, allocation)

    def _block_at(self, address: int) -> Block | None:
        """When a graph runs, the pool no longer knows the blocks that it had at the capture."""
        return None if self._launch.graph else self._memory.find_block(address)

    def _variable_at(self, address: int) -> Allocation | None:
        return next((variable for variable in self._variables if variable.address <= address < variable.end), None)

    def _want(self, holder: int | None, offset: int, buffer: Buffer, slot: int | None = None) -> None:
        allocation = self._variable_at(buffer.address) or buffer.allocation
        start, end = buffer.address, min(buffer.address + buffer.window, allocation.end)
        pointer = Pointer(holder, offset, Hex(start), end - start, buffer.size_source, slot)
        pointer.dtype, pointer.dtype_source, pointer.shape = buffer.dtype, buffer.dtype_source, buffer.shape
        pointer.strides, pointer.role = buffer.strides, buffer.role
        self._pointers.append(pointer)
        if not buffer.exact and allocation.size <= self._memory.window:
            start = allocation.address
        elif buffer.size_source == "block" and (block := self._block_at(start)):  # a kernel may step backwards in it
            start = max(block.address, allocation.address, start - self._memory.window)
        truncated = not buffer.exact and end < allocation.end
        scan = buffer.dtype in (None, *ADDRESS_HOLDERS)
        self._wanted.append(Range(start, end, allocation, buffer.size_source, truncated, scan))

    def _gaps(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        first = max(bisect_right(self._taken, (start,)) - 1, 0)
        for position in range(first, len(self._taken)):
            taken_start, taken_end, _ = self._taken[position]
            if taken_start >= end:
                break
            if start < taken_start:
                yield start, taken_start
            start = max(start, taken_end)
        if start < end:
            yield start, end

    def _add_region(self, wanted: Range, start: int, end: int) -> Region:
        allocation = wanted.allocation
        region = Region(Hex(start), end - start, wanted.size_source, Hex(allocation.address), allocation.size)
        region.allocation_serial = allocation.serial
        region.truncated = wanted.truncated and end == wanted.end
        if wanted.may_hold_pointers:
            self.worth_scanning.add(len(self._regions))
        insort(self._taken, (start, end, len(self._regions)))
        self._regions.append(region)
        return region

    def _last_before(self, address: int) -> int:
        return self._taken[bisect_right(self._taken, (address + 1,)) - 1][2]

    def _region_at(self, address: int) -> int | None:
        if not self._taken:
            return None
        position = self._last_before(address)
        region = self._regions[position]
        return position if region.address <= address < max(region.end, region.address + 1) else None


def _merged(ranges: list[Range]) -> list[Range]:
    """Join those that overlap. The result keeps the order in which they were first wanted."""
    merged: list[tuple[int, Range]] = []
    for order, each in sorted(enumerate(ranges), key=lambda entry: entry[1][:2]):
        if not merged or each.start >= merged[-1][1].end:
            merged.append((order, each))
            continue
        first, last = merged[-1]
        joined = max(last, each, key=lambda either: either.end)._replace(
            start=last.start,
            size_source=each.size_source if each.size_source == "allocation" else last.size_source,
            may_hold_pointers=last.may_hold_pointers or each.may_hold_pointers,
        )
        merged[-1] = min(first, order), joined
    return [each for _, each in sorted(merged, key=lambda entry: entry[0])]
