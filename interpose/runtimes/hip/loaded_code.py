"""Code that a hook swaps in, loaded in the way that the application's call expects.

The call itself is never exchanged for another: their limits differ, and so does whether a graph can capture them.
"""

from __future__ import annotations

import ctypes
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress

from interpose.binaries import Image
from interpose.binaries.bundles import write_bundle
from interpose.runtimes.callers import OwnThread
from interpose.runtimes.device import CallFailed, as_word
from interpose.runtimes.hip.device import HipDevice

_WRAPPER_MAGIC = 0x48495046

_loaded: list[object] = []  # the runtime refers to their bytes, and graphs to their kernels, until the process ends
_registrations: dict[str, _Registration] = {}  # by code hash


class LoadedCode(ABC):
    def __init__(self, device: HipDevice, image: Image) -> None:
        """Raises CallFailed if the runtime does not take the code."""
        self.device, self.image = device, image
        self.module = device.load_module(image.data)
        _loaded.append(self)

    @abstractmethod
    def function(self, symbol: str) -> int:
        """What a launch call takes for this kernel."""

    @abstractmethod
    def variable(self, name: str) -> int | None: ...


class ModuleCode(LoadedCode):
    def function(self, symbol: str) -> int:
        return self.device.function(self.module, symbol)

    def variable(self, name: str) -> int | None:
        return self.device.variable(self.module, name)


class RegisteredCode(LoadedCode):
    """Registration reports no errors, so the load as a module serves to try the code first."""

    def __init__(self, device: HipDevice, image: Image, here: OwnThread, targets: Iterable[str]) -> None:
        super().__init__(device, image)
        # HIP 7 takes a launch on several devices only if all have the same host symbol.
        if image.code_hash not in _registrations:
            _registrations.setdefault(image.code_hash, _Registration(image, here, targets))
        self._registration = _registrations[image.code_hash]
        self._tried: set[str] = set()

    def function(self, symbol: str) -> int:
        if symbol not in self._tried:
            self.device.function(self.module, symbol)
            self._tried.add(symbol)
        return self._registration.function(symbol)

    def variable(self, name: str) -> int | None:
        with suppress(CallFailed):
            return self.device.result("hipGetSymbolAddress", ..., self._registration.names[name])
        return None


class _Registration:
    """As a library's constructor makes it, which gives the kernels host symbols."""

    def __init__(self, image: Image, here: OwnThread, targets: Iterable[str]) -> None:
        # HIP 5 aborts unless there is an entry for every device. It loads only those that are launched.
        self._bundle = write_bundle(dict.fromkeys(sorted(targets), image.data))
        self._wrapper = struct.pack("<IIQQ", _WRAPPER_MAGIC, 1, as_word(self._bundle), 0)
        self._here = here
        self._handle = here.returning(ctypes.c_uint64, "__hipRegisterFatBinary", self._wrapper)
        if not self._handle:
            raise CallFailed("__hipRegisterFatBinary", 0)
        _loaded.append(self)
        # A host symbol is only a key, so each name's own address serves.
        self.names: dict[str, bytes] = {}
        self._registered: set[str] = set()
        for variable in image.variables:
            name = self.names[variable.name] = variable.name.encode() + bytes(1)
            here("__hipRegisterVar", self._handle, name, name, name, 0, variable.size, int(variable.constant), 0)

    def function(self, symbol: str) -> int:
        name = self.names.setdefault(symbol, symbol.encode() + bytes(1))
        if symbol not in self._registered:
            self._here("__hipRegisterFunction", self._handle, name, name, name, 0, None, None, None, None, None)
            self._registered.add(symbol)
        return as_word(name)
