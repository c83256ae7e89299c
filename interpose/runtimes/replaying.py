"""Launches one kernel in a process of our own."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

from interpose.errors import InputError
from interpose.runtimes.device import Device

if TYPE_CHECKING:
    from interpose.binaries import Image
    from interpose.model.record import ArgumentBlock, Dimensions


class Request(NamedTuple):
    """A launch as the application asked for it."""

    call: str
    symbol: str
    tiling_key: int | None
    magic: int | None
    grid: Dimensions
    work_items: Dimensions | None
    block: Dimensions
    shared_memory: int
    crashed: bool

    @property
    def has_partial_blocks(self) -> bool:
        return any(items % max(size, 1) for items, size in zip(self.work_items or (), self.block, strict=False))


class Replayer(ABC):
    #: The start of the runtime's function names. Streams and events differ in nothing else.
    PREFIX: str
    device: Device
    stream: int

    def __init__(self, request: Request) -> None:
        self.request = request

    def _select_device(self) -> None:
        if status := self.device.call(f"{self.PREFIX}SetDevice", self.device.number):
            raise InputError(
                f"no device can be used ({self.PREFIX}SetDevice gave error {status}): see interpose doctor"
            )

    def timed_launch(self, arguments: ArgumentBlock, timeout: float) -> float:
        """Launch, wait, and return the seconds between an event before the kernel and one after."""
        device = self.device
        start, stop = (device.result(f"{self.PREFIX}EventCreate", ...) for _ in range(2))
        device.check(f"{self.PREFIX}EventRecord", start, self.stream)
        self._launch(arguments)
        device.check(f"{self.PREFIX}EventRecord", stop, self.stream)
        device.wait(self.stream, timeout)
        device.check(f"{self.PREFIX}StreamSynchronize", self.stream)
        milliseconds = ctypes.c_float()
        device.check(f"{self.PREFIX}EventElapsedTime", milliseconds, start, stop)
        for event in (start, stop):
            device.check(f"{self.PREFIX}EventDestroy", event)
        return milliseconds.value / 1000

    def allocate(self, size: int) -> int:
        return self.device.allocate(size)

    def variable(self, name: str) -> int | None:
        """Where the loaded code keeps a device variable."""
        return None

    def hidden_word(self, kind: str) -> int | None:
        """What this process must put into a hidden slot, if anything."""
        return None

    @abstractmethod
    def load(self, image: Image) -> None: ...

    @abstractmethod
    def _launch(self, arguments: ArgumentBlock) -> None: ...
