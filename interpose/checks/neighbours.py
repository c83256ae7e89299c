"""The part of the bounds check that works inside an allocation: it compares the bytes that follow each tensor."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import interpose
from interpose import Block, Buffer, Check, Launch, Use

_WATCHED = 4096
_NEAR = 256  # a change that starts further from the end is not taken for an overrun
_FROM_A_FRAMEWORK = ("tensor", "block")
# Small negative numbers in every floating-point type, and rare in real data.
_GUARD_BYTES = bytes(range(0x91, 0xB7, 2))


def guard_pattern(serial: int, size: int) -> bytes:
    """It differs between owners, or a copy that overruns both its source and its target would not show."""
    choices = len(_GUARD_BYTES)
    word = bytes(_GUARD_BYTES[(serial + step * (serial // choices)) % choices] for step in range(4))
    return (word * (size // len(word) + 1))[:size]


class _Extent(NamedTuple):
    """The memory that a kernel may rightly reach through one pointer."""

    use: Use
    start: int
    end: int
    block: Block | None

    @classmethod
    def of(cls, launch: Launch, use: Use) -> _Extent:
        buffer = use.buffer
        # When a graph runs, the pool no longer knows the blocks that it had at the capture.
        block = None if launch.graph else buffer.memory.find_block(buffer.address)
        block = None if block and block.freed else block
        # Only PyTorch's own operators are sure to keep to the view that they were given.
        keeps_to_view = buffer.shape is not None and (launch.operator or "").startswith("aten::")
        if block and (not buffer.exact or (buffer.size_source in _FROM_A_FRAMEWORK and not keeps_to_view)):
            return cls(use, block.address, block.end, block)
        return cls(use, buffer.address, buffer.address + buffer.size, block)

    @property
    def may_be_written(self) -> bool:
        return not self.use.is_read_only

    @property
    def padding(self) -> int:
        """The bytes after it that belong to no tensor."""
        return self.block.address + self.block.room - self.end if self.block and self.block.end == self.end else 0

    @property
    def label(self) -> str:
        buffer, size = self.use.buffer, self.end - self.start
        if (buffer.address, buffer.size) != (self.start, size) and self.block:
            return self.block.label
        offset = self.start - buffer.allocation.address
        return f"its {_kind(buffer)} of {size:,} bytes, at offset {offset:,} of {buffer.allocation.label}"


class _Margin(NamedTuple):
    extent: _Extent
    start: int
    before: bytearray


class Neighbours:
    def __init__(self, check: Check) -> None:
        self._check = check
        self._streams: set[tuple[int, int]] = set()
        self._running: dict[int, bool] = {}  # by thread: whether another launch has overlapped its own

    def examine(self, launch: Launch, uses: list[Use], sees_all_pointers: bool) -> Iterator[None]:
        thread = threading.get_ident()
        self._streams.add((launch.device, launch.stream))
        self._running[thread] = False
        try:
            if len(self._running) > 1:
                self._running.update(dict.fromkeys(list(self._running), True))
            extents = [] if launch.spans_graph else [_Extent.of(launch, use) for use in uses]
            writers = {extent.end: extent for extent in reversed(extents) if extent.may_be_written}
            margins = [margin for extent in writers.values() if (margin := _watch(launch, extent, extents))]
            yield
            for margin in margins if launch.status == 0 else ():
                with suppress(interpose.InputError):  # another thread has freed it
                    after = launch.memory.read(margin.start, len(margin.before))
                    if after != margin.before:
                        streams = sum(device == launch.device for device, _ in list(self._streams))
                        is_alone = sees_all_pointers and streams == 1 and not self._running[thread]
                        self._report(launch, margin, after, extents, is_alone)
        finally:
            self._running.pop(thread, None)

    def _report(
        self, launch: Launch, margin: _Margin, after: bytearray, extents: list[_Extent], is_alone: bool
    ) -> None:
        extent, name = margin.extent, margin.extent.use.name
        changed = [
            margin.start + at for at, (old, new) in enumerate(zip(margin.before, after, strict=True)) if old != new
        ]
        if changed[0] >= margin.start + (extent.padding or _NEAR):
            return
        reach = f"{'at least ' * (changed[-1] + 1 == margin.start + _WATCHED)}{changed[-1] + 1 - extent.end:,}"
        text = f"was written up to {reach} bytes past the end of {extent.label}: {len(changed):,} changed"
        if victim := next(filter(None, (_owner(launch, at, extents) for at in _samples(changed, extent))), None):
            text += f"; it hit {victim}"
        if extent.padding or is_alone:
            self._check.report(launch, name, "neighbour", text)
        elif self._check.is_first(launch, name, "perhaps"):
            launch.warn(
                f"bounds: launch #{launch.index} of {launch.kernel.label}: it looks as if {name} {text}; another "
                "stream or thread, or a pointer in a large table, may have made that change, so it is no finding"
            )


def _watch(launch: Launch, extent: _Extent, extents: list[_Extent]) -> _Margin | None:
    """The margin stops where memory starts that the kernel may write."""
    buffer, memory = extent.use.buffer, launch.memory
    # A kernel that writes whole blocks may start its last one anywhere.
    start = extent.end + (memory.block_size - 1) * 2
    end = min(start + _WATCHED, buffer.allocation.end)
    for other in extents:
        if other.may_be_written and other.end > extent.end:
            end = min(end, other.start)
            if other.start < extent.end and not (other.block or other.use.buffer.exact):
                launch.count(
                    "tensors that bounds left unchecked, since an argument of unknown size may lie around them"
                )
                return None
    if start >= end:
        return None
    with suppress(interpose.InputError):  # another thread has freed it
        # Any word of a struct may be a stale pointer to a tensor that another thread is about to free.
        if extent.block and extent.padding and (buffer.role == "output" or extent.use.slot.is_pointer):
            memory.write(extent.end, guard_pattern(extent.block.serial, min(extent.padding, _WATCHED)))
        return _Margin(extent, start, memory.read(start, end - start))
    return None


def _samples(changed: list[int], extent: _Extent) -> list[int]:
    """The first and the last changed address that may belong to a tensor."""
    beyond = [address for address in changed if address >= extent.end + extent.padding]
    return beyond[:1] + beyond[-1:]


def _owner(launch: Launch, address: int, extents: list[_Extent]) -> str | None:
    for extent in extents:
        if extent.start <= address < extent.end and (extent.block or extent.use.buffer.exact):
            return f"the argument {extent.use.name}, a {_kind(extent.use.buffer)}"
    block = None if launch.graph else launch.memory.find_block(address)
    return block.label if block and not block.freed and address < block.end else None


def _kind(buffer: Buffer) -> str:
    return "tensor" if buffer.shape is None or not buffer.dtype else f"{buffer.dtype}{list(buffer.shape)} tensor"
