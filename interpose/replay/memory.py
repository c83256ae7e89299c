"""A dump's memory on the device of a replay."""

from __future__ import annotations

import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy

from interpose.binaries import Image
from interpose.compare.relocation import Move, Relocation
from interpose.errors import InputError
from interpose.model.manifest import Pointer
from interpose.model.memory import ALIGNMENT, CHUNK_SIZE
from interpose.model.record import ArgumentBlock
from interpose.model.slots import WORD
from interpose.replay.plan import START, Fill, Placed, Plan
from interpose.runtimes.device import CallFailed
from interpose.runtimes.replayer import Replayer
from interpose.text import byte_count

MARGIN = 1 << 20
_UNMAPPED = 64 << 20


class RestoredMemory:
    """Addresses are the application's. What lies in nothing that is placed is neither written nor read."""

    def __init__(self, plan: Plan, replayer: Replayer, image: Image, placed: Iterable[Placed]) -> None:
        self._dump, self._manifest, self._edits = plan.dump, plan.dump.manifest, plan.edits
        self._replayer, self._device = replayer, replayer.device
        self._variable_sizes = {variable.name: variable.size for variable in image.variables}
        self._placed = list(placed)
        self.notes: list[str] = []
        self.moved = Relocation(
            Move(each.original.address, each.original.size, self._place(each)) for each in self._placed
        )
        self.moved_back = self.moved.reversed()
        self._tables: dict[int | None, list[Pointer]] = {}
        for pointer in self._manifest.pointers:
            self._tables.setdefault(pointer.holder, []).append(pointer)

    def arguments(self) -> ArgumentBlock:
        block, data = self._manifest.launch.arguments, self._edits.data[:]
        for offset, kind in self._manifest.runtime_slots.items():
            if data[offset : offset + WORD] == block.data[offset : offset + WORD]:
                struct.pack_into("<Q", data, offset, self._replayer.hidden_word(kind) or 0)
        for pointer in self._tables.get(None, ()):
            (address,) = struct.unpack_from("<Q", data, pointer.offset)  # --set may have changed it
            struct.pack_into("<Q", data, pointer.offset, self.moved(address))
        return block._replace(data=bytes(data))

    def restore(self) -> None:
        for old, _, _ in self._placed:
            if old.zero_first:
                self.fill(Fill(old.address, old.size, 0))
        for position, region in enumerate(self._manifest.buffers):
            words = {pointer.offset: self.moved(pointer.address) for pointer in self._tables.get(position, ())}
            for start, size in self._placed_parts(region.address, region.size):
                address = start
                for chunk in self._dump.chunks(start, size, "before"):
                    data = _patched(chunk, address - region.address, words)
                    # A constant may lie in read-only memory, and then it already holds these bytes.
                    if not region.variable or data != self.read(address, len(data)):
                        self._device.write(self.moved(address), data)
                    address += len(chunk)
        for overlay in self._edits.overlays:
            for address, chunk in overlay.chunks():
                for start, size in self._placed_parts(address, len(chunk)):
                    self._device.write(self.moved(start), chunk[start - address :][:size])

    def fill(self, fill: Fill) -> None:
        for start, size in self._placed_parts(fill.address, fill.size):
            self._device.fill(self.moved(start), size, fill.byte)

    def holds(self, fill: Fill) -> bool:
        return all(chunk.count(fill.byte) == len(chunk) for _, chunk in self._chunks(fill.address, fill.size))

    def read(self, address: int, size: int) -> bytearray:
        data = bytearray(size)
        self._device.read(self.moved(address), data)
        return data

    def save(self, folder: Path) -> None:
        """Each saved buffer's present contents, with the application's addresses in place of ours."""
        for position, region in enumerate(self._manifest.buffers):
            with open(folder / str(position), "wb") as file:
                file.truncate(region.size)
                for address, chunk in self._chunks(region.address, region.size):
                    self._move_back(chunk, -address % WORD)
                    file.seek(address - region.address)
                    file.write(chunk)

    def _move_back(self, chunk: bytearray, skip: int) -> None:
        if len(chunk) >= skip + WORD:
            words = numpy.frombuffer(chunk, numpy.uint64, (len(chunk) - skip) // WORD, skip)
            first, last = self.moved_back.moves[0], self.moved_back.moves[-1]
            ours = (words >= first.start) & (words <= last.start + last.size)
            words[ours] = self.moved_back.words(words[ours])

    def _chunks(self, address: int, size: int) -> Iterator[tuple[int, bytearray]]:
        for start, length in self._placed_parts(address, size):
            for offset in range(0, length, CHUNK_SIZE):
                yield start + offset, self.read(start + offset, min(CHUNK_SIZE, length - offset))

    def _placed_parts(self, address: int, size: int) -> Iterator[tuple[int, int]]:
        moves, end = self.moved.moves, address + size
        for position in range(max(bisect_right(moves, address, key=lambda move: move.start) - 1, 0), len(moves)):
            move = moves[position]
            if move.start >= end:
                return
            start = max(address, move.start)
            if (length := min(end, move.start + move.size) - start) > 0:
                yield start, length

    def _place(self, placed: Placed) -> int:
        old = placed.original
        if old.variable:
            same = self._variable_sizes.get(old.variable) == old.size
            if same and (address := self._replayer.variable(old.variable)):
                return address
            self.notes.append(f"the variable {old.variable} was not restored: the code has none of that name and size")
        try:
            return self._map(placed) if placed.guard else self._allocate(placed)
        except CallFailed as error:
            raise InputError(
                f"the device has no room for the {byte_count(old.size)} around {old.name}: {error}"
            ) from None

    def _allocate(self, placed: Placed) -> int:
        old, margin = placed.original, MARGIN if placed.margins else 0
        start = self._replayer.allocate(max(old.size + 2 * margin, 1))
        if (old.address - start) % ALIGNMENT:
            self._device.free(start)
            start = self._replayer.allocate(old.size + 2 * margin + ALIGNMENT)
        address = start + margin + (old.address - start) % ALIGNMENT
        if placed.margins:
            self._device.fill(address - margin, margin, placed.margins[0])
            self._device.fill(address + old.size, margin, placed.margins[1])
        return address

    def _map(self, placed: Placed) -> int:
        old = placed.original
        before, after = self._replayer.slack(old.address, old.size)
        size = before + old.size + after + MARGIN
        size += -size % self._replayer.page_size
        start = self._replayer.reserve(size + 2 * _UNMAPPED) + _UNMAPPED
        self._replayer.map(start, size)
        address = start + before if placed.guard == START else start + size - after - old.size
        self._device.fill(start, address - start, 0)
        self._device.fill(address + old.size, start + size - address - old.size, 0)
        return address


def _patched(chunk: bytes, start: int, words: dict[int, int]) -> bytes | bytearray:
    inside = [(offset - start, word) for offset, word in words.items() if -WORD < offset - start < len(chunk)]
    if not inside:
        return chunk
    data = bytearray(bytes(WORD) + chunk + bytes(WORD))  # a word may straddle either end
    for offset, word in inside:
        struct.pack_into("<Q", data, WORD + offset, word)
    return data[WORD:-WORD]
