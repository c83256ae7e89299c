"""Reads a large buffer piece by piece through pinned memory, and lets the device copy the next piece meanwhile."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from contextlib import suppress

from interpose.errors import InputError, Unavailable
from interpose.model.memory import PIECE_SIZE
from interpose.runtimes.device import Device


class ReadAhead:
    """`check(address, size)` raises unless that range can be read now. It runs before each copy."""

    def __init__(self, device: Device, address: int, size: int, check: Callable[[int, int], object]) -> None:
        self._device = device
        self._address = address
        self._size = size
        self._check = check
        device.prepare_reads()
        try:
            self._pinned = device.idle_pinned.pop()
        except IndexError:
            self._pinned = device.allocate_pinned(2 * PIECE_SIZE)
        whole = memoryview((ctypes.c_char * (2 * PIECE_SIZE)).from_address(self._pinned)).cast("B")
        self._filling, self._lent = whole[:PIECE_SIZE], whole[PIECE_SIZE:]
        self._started: tuple[int, int] | None = None
        self._in_doubt = False  # a call failed, and its copy may still land

    def __enter__(self) -> Callable[[int, int], memoryview]:
        return self._read

    def __exit__(self, *_: object) -> None:
        """Pinned memory is never freed, since that waits for every stream. It is kept for the next buffer."""
        with suppress(Unavailable):  # nobody wants the piece that is still being copied
            if not self._in_doubt:
                self._finish()
                self._device.idle_pinned.append(self._pinned)

    def _read(self, offset: int, size: int) -> memoryview:
        if not (0 < size <= PIECE_SIZE and 0 <= offset <= self._size - size):
            raise InputError(f"a piece has 1 to {PIECE_SIZE:,} bytes within its range, not {size:,} at {offset:,}")
        if self._in_doubt:
            raise Unavailable("an earlier piece could not be read")
        if self._started != (offset, size):
            self._finish()
            self._start(offset, size)
        self._finish()
        self._filling, self._lent = self._lent, self._filling
        if rest := min(size, self._size - offset - size):
            self._start(offset + size, rest)
        return self._lent[:size]

    def _start(self, offset: int, size: int) -> None:
        self._check(self._address + offset, size)
        self._in_doubt = True
        self._device.start_read(self._address + offset, self._filling[:size])
        self._started, self._in_doubt = (offset, size), False

    def _finish(self) -> None:
        if self._started:
            self._in_doubt = True
            self._device.finish_reads()
            self._started, self._in_doubt = None, False
