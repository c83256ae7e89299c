"""A launch's floating-point tensors, as the nan check reads them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy

from interpose import Buffer, Use
from interpose.checks.non_finite import UNWRITTEN, UPDATED, Changes, Chunk, Tally, can_be_nan

NO_TENSORS = ("workspace", "tiling")
_WORD = 8
_TENSOR_ALIGNMENT = 256


class FloatTensor:
    """The arguments that share an address and a floating-point type."""

    def __init__(self, using: list[Use], others: Sequence[Use]) -> None:
        self.name = using[0].name
        self.writers = [use for use in using if not use.is_read_only]
        self.is_input = not all(map(is_output, using))
        buffer = max((use.buffer for use in using), key=lambda each: (each.exact, each.size))
        size = buffer.size if buffer.exact else self._room(buffer, others)
        self.buffer = buffer if size == buffer.size else replace(buffer, size=size)
        self.changes = Changes(buffer.address, buffer.dtype or "", self.buffer.indexes)
        self.was_read_before = False

    def _room(self, buffer: Buffer, others: Sequence[Use]) -> int:
        """In a pool a tensor ends where the next begins, though an output may well overlap an input."""
        ends = (
            other.buffer.address - buffer.address
            for other in others
            if other.buffer.address > buffer.address
            and _may_start_a_tensor(other)
            and not (self.writers and other.is_read_only and other.buffer.dtype == buffer.dtype)
        )
        return min([buffer.size, *ends])

    def overlaps(self, other: FloatTensor) -> bool:
        return -other.buffer.window < other.buffer.address - self.buffer.address < self.buffer.window

    def read_before(self) -> None:
        self.was_read_before = True
        self._read(self.changes.before if self.writers else self.changes.unchanged)

    def read_after(self) -> None:
        self._read(self.changes.after if self.writers else self.changes.unchanged)

    def _read(self, take: Callable[[int, Chunk], None]) -> None:
        offset = 0
        for chunk in self.buffer.pieces():
            take(offset, chunk)
            offset += len(chunk)

    def outcome(self) -> dict[str, Tally]:
        found = dict(self.changes.made)
        # Of an inexact size, what the launch left alone may be a neighbour, or simply spare.
        if self.buffer.exact and self.changes.written and UNWRITTEN in self.changes.held:
            found[UNWRITTEN] = self.changes.held[UNWRITTEN]
        return found

    def describe(self, kind: str, tally: Tally) -> str:
        elements, buffer = f"{tally.count:,} element{'s' * (tally.count != 1)}", self.buffer
        what = {
            UNWRITTEN: f"has {elements} that nothing has ever written",
            UPDATED: f"has {elements} that the kernel updated although nothing had written them",
        }.get(kind, f"got {tally.count:,} {kind}")
        if buffer.dtype_source == "tensor" and buffer.shape is not None:
            return f"{buffer.dtype}{list(buffer.shape)} {what}, the first at index {self._place(tally.first)}"
        return f"({buffer.dtype}, from the {buffer.dtype_source}) {what}, the first at index {tally.first:,}"

    def _place(self, index: int) -> str:
        shape = self.buffer.shape or ()
        return str(list(map(int, numpy.unravel_index(index, shape)))) if len(shape) > 1 else f"{index:,}"


def float_tensors(using: list[Use]) -> list[FloatTensor]:
    groups: dict[tuple[int, str], list[Use]] = {}
    neighbours: dict[int, list[Use]] = {}
    for use in using:
        neighbours.setdefault(use.buffer.allocation.address, []).append(use)
        if use.buffer.dtype and can_be_nan(use.buffer.dtype) and use.slot.kind not in NO_TENSORS:
            groups.setdefault((use.buffer.address, use.buffer.dtype), []).append(use)
    return [FloatTensor(group, neighbours[group[0].buffer.allocation.address]) for group in groups.values()]


def is_output(use: Use) -> bool:
    return "output" in (use.slot.kind, use.buffer.role)


def has_no_neighbours(buffer: Buffer) -> bool:
    return buffer.exact or (buffer.size == buffer.allocation.size and not buffer.allocation.may_be_pool)


def _may_start_a_tensor(use: Use) -> bool:
    """In an undeclared struct, a small field with stale padding can pass for a pointer into the middle of one."""
    is_guess = use.slot.size > _WORD and use.slot.layout is None and not use.buffer.dtype
    return not is_guess or use.buffer.address % _TENSOR_ALIGNMENT == 0
