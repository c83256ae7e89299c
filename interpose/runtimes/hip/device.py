"""A HIP device."""

from __future__ import annotations

import ctypes

from interpose.caching import cached_property
from interpose.runtimes.device import CallFailed, Device

NON_BLOCKING = 1
_LOCATION_DEVICE = 1
_DIRECTION_FROM_ADDRESSES = 4
_UNKNOWN_SIZE = (1 << 64) - 1
# Newest first, each with the offset of gcnArchName in the struct that it fills.
_PROPERTY_CALLS = (("hipGetDevicePropertiesR0600", 1160), ("hipGetDeviceProperties", 396))


class HipDevice(Device):
    PREFIX = "hip"
    BUSY = 600
    CRASHES_ON_STRAY_ADDRESSES = True
    STREAM_PRIORITY = 0

    @cached_property
    def target(self) -> str:
        name, offset = next((entry for entry in _PROPERTY_CALLS if self.call.has(entry[0])), _PROPERTY_CALLS[-1])
        properties = bytearray(4096)
        self.check(name, properties, self.number)
        return properties[offset:].partition(b"\0")[0].decode(errors="replace")

    @cached_property
    def own_stream(self) -> int:
        """Copies go here: a synchronous copy waits for other streams, and ends any graph capture in the process."""
        return self.result("hipStreamCreateWithPriority", ..., NON_BLOCKING, self.STREAM_PRIORITY)

    def runtime_version(self) -> str | None:
        version = ctypes.c_int()
        failed = self.call("hipRuntimeGetVersion", version)
        return None if failed else f"{version.value // 10_000_000}.{version.value // 100_000 % 100}"

    def query(self, stream: int) -> int:
        return self.call("hipStreamQuery", stream)

    def allocate(self, size: int) -> int:
        return self.result("hipMalloc", ..., size)

    def free(self, address: int) -> None:
        self.check("hipFree", address)

    def address_range(self, address: int) -> tuple[int, int] | None:
        start, size = ctypes.c_uint64(), ctypes.c_uint64()
        if self.call("hipMemGetAddressRange", start, size, address) or size.value == _UNKNOWN_SIZE:
            return None
        # For registered host memory the start is 0.
        return (start.value, size.value) if 0 <= address - start.value < size.value else None

    def is_backed(self, address: int) -> bool:
        rights, location = ctypes.c_uint64(), (ctypes.c_int32 * 2)(_LOCATION_DEVICE, self.number)
        return self.call("hipMemGetAccess", rights, location, address) == 0 and rights.value != 0

    def allocate_pinned(self, size: int) -> int:
        return self.result("hipHostMalloc", ..., size, 0)

    def start_read(self, address: int, into: bytearray | memoryview) -> None:
        self.check("hipMemcpyAsync", into, address, len(into), _DIRECTION_FROM_ADDRESSES, self.own_stream)

    def finish_reads(self) -> None:
        self.check("hipStreamSynchronize", self.own_stream)

    def write(self, address: int, data: bytes | bytearray) -> None:
        self.check_write("hipMemcpyAsync", address, data, len(data), _DIRECTION_FROM_ADDRESSES, self.own_stream)
        self.check_write("hipStreamSynchronize", self.own_stream)

    def copy(self, destination: int, source: int, size: int) -> None:
        data = bytearray(size)
        self.read(source, data)
        self.write(destination, data)

    def load_module(self, code: bytes) -> int:
        """The runtime may refer to `code` for as long as the module lives."""
        return self.result("hipModuleLoadData", ..., code)

    def function(self, module: int, symbol: str) -> int:
        return self.result("hipModuleGetFunction", ..., module, symbol.encode())

    def variable(self, module: int, symbol: str) -> int | None:
        try:
            return self.result("hipModuleGetGlobal", ..., ctypes.c_uint64(), module, symbol.encode())
        except CallFailed:
            return None
