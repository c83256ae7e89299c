"""The device memory that we allocate: for hooks, and for changed arguments that a launch takes from the device."""

from __future__ import annotations

from _thread import get_ident
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from interpose.errors import Unavailable
from interpose.runtimes.device import Device
from interpose.runtimes.shim import PER_THREAD_STREAM

_MOST_IDLE = 8
_PADDING = 64  # Ascend kernels move whole blocks


class Lease(NamedTuple):
    device: Device
    address: int
    size: int


class Scratch:
    """Freeing waits for the whole device, so blocks are used again. Each step here is atomic under the GIL."""

    def __init__(self) -> None:
        self._idle: list[Lease] = []
        self._busy: dict[object, list[Lease]] = {}

    def take(self, device: Device, size: int) -> Lease:
        for lease in list(self._idle):
            if lease.device is device and size <= lease.size <= 2 * size + _PADDING:
                with suppress(ValueError):  # another thread was quicker
                    self._idle.remove(lease)
                    return lease
        return Lease(device, device.allocate(size + _PADDING), size)

    def give_back(self, leases: Iterable[Lease]) -> None:
        self._idle += leases
        self._free_down_to(_MOST_IDLE)

    def hold(self, leases: Iterable[Lease], stream: int) -> None:
        """Keep them until the stream has been waited for."""
        for lease in leases:
            self._busy.setdefault(_queue(lease.device, stream), []).append(lease)

    def is_holding(self, device: Device, stream: int) -> bool:
        return _queue(device, stream) in self._busy

    def take_held(self, device: Device, stream: int) -> list[Lease]:
        return self._busy.pop(_queue(device, stream), [])

    def free_idle(self) -> None:
        self._free_down_to(0)

    def _free_down_to(self, count: int) -> None:
        while len(self._idle) > count:
            free([self._idle.pop(0)])


def _queue(device: Device, stream: int) -> object:
    return device, stream, get_ident() if stream == PER_THREAD_STREAM else None


def free(leases: Iterable[Lease]) -> None:
    for lease in leases:
        if not lease.device.was_reset:  # else the address may be the application's by now
            with suppress(Unavailable):
                lease.device.free(lease.address)
