"""Which device memory a launch's arguments point to, and how much of it is theirs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from interpose.caching import cached_property
from interpose.config import ArgumentEntry
from interpose.datatypes import dtypes
from interpose.errors import InputError, Unavailable
from interpose.model.memory import Allocation, Buffer
from interpose.model.slots import WORD, Slot
from interpose.runtimes.cann.sizes import SlotSize, tensor_list

if TYPE_CHECKING:
    from interpose.agent.reading import LaunchReader

Shape = tuple[int, ...]


class _Facts(NamedTuple):
    """What is known of the tensor behind a pointer."""

    dtype: str | None
    dtype_source: str | None
    size: int | None = None
    size_source: str = ""
    shape: Shape | None = None


class Buffers:
    def __init__(self, launch: LaunchReader) -> None:
        self._launch = launch
        self._memory = launch.memory

    def of(self, slot: Slot) -> tuple[Buffer, ...]:
        block = self._launch.argument_block
        if (data := block.data_behind(slot.offset)) is not None:
            return () if slot.kind == "tiling" else tuple(self._listed(slot, data, dict(block.patches)[slot.offset]))
        if slot.size == WORD and slot.layout is None:
            address = int.from_bytes(block.data[slot.offset : slot.end], "little")
            allocation = self.allocation_at(address, slot)
            return (self._direct(slot, address, allocation),) if allocation else ()
        start = slot.offset + -slot.offset % WORD
        found = self._memory.pointers(block.data[start : slot.end])
        if slot.layout and not slot.is_pointer:
            from interpose.datatypes.layouts import may_hold_address

            found = [each for each in found if may_hold_address(slot.layout, start + each[0] - slot.offset)]
        return tuple(self._field(slot, start + offset, address, allocation) for offset, address, allocation in found)

    def allocation_at(self, address: int, slot: Slot) -> Allocation | None:
        allocation = self._memory.find(address) or self._launch._scratch_at(address)
        if allocation is None and address and slot.is_pointer and not slot.hidden:
            with suppress(Unavailable):
                return None if self._memory.find(address, freed=True) else self._memory.ask_runtime(address)
        return allocation

    def shape(self, slot: Slot) -> Shape | None:
        if (given := self._given(slot).shape) is not None:
            return tuple(self._launch.evaluate(length) for length in given)
        known = self._known(slot)
        return known.shape if known else None

    def _direct(self, slot: Slot, address: int, allocation: Allocation) -> Buffer:
        dtype, dtype_source = slot.pointee(0) if slot.is_pointer is False else (slot.dtype, slot.dtype_source)
        facts = _Facts(dtype, dtype_source)
        if known := self._known(slot):
            facts = facts._replace(size=known.size, size_source=self._sizes[0], shape=known.shape)
        given = replace(self._given(slot), dtype=None)  # the slot has it already, unless it is a typed scalar
        if self._launch._scratch_at(address):
            facts = facts._replace(size=allocation.end - address, size_source="scratch")
        return self._buffer(slot.offset, address, allocation, self._overridden(facts, given))

    def _field(self, slot: Slot, offset: int, address: int, allocation: Allocation) -> Buffer:
        inside = offset - slot.offset
        facts = self._overridden(_Facts(*slot.pointee(inside)), self._given(slot, f"+{inside}"))
        return self._buffer(offset, address, allocation, facts)

    def _listed(self, slot: Slot, data: bytes, start: int) -> Iterator[Buffer]:
        """The tensors that a host input points to: a plain array of pointers, or a list with shapes."""
        known, code = self._known(slot), self._launch.kernel.code
        parameter = next((each for each in (code and code.parameters) or () if each.offset == slot.offset), None)
        members: list[tuple[int, int, Shape | None]]
        members = [(offset, address, None) for offset, address, _ in self._memory.pointers(data)]
        if (known and known.role == "list") or (parameter and parameter.indirection == "list"):
            with suppress(InputError):
                members = list(tensor_list(data))
        sizes: Sequence[int] = known.members if known and len(known.members) == len(members) else ()
        element = dtypes.item_size(slot.dtype) if slot.dtype else parameter.element_size if parameter else None
        live = count()  # reports number only the members that lead somewhere
        for position, (offset, address, shape) in enumerate(members):
            size, source = (sizes[position], self._sizes[0]) if sizes else (None, "")
            if size is None and shape is not None and element:
                size, source = math.prod(shape) * element, "shape"
            if allocation := self._memory.find(address):
                facts = _Facts(slot.dtype, slot.dtype_source, size, source, shape)
                facts = self._overridden(facts, self._given(slot, f"[{next(live)}]"))
                yield self._buffer(start + offset, address, allocation, facts)

    def _overridden(self, facts: _Facts, given: ArgumentEntry) -> _Facts:
        if given.dtype:
            facts = facts._replace(dtype=given.dtype, dtype_source="configuration")
        if given.shape is not None:
            shape = tuple(self._launch.evaluate(length) for length in given.shape)
            facts = facts._replace(shape=shape)
            if facts.dtype:
                facts = facts._replace(size=math.prod(shape) * dtypes.item_size(facts.dtype), size_source="shape")
        if given.size is not None:
            facts = facts._replace(size=self._launch.evaluate(given.size), size_source="expression")
        return facts

    def _buffer(self, offset: int, address: int, allocation: Allocation, facts: _Facts) -> Buffer:
        dtype, dtype_source, size, source, shape = facts
        room = allocation.end - address
        if size is not None and not 0 <= size <= room:
            self._launch._warn_once(
                f"by its {source.replace('_', ' ')}, the buffer at offset {offset} has {size:,} bytes, but its "
                f"allocation ends after {room:,}; that is used instead",
                ("size", offset),
            )
            size = None
        if size is None:
            size, source = room, "allocation"
        return Buffer(self._memory, address, size, source, allocation, offset, dtype, dtype_source, shape)

    def _given(self, slot: Slot, inner: str = "") -> ArgumentEntry:
        visible = [each for each in self._launch._slots if not each.hidden]
        knowledge = self._launch._site.knowledge
        return knowledge.argument(visible.index(slot), slot.name, inner) if slot in visible else ArgumentEntry()

    def _known(self, slot: Slot) -> SlotSize | None:
        """The framework's sizes describe the arguments as it passed them."""
        edits = self._launch._edits
        if edits and edits.appended and slot not in self._launch._original_slots:
            return None
        return self._sizes[1].get(slot.offset // WORD)

    @cached_property
    def _sizes(self) -> tuple[str, Mapping[int, SlotSize]]:
        try:
            return self._launch._known_sizes(lambda: self._launch.tiling_data)
        except InputError as error:
            self._launch._warn_once(f"its buffer sizes could not be read: {error}", "sizes")
        except Unavailable:  # under capture, with the tiling data on the device
            pass
        return "", {}
