"""Whose memory an address is, and which launches had a pointer there."""

import struct
from collections.abc import Iterator, Sequence
from typing import Any

from interpose.model.memory import Allocation
from interpose.model.slots import WORD, labelled
from interpose.runs.launch import StoredLaunch
from interpose.runs.process import Process

PAGE = 4096  # the driver reports the page of a fault, not the byte
_NULL_REACH = 1 << 20
_NEIGHBOURHOOD = 64 << 20
_USERS_LISTED = 10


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
    return {
        "address": f"{address:#x}",
        "relation": relation,
        "distance": distance,
        "allocation": allocation and _allocation_json(allocation),
        "launches": users[:_USERS_LISTED],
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


def _pointers_there(launch: StoredLaunch, address: int, allocation: Allocation | None) -> Iterator[tuple[str, int]]:
    described = launch.describe()
    block = described.arguments
    patched = dict(block.patches)
    for name, slot in labelled(described.slots):
        if slot.offset in patched:
            data = block.data_behind(slot.offset) or b""
        else:
            data = block.data[slot.offset + -slot.offset % WORD : slot.end]
        for (value,) in struct.iter_unpack("<Q", data[: len(data) - len(data) % WORD]):
            if allocation is not None:
                owner = launch.locate(value) if allocation.address <= value < allocation.end else None
                there = owner is not None and owner.serial == allocation.serial
            elif address < _NULL_REACH:
                could_point = slot.is_pointer is not False and not slot.hidden and slot.offset not in patched
                there = could_point and (value == 0 or (bool(slot.is_pointer) and value < _NULL_REACH))
            else:
                there = value >= _NULL_REACH and -PAGE < address - value < _NEIGHBOURHOOD
            if there:
                yield name, value
                break
