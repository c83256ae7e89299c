"""Launches one kernel in a process of our own."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from interpose.errors import InputError
from interpose.runtimes.device import Device

if TYPE_CHECKING:
    from interpose.binaries import Image, KernelCode
    from interpose.model.manifest import Manifest
    from interpose.model.record import ArgumentBlock


class Replayer(ABC):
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
        self._launch(arguments)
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

    def variable(self, name: str) -> int | None:
        """Where the loaded code keeps a device variable."""
        return None

    def hidden_word(self, kind: str) -> int | None:
        """What this process must put into a hidden slot, if anything."""
        return None

    def find_kernel(self, image: Image) -> KernelCode | None:
        """The dumped kernel in its own code, or in another build."""
        return image.kernel(self.launch.kernel.symbol)

    @abstractmethod
    def check_parameters(self, new: KernelCode, old: KernelCode, source: str) -> None:
        """Raises InputError if another build of the kernel, from `source`, takes other arguments."""

    @abstractmethod
    def load(self, image: Image) -> None: ...

    @abstractmethod
    def _launch(self, arguments: ArgumentBlock) -> None: ...
