"""Whose memory an address is, and which launches had a pointer there."""

import struct
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from interpose.datatypes import dtypes
from interpose.model.memory import Allocation
from interpose.model.slots import WORD, Slot, labelled
from interpose.runs.launch import StoredLaunch
from interpose.runs.process import Process

PAGE = 4096  # the driver reports the page of a fault, not the byte
_NULL_REACH = 1 << 20
_NEIGHBOURHOOD = 64 << 20
_USERS_LISTED = 10
_OVERFLOWS_LISTED = 3
_SMALL_OVERRUN = 1 << 20


class Overflow(NamedTuple):
    """The fault is `elements` elements of `element_size` bytes away from `offset` in an argument."""

    elements: int
    element_size: int
    offset: int


def overflow(fault: int, size: int, element_size: int | None) -> Overflow | None:
    """How an index of 32 bits could have left an argument of `size` bytes. `fault` counts from the argument's start.

    An index that passes 2^31 - 1 lands 2^32 too low. An unsigned one that falls below 0 lands 2^32 too high.
    """
    for elements in -(1 << 32), 1 << 32, -(1 << 31), 1 << 31:
        for unit in (element_size, 1) if element_size else (1, 2, 4, 8):
            offset = fault - elements * unit
            if -PAGE <= offset < size:
                return Overflow(elements, unit, max(offset, 0))
    return None


def describe(
    process: Process, address: int, time: int, launches: Sequence[StoredLaunch], suspects: Sequence[StoredLaunch]
) -> dict[str, Any]:
    """`launches` and `suspects` are oldest first. The result lists suspects first, and the newest of them first."""
    allocation, relation, distance = _place(process, address, time)
    unfinished = {launch.record.launch_index for launch in suspects}
    users: list[dict[str, Any]] = []
    finished = [launch for launch in launches if launch.record.launch_index not in unfinished]
    # Nearly every program passes some null pointer, so there only suspects are of interest.
    for launch in reversed([*(finished if relation != "null" else ()), *suspects]):
        for kernel in launch.members or [launch]:
            users += (
                {
                    "index": launch.record.launch_index,
                    "name": kernel.kernel.label,
                    "argument": argument,
                    "pointer": f"{pointer:#x}",
                    "unfinished": launch.record.launch_index in unfinished,
                }
                for argument, pointer in _pointers_there(kernel.as_sent, address, allocation)
            )
        if len(users) >= _USERS_LISTED:
            break
    # A freed argument or a small overrun explains the fault better. In a large allocation, it is 2^31 from somewhere.
    is_near = relation == "inside" or (distance is not None and distance < _SMALL_OVERRUN)
    is_explained = relation == "null" or (is_near and any(user["unfinished"] for user in users))
    overflows = [] if is_explained else list(islice(_overflows(address, suspects), _OVERFLOWS_LISTED))
    return {
        "address": f"{address:#x}",
        "relation": relation,
        "distance": distance,
        "allocation": allocation and _allocation_json(allocation),
        "launches": users[:_USERS_LISTED],
        "overflows": overflows,
    }


def _allocation_json(allocation: Allocation) -> dict[str, Any]:
    fields = {key: getattr(allocation, key) for key in ("serial", "size", "kind", "device", "freed")}
    return {**fields, "address": f"{allocation.address:#x}"}


def _place(process: Process, address: int, time: int) -> tuple[Allocation | None, str, int | None]:
    if address < _NULL_REACH:
        return None, "null", address
    if allocation := process.allocations.find(address, time):
        return allocation, "inside", address - allocation.address
    allocation = process.allocations.nearest(address, time)
    if allocation is None or not allocation.address - _NEIGHBOURHOOD <= address < allocation.end + _NEIGHBOURHOOD:
        return None, "unknown", None
    if address < allocation.address:
        return allocation, "before", allocation.address - address
    return allocation, "after", address - allocation.end


def _words(launch: StoredLaunch) -> Iterator[tuple[str, Slot, bool, list[int]]]:
    """Each argument's name and slot, whether the runtime points it to host data, and the words that it holds."""
    described = launch.describe()
    block = described.arguments
    patched = dict(block.patches)
    for name, slot in labelled(described.slots):
        if slot.offset in patched:
            data = block.data_behind(slot.offset) or b""
        else:
            data = block.data[slot.offset + -slot.offset % WORD : slot.end]
        yield name, slot, slot.offset in patched, list(struct.unpack_from(f"<{len(data) // WORD}Q", data))


def _overflows(address: int, suspects: Sequence[StoredLaunch]) -> Iterator[dict[str, Any]]:
    for launch in suspects:
        for kernel in launch.members or [launch]:
            for name, slot, _, values in _words(kernel.as_sent):
                element = dtypes.item_size(slot.dtype) if slot.dtype and slot.is_pointer else None
                for pointer in values:
                    owner = kernel.locate(pointer)
                    if owner is None or owner.freed:
                        continue
                    if found := overflow(address - pointer, owner.end - pointer, element):
                        place = {"index": launch.record.launch_index, "name": kernel.kernel.label, "argument": name}
                        yield {**place, **found._asdict()}


def _pointers_there(launch: StoredLaunch, address: int, allocation: Allocation | None) -> Iterator[tuple[str, int]]:
    for name, slot, is_patched, values in _words(launch):
        for value in values:
            if allocation is not None:
                owner = launch.locate(value) if allocation.address <= value < allocation.end else None
                there = owner is not None and owner.serial == allocation.serial
            elif address < _NULL_REACH:
                could_point = slot.is_pointer is not False and not slot.hidden and not is_patched
                there = could_point and (value == 0 or (bool(slot.is_pointer) and value < _NULL_REACH))
            else:
                there = value >= _NULL_REACH and -PAGE < address - value < _NEIGHBOURHOOD
            if there:
                yield name, value
                break
