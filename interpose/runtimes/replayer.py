"""Launches one kernel in a process of our own."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from interpose.errors import InputError
from interpose.runtimes.device import CallFailed, Device

if TYPE_CHECKING:
    from interpose.binaries import Image
    from interpose.model.manifest import Manifest
    from interpose.model.record import ArgumentBlock, Geometry


class LaunchRefused(CallFailed):
    def __init__(self, status: int) -> None:
        super().__init__("the launch call", status)


class Replayer(ABC):
    """`launch` may be replaced before `load`, by one with another kernel or geometry."""

    device: Device
    stream: int

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.launch = manifest.launch

    def _select_device(self) -> None:
        if status := self.device.call(f"{self.device.PREFIX}SetDevice", self.device.number):
            raise InputError(
                f"no device can be used ({self.device.PREFIX}SetDevice gave error {status}): see interpose doctor"
            )

    def timed_launch(self, arguments: ArgumentBlock, timeout: float) -> float:
        """Launch, wait, and return the seconds between an event before the kernel and one after."""
        device = self.device
        start, stop = (device.result(f"{self.device.PREFIX}EventCreate", ...) for _ in range(2))
        device.check(f"{self.device.PREFIX}EventRecord", start, self.stream)
        try:
            self._launch(arguments)
        except CallFailed as error:
            raise LaunchRefused(error.status) from None
        device.check(f"{self.device.PREFIX}EventRecord", stop, self.stream)
        device.wait(self.stream, timeout)
        device.check(f"{self.device.PREFIX}StreamSynchronize", self.stream)
        milliseconds = ctypes.c_float()
        device.check(f"{self.device.PREFIX}EventElapsedTime", milliseconds, start, stop)
        for event in (start, stop):
            device.check(f"{self.device.PREFIX}EventDestroy", event)
        return milliseconds.value / 1000

    def allocate(self, size: int) -> int:
        return self.device.allocate(size)

    def slack(self, address: int, size: int) -> tuple[int, int]:
        """The bytes before and after a tensor that must be mapped with it. Compilers count on 16-byte alignment."""
        return address % 16, -(address + size) % 16

    def variable(self, name: str) -> int | None:
        """Where the loaded code keeps a device variable."""
        return None

    def fault_address(self, status: int) -> int | None:
        """The page that a kernel could not reach, once the runtime has reported that with this error."""
        return None

    def hidden_word(self, kind: str) -> int | None:
        """What this process must put into a hidden slot, if anything."""
        return None

    def check_geometry(self, geometry: Geometry) -> None:  # noqa: B027
        """Raises InputError if the dumped call could not have been given it."""

    @property
    @abstractmethod
    def page_size(self) -> int:
        """The unit in which `reserve` and `map` work."""

    @abstractmethod
    def reserve(self, size: int) -> int:
        """Addresses with no memory behind them."""

    @abstractmethod
    def map(self, address: int, size: int) -> None:
        """Put new memory behind reserved addresses."""

    @abstractmethod
    def load(self, image: Image) -> None: ...

    @abstractmethod
    def _launch(self, arguments: ArgumentBlock) -> None: ...
