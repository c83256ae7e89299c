"""An Ascend device, reached through the rt layer, which every CANN program has loaded."""

from __future__ import annotations

import ctypes
from typing import Any

from interpose.caching import cached_property
from interpose.runtimes.device import CallFailed, Device

_HOST_TO_DEVICE, _DEVICE_TO_HOST = 1, 2
_HIGH_BANDWIDTH_MEMORY = 2
APPLICATION_MODULE = 33


class CannDevice(Device):
    PREFIX = "rt"
    BUSY = 507004

    @cached_property
    def target(self) -> str:
        name = ctypes.create_string_buffer(128)
        self.check("rtGetSocVersion", name, len(name))
        return name.value.decode(errors="replace")

    @cached_property
    def sync_address(self) -> int | None:
        """What a mixed kernel expects in its ffts slot. Some chips have none."""
        return self._optional("rtGetC2cCtrlAddr", ..., ctypes.c_uint32())

    @cached_property
    def overflow_address(self) -> int | None:
        return self._optional("rtCtxGetOverflowAddr", ...)

    def cores(self, kind: int) -> int | None:
        return self._optional("rtsDeviceGetInfo", self.number, kind, ...)

    def _optional(self, name: str, *arguments: Any) -> int | None:
        try:
            return self.result(name, *arguments) if self.call.has(name) else None
        except CallFailed:
            return None

    def query(self, stream: int) -> int:
        return self.call("rtStreamQuery", stream)

    def allocate(self, size: int) -> int:
        return self.result("rtMalloc", ..., size, _HIGH_BANDWIDTH_MEMORY, APPLICATION_MODULE)

    def free(self, address: int) -> None:
        self.check("rtFree", address)

    def address_range(self, address: int) -> tuple[int, int] | None:
        size = ctypes.c_uint64()
        start = self._optional("rtMemGetAddressRange", address, ..., size)
        return (start, size.value) if start else None

    def allocate_pinned(self, size: int) -> int:
        return self.result("rtMallocHost", ..., size, APPLICATION_MODULE)

    def start_read(self, address: int, into: bytearray | memoryview) -> None:
        # It finishes at once. An asynchronous copy would take one of the application's limited streams.
        self.check("rtMemcpy", into, len(into), address, len(into), _DEVICE_TO_HOST)

    def write(self, address: int, data: bytes | bytearray) -> None:
        self.check_write("rtMemcpy", address, len(data), data, len(data), _HOST_TO_DEVICE)
