"""Finds the device addresses among a launch's arguments. The chain in model/tensors.py says what lies behind them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from interpose.errors import Unavailable
from interpose.model.memory import Allocation, Buffer, Memory
from interpose.model.record import ArgumentBlock
from interpose.model.slots import WORD, Slot
from interpose.model.tensors import PointerArgument, Tensor, Tensors, inner_name


class Buffers:
    def __init__(self, memory: Memory, scratch: Sequence[Buffer]) -> None:
        self._memory = memory
        self._scratch = scratch

    def of(self, slot: Slot, tensors: Tensors) -> Iterator[Buffer]:
        for offset, address, allocation, inner in self._addresses(slot, tensors.launch.arguments):
            pointer = PointerArgument(slot, offset, address, allocation.end - address, inner)
            if tensor := tensors.behind(pointer):
                yield Buffer(self._memory, address, allocation=allocation, pointer_offset=offset, **tensor._asdict())

    def from_scratch(self, _tensors: Tensors, pointer: PointerArgument, tensor: Tensor) -> Tensor:
        """A link in the chain: a hook's own buffer ends where its allocation does."""
        return tensor.with_size(pointer.room, "scratch") if self._scratch_at(pointer.address) else tensor

    def allocation_at(self, address: int, slot: Slot) -> Allocation | None:
        allocation = self._memory.find(address) or self._scratch_at(address)
        if allocation is None and address and slot.is_pointer and not slot.hidden:
            with suppress(Unavailable):
                return None if self._memory.find(address, freed=True) else self._memory.ask_runtime(address)
        return allocation

    def _addresses(self, slot: Slot, block: ArgumentBlock) -> Iterator[tuple[int, int, Allocation, str]]:
        """(offset in the block, address, allocation, name within the slot)"""
        if (data := block.data_behind(slot.offset)) is not None:
            start, members = dict(block.patches)[slot.offset], self._memory.pointers(data)
            for position, (offset, address, owner) in enumerate(members if slot.kind != "tiling" else ()):
                yield start + offset, address, owner, f"[{position}]"
        elif not inner_name(slot, slot.offset):
            address = int.from_bytes(block.data[slot.offset : slot.end], "little")
            if allocation := self.allocation_at(address, slot):
                yield slot.offset, address, allocation, ""
        else:
            start = slot.offset + -slot.offset % WORD
            for offset, address, owner in self._memory.pointers(block.data[start : slot.end]):
                yield start + offset, address, owner, inner_name(slot, start + offset)

    def _scratch_at(self, address: int) -> Allocation | None:
        return next((each.allocation for each in self._scratch if 0 <= address - each.address < each.size), None)
