"""Device memory, for as long as an event's hooks run."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from interpose.errors import InputError, Unavailable
from interpose.model.memory import Allocation, Block, Bytes, Memory
from interpose.runtimes.device import CallFailed, Device, as_word
from interpose.runtimes.read_ahead import ReadAhead
from interpose.runtimes.shim import Shim, words_at

_WORDS_AT_ONCE = 1 << 16
_WORTH_PINNED_MEMORY = 8 << 20


class LiveMemory(Memory):
    def __init__(
        self,
        shim: Shim,
        window: int,
        block_size: int,
        device: Callable[[], Device],
        wait: Callable[[int, int], None],
        find_block: Callable[[int], Block | None],
    ) -> None:
        self._shim = shim
        self.window = window
        self.block_size = block_size
        self._device = device
        self._wait = wait
        self._find_block = find_block

    def find(self, address: int, *, freed: bool = False) -> Allocation | None:
        address = operator.index(address)  # numpy's integers overflow in sums, and ctypes does not take them
        return self._shim.find_allocation(address, freed=freed) if 0 < address < 1 << 64 else None

    def find_block(self, address: int) -> Block | None:
        address = operator.index(address)
        return self._find_block(address) if 0 < address < 1 << 63 else None

    def ask_runtime(self, address: int) -> Allocation | None:
        address, device = operator.index(address), self._device()
        extent = device.address_range(address) if 0 < address < 1 << 64 else None
        return Allocation(0, *extent, "device", device.number) if extent else None

    def has_peer_access(self, device: int, peer: int) -> bool:
        return bool(self._shim.agent.has_peer_access(operator.index(device), operator.index(peer)))

    def pointers(self, data: Bytes) -> list[tuple[int, int, Allocation]]:
        found: list[tuple[int, int, Allocation]] = []
        total = len(data) // 8
        positions = memoryview(bytearray(4 * min(total, _WORDS_AT_ONCE))).cast("I")
        allocation = None
        for first in range(0, total, _WORDS_AT_ONCE):
            start = as_word(data) + 8 * first
            count = self._shim.agent.find_pointers(start, min(total - first, _WORDS_AT_ONCE), as_word(positions.obj))
            for position in positions[:count]:
                (address,) = words_at(start + 8 * position, 1)
                if allocation is None or not allocation.address <= address < allocation.end:
                    allocation = self.find(address)
                if allocation:
                    found.append((8 * (first + position), address, allocation))
        return found

    def read(self, address: int, size: int) -> bytearray:
        address, size = operator.index(address), operator.index(size)
        data = bytearray(size)
        if device := self._ready(address, size):
            device.read(address, data)
        return data

    def pieces(self, address: int, size: int) -> AbstractContextManager[Callable[[int, int], Bytes]]:
        address, size = operator.index(address), operator.index(size)
        if size >= _WORTH_PINNED_MEMORY:
            self._wait(address, size)  # under capture, this raises before anything is allocated
            with suppress(CallFailed):  # there is no pinned memory left
                return ReadAhead(self._device(), address, size, self._ready)
        return super().pieces(address, size)

    def write(self, address: int, data: bytes | bytearray) -> None:
        address = operator.index(address)
        if device := self._ready(address, len(data)):
            device.write(address, data)

    def fill(self, address: int, size: int, byte: int) -> None:
        address, size, byte = map(operator.index, (address, size, byte))
        if device := self._ready(address, size):
            device.fill(address, size, byte)

    def _ready(self, address: int, size: int) -> Device | None:
        """A runtime takes an address that it does not know for host memory, and would crash on it."""
        self._wait(address, size)
        owner = self.find(address) if size else None
        if owner and owner.kind == "graph" and not self._device().is_backed(owner.address):
            raise Unavailable(f"the memory at {address:#x} exists only once a graph allocates it, until one frees it")
        if owner and owner.kind == "mapped" and not self._shim.agent.is_accessible(address, self._device().number):
            raise Unavailable(f"the memory at {address:#x} is mapped, but this device has not been given access to it")
        if size and not self._is_mapped(address, size, owner):
            raise InputError(f"the {size:,} bytes at {address:#x} do not lie within one live allocation")
        return self._device() if size else None

    def _is_mapped(self, address: int, size: int, owner: Allocation | None) -> bool:
        def holds(allocation: Allocation | None) -> bool:
            if allocation is None:
                return False
            return allocation.address - allocation.guard <= address <= allocation.end + allocation.guard - size

        if holds(owner):
            return True
        if owner and owner.kind == "mapped":  # the runtime may count what lies beyond it, and has no access
            return False
        # The neighbours find an allocation from inside its guard zones.
        candidates = (self.find(near) for near in (address + size, address - 1))
        return (
            any(map(holds, candidates))
            or not self._device().CRASHES_ON_STRAY_ADDRESSES
            or holds(self.ask_runtime(address))
        )
