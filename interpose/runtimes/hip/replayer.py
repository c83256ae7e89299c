"""Replays a launch through HIP's module API."""

from __future__ import annotations

import ctypes
import struct
from typing import TYPE_CHECKING

from interpose.errors import InputError
from interpose.runtimes.device import Caller, as_word
from interpose.runtimes.hip.attributes import cluster, launch_config
from interpose.runtimes.hip.device import HipDevice
from interpose.runtimes.hip.hsa import FaultWatcher
from interpose.runtimes.replayer import Replayer

if TYPE_CHECKING:
    from interpose.binaries import Image
    from interpose.model.manifest import Manifest
    from interpose.model.record import ArgumentBlock

_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 3
_ILLEGAL_ADDRESS = 700
_PINNED, _ON_DEVICE, _READ_WRITE, _LEAST_GRANULARITY = 1, 1, 3, 0
_MEMORY_PROPERTIES = struct.pack("<i4xii16x", _PINNED, _ON_DEVICE, 0)  # hipMemAllocationProp
_ACCESS = struct.pack("<3i", _ON_DEVICE, 0, _READ_WRITE)  # hipMemAccessDesc
# The only spelling that every version has.
_LAUNCH_BY_WORK_ITEMS = (
    "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j"
)
_LAUNCH_COOPERATIVELY = "hipModuleLaunchCooperativeKernel"


class HipReplayer(Replayer):
    device: HipDevice

    def __init__(self, manifest: Manifest, call: Caller) -> None:
        super().__init__(manifest)
        self.device = HipDevice(call, 0)
        self._select_device()
        self.stream = self.device.own_stream
        self._faults = FaultWatcher(call)

    def fault_address(self, status: int) -> int | None:
        return self._faults.address() if status == _ILLEGAL_ADDRESS else None

    @property
    def page_size(self) -> int:
        if (self.device.runtime_version() or "5.").startswith("5."):
            raise InputError("HIP 5 cannot put memory beside an unmapped page: use HIP 6 or newer for this check")
        return self.device.result("hipMemGetAllocationGranularity", ..., _MEMORY_PROPERTIES, _LEAST_GRANULARITY)

    def reserve(self, size: int) -> int:
        return self.device.result("hipMemAddressReserve", ..., size, self.page_size, None, 0)

    def map(self, address: int, size: int) -> None:
        memory = self.device.result("hipMemCreate", ..., size, _MEMORY_PROPERTIES, 0)
        self.device.check("hipMemMap", address, size, 0, memory, 0)
        self.device.check("hipMemSetAccess", address, size, _ACCESS, 1)

    def load(self, image: Image) -> None:
        self._image = image  # the runtime may read its bytes again
        self._module = self.device.load_module(image.data)
        self._function = self.device.function(self._module, self.launch.kernel.symbol)

    def variable(self, name: str) -> int | None:
        return self.device.variable(self._module, name)

    def _launch(self, arguments: ArgumentBlock) -> None:
        geometry, data = self.launch.geometry, arguments.data
        size = ctypes.c_size_t(len(data))
        extra = (
            (ctypes.c_uint64 * 5)(_BUFFER_POINTER, as_word(data), _BUFFER_SIZE, as_word(size), _END) if data else None
        )
        rest = (*geometry.block, geometry.shared_memory, self.stream)
        kernel, attributes = self._image.kernel(self.launch.kernel.symbol), self.launch.attributes
        addresses = [as_word(data) + parameter.offset for parameter in (kernel and kernel.parameters) or ()]
        parameters = (ctypes.c_uint64 * len(addresses))(*addresses)
        if cluster(attributes):
            config = launch_config(geometry, self.stream, attributes)
            self.device.check("hipDrvLaunchKernelEx", config, self._function, parameters, None)
        elif "cooperative" in attributes:
            self.device.check(_LAUNCH_COOPERATIVELY, self._function, *geometry.grid, *rest, parameters)
        elif geometry.work_items and geometry.has_partial_blocks:
            self.device.check(_LAUNCH_BY_WORK_ITEMS, self._function, *geometry.work_items, *rest, None, extra, 0, 0, 0)
        else:
            self.device.check("hipModuleLaunchKernel", self._function, *geometry.grid, *rest, None, extra)
