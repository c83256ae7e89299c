"""Device memory as hooks see it."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from interpose.datatypes import dtypes
from interpose.datatypes.arrangement import Arrangement
from interpose.errors import InputError

if TYPE_CHECKING:
    import xxhash
    from numpy.typing import NDArray

CHUNK_SIZE = 4 << 20
PIECE_SIZE = 2 << 20  # for `Memory.pieces`; it stays in the processor's cache
ALIGNMENT = 256  # what both vendors' allocators promise, and so what kernels may rely on
SMALLEST_POOL = 2 << 20
MEMORY_KINDS = {1: "device", 2: "managed", 3: "pinned", 4: "mapped", 5: "graph"}
Bytes = bytes | bytearray | memoryview


class Allocation(NamedTuple):
    """What one allocating call returned. `serial` counts them from 1; it is 0 for memory the application did not
    allocate through a call we see. `guard` is the number of bytes on each side that a hook reserved."""

    serial: int
    address: int
    size: int
    kind: str
    device: int
    guard: int = 0
    freed: bool = False

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def label(self) -> str:
        return f"alloc{self.serial} ({self.size:,} bytes)"

    @property
    def may_be_pool(self) -> bool:
        """Whether it is large enough that a framework may have cut many tensors from it."""
        return self.size >= SMALLEST_POOL


class Block(NamedTuple):
    """A piece of a framework's memory pool. `serial` counts them from 1, so a reused address gets a new one.

    `room` is the size with the pool's padding. `stream` is the one that it was allocated for, and the only one that
    the pool will give its memory to again. `dtype` and `shape` are those of the tensor that it was allocated for.
    """

    serial: int
    address: int
    size: int
    room: int
    stream: int | None = None
    freed: bool = False
    dtype: str | None = None
    shape: tuple[int, ...] | None = None

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def label(self) -> str:
        tensor = "" if self.shape is None else f"{self.dtype}{list(self.shape)}, "
        return f"block{self.serial} ({tensor}{self.size:,} bytes)"


class Memory(ABC):
    """The device's memory. Every access first waits for the stream's earlier work, and may raise `Unavailable`."""

    #: How much `Buffer.array` and dumps take from a buffer whose size is inexact.
    window: int
    #: Kernels write whole blocks of this many bytes, and the runtime rounds an allocation up to that.
    block_size: int

    @abstractmethod
    def find(self, address: int, *, freed: bool = False) -> Allocation | None:
        """The live allocation around an address; with `freed`, failing that, the latest freed one."""

    def find_block(self, address: int) -> Block | None:
        """The block around an address as the pool stands now. A freed one is known until its memory is reused."""
        return None

    @abstractmethod
    def ask_runtime(self, address: int) -> Allocation | None:
        """The runtime's own answer to `find`. It also knows device variables and imported memory, but is slower."""

    @abstractmethod
    def has_peer_access(self, device: int, peer: int) -> bool:
        """Whether the application has ever asked to let kernels on `device` use the memory of `peer`."""

    @abstractmethod
    def pointers(self, data: Bytes) -> list[tuple[int, int, Allocation]]:
        """(offset, address, allocation) for each aligned 8-byte word of `data` that points into a live allocation."""

    @abstractmethod
    def read(self, address: int, size: int) -> bytearray: ...

    def pieces(self, address: int, size: int) -> AbstractContextManager[Callable[[int, int], Bytes]]:
        """Gives `read(offset, size)` for up to 2 MiB of a range. That is quickest for a large range that is read in
        order. Each result is valid only until the next read, and within the `with` block."""
        return nullcontext(lambda offset, length: self.read(address + offset, length) if length else b"")

    @abstractmethod
    def write(self, address: int, data: bytes | bytearray) -> None: ...

    @abstractmethod
    def fill(self, address: int, size: int, byte: int) -> None: ...


@dataclass(frozen=True)
class Buffer:
    """A stretch of device memory that an argument points to.

    `size_source` is "expression", "size_words", "dfx", "dfx_ring", "shape", "tensor", "block", "variable" or "scratch",
    which are exact, or "allocation": up to the allocation's end, which under a memory pool takes in other tensors.
    `strides` count elements, and are None for a row-major tensor. With them, `size` is the bytes that the view spans.
    `role` is "input" or "output", where a framework says what its operator does with the tensor.
    `pointer_offset` is where in the launch's argument bytes the pointer stands.
    """

    memory: Memory = field(repr=False, compare=False)
    address: int
    size: int
    size_source: str
    allocation: Allocation
    pointer_offset: int | None = None
    dtype: str | None = None
    dtype_source: str | None = None
    shape: tuple[int, ...] | None = None
    strides: tuple[int, ...] | None = None
    role: str | None = None

    @property
    def exact(self) -> bool:
        return self.size_source != "allocation"

    @property
    def window(self) -> int:
        """The size or, where that is inexact, at most `max_buffer` of it."""
        return self.size if self.exact else min(self.size, self.memory.window)

    def read(self, offset: int = 0, size: int | None = None) -> bytearray:
        offset = operator.index(offset)  # sums of numpy's integers overflow
        size = max(self.window - offset, 0) if size is None else operator.index(size)
        self._check_range(offset, size)
        return self.memory.read(self.address + offset, size)

    def chunks(self) -> Iterator[bytearray]:
        """The window's contents piece by piece, for buffers too large to hold at once."""
        for offset in range(0, self.window, CHUNK_SIZE):
            yield self.read(offset, min(CHUNK_SIZE, self.window - offset))

    def pieces(self) -> Iterator[Bytes]:
        """Like `chunks`, and quicker, since nothing is allocated: each piece is valid only until the next is taken."""
        window = self.window
        if 0 < window <= PIECE_SIZE:
            yield self.memory.read(self.address, window)
            return
        with self.memory.pieces(self.address, window) as read:
            for offset in range(0, window, PIECE_SIZE):
                yield read(offset, min(PIECE_SIZE, window - offset))

    def array(self, dtype: Any = None, count: int | None = None) -> NDArray[Any]:
        """A copy of the window, or of its first `count` elements. `dtype` is a name or anything numpy takes."""
        if dtype is None and self.dtype is None:
            raise InputError("this buffer's dtype is unknown: pass one, as in array('float32')")
        element = dtypes.array_type(self.dtype if dtype is None else dtype)
        strides = self.strides if count is None else None
        count = self.window // element.itemsize if count is None else operator.index(count)
        shape = self.shape if strides == self.strides and self.shape else None
        array = Arrangement.of(shape, strides, count).array(self.read(0, count * element.itemsize), element)
        return array.copy() if strides else array

    def indexes(self, positions: NDArray[Any]) -> NDArray[Any]:
        """For positions in memory, counted in elements: the row-major index of the element there, or -1 in a gap."""
        arrangement = Arrangement.of(self.shape, self.strides, self.size // dtypes.item_size(self.dtype or "uint8"))
        return arrangement.without_repeats().indexes(positions)

    def write(self, data: Any, offset: int = 0) -> None:
        """Copy bytes, or a numpy array's elements, to the device."""
        raw = data.tobytes() if hasattr(data, "tobytes") else bytes(memoryview(data))
        offset = operator.index(offset)
        self._check_range(offset, len(raw))
        self.memory.write(self.address + offset, raw)

    def fill(self, byte: int = 0) -> None:
        self.memory.fill(self.address, self.size, byte)

    def _check_range(self, offset: int, size: int) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise InputError(f"{size} bytes at offset {offset} do not fit in a buffer of {self.size} bytes")


def hasher(data: Bytes = b"") -> xxhash.xxh3_64:
    """A hash that keeps up with a device's copies. It is used like those of hashlib."""
    import xxhash

    return xxhash.xxh3_64(data)
