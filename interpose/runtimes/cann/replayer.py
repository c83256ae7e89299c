"""Replays a launch through CANN's rt layer, which adds nothing to the arguments that it is given."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING

from interpose.errors import InputError
from interpose.model.record import HAS_TILING, ArgumentBlock, Geometry
from interpose.runtimes.cann.abi import (
    LAUNCH_OPTIONS,
    LOAD_OPTION_MAGIC,
    MARK_OF_CURRENT_STRUCTS,
    ArgsEx,
    DevBinary,
    TaskConfig,
    option_list,
)
from interpose.runtimes.cann.device import APPLICATION_MODULE, CannDevice
from interpose.runtimes.cann.registering import key_for, magic_for
from interpose.runtimes.device import Caller, as_word
from interpose.runtimes.replayer import Replayer

if TYPE_CHECKING:
    from interpose.binaries import Image
    from interpose.model.description import LaunchDescription
    from interpose.model.manifest import Manifest

SIMT_LAUNCH = "rtLaunchSIMTKernelWithHostArgs"
_BLOCK = 32
_HUGE_PAGE, _HUGE_PAGE_TYPE, _ON_DEVICE = 2 << 20, 1, 1
_MEMORY_PROPERTIES = struct.pack("<4I16x", _ON_DEVICE, 0, APPLICATION_MODULE, _HUGE_PAGE_TYPE)  # rtDrvMemProp_t


def launch_call(launch: LaunchDescription, key: int | None) -> str:
    """The rt function that does what the application's call did."""
    if "SIMT" in launch.call:
        return SIMT_LAUNCH
    if "engine" in launch.attributes:
        return "rtVectorCoreKernelLaunch" if key is None else "rtVectorCoreKernelLaunchWithHandle"
    return "rtKernelLaunchWithFlagV2" if key is None else "rtKernelLaunchWithHandleV2"


def task_config(launch: LaunchDescription) -> dict[str, int]:
    """The attributes that go into an rtTaskCfgInfo_t. The engine decides the call instead."""
    return {name: value for name, value in launch.attributes.items() if hasattr(TaskConfig, name)}


def launch_options(launch: LaunchDescription) -> dict[int, int]:
    return {LAUNCH_OPTIONS[name]: value for name, value in launch.attributes.items() if name in LAUNCH_OPTIONS}


def padding(manifest: Manifest) -> int:
    """Kernels may rely on the block that aclrtMalloc adds. Other allocators add none, and it could hide a fault."""
    return 0 if manifest.crashed else _BLOCK


class CannReplayer(Replayer):
    device: CannDevice

    def __init__(self, manifest: Manifest, call: Caller) -> None:
        super().__init__(manifest)
        self.device = CannDevice(call, 0)
        self._select_device()
        if not call.has(MARK_OF_CURRENT_STRUCTS):
            raise InputError("this CANN is too old to replay a launch: use 8.5 or later")
        self.stream = self.device.result("rtStreamCreate", ..., 0)

    def allocate(self, size: int) -> int:
        return self.device.allocate(size + -size % _BLOCK + padding(self.manifest))

    def slack(self, address: int, size: int) -> tuple[int, int]:
        return address % _BLOCK, -(address + size) % _BLOCK + padding(self.manifest)

    def check_geometry(self, geometry: Geometry) -> None:
        if "SIMT" not in self.launch.call and geometry != self.launch.geometry.changed(grid=(geometry.grid[0], 1, 1)):
            raise InputError(f"{self.launch.call} takes only a number of blocks: give it as --grid N")

    @property
    def page_size(self) -> int:
        return _HUGE_PAGE

    def reserve(self, size: int) -> int:
        return self.device.result("rtReserveMemAddress", ..., size, 0, None, _HUGE_PAGE_TYPE)

    def map(self, address: int, size: int) -> None:
        memory = self.device.result("rtMallocPhysical", ..., size, _MEMORY_PROPERTIES, 0)
        self.device.check("rtMapMem", address, size, 0, memory, 0)

    def load(self, image: Image) -> None:
        symbol = self.launch.kernel.symbol
        self._image = image
        binary = DevBinary(magic_for(image, symbol, self.manifest.magic), 0, image.data, len(image.data))
        self._key = key_for(image, self.launch.kernel.tiling_key)
        self._call = launch_call(self.launch, self._key)
        kernel = image.kernel(symbol)
        self._symbol = (kernel.symbol if kernel else symbol).encode()
        if self._call == SIMT_LAUNCH:
            options = option_list({LOAD_OPTION_MAGIC: binary.magic})
            handle = self.device.result("rtsBinaryLoadFromData", image.data, len(image.data), options, ...)
            self._kernel = self.device.result("rtsFuncGetByName", handle, self._symbol, ...)
        elif self._key is not None:
            self._kernel = self.device.result("rtRegisterAllKernel", binary, ...)
        else:
            handle = self.device.result("rtDevBinaryRegister", binary, ...)
            self._kernel = as_word(self._symbol)  # any address of ours can stand for the kernel
            self.device.check("rtFunctionRegister", handle, self._kernel, self._symbol, self._symbol, 0)

    def hidden_word(self, kind: str) -> int | None:
        if kind == "ffts":
            return self.device.sync_address
        return self.device.overflow_address if kind == "overflow" else None

    def _launch(self, arguments: ArgumentBlock) -> None:
        (grid, block, shared_memory, _), patches = self.launch.geometry, list(arguments.patches)
        data = bytearray(arguments.data or bytes(8))  # the runtime writes the patches here, and refuses size 0
        args = ArgsEx(args=as_word(data), size=len(data))
        if arguments.flags & HAS_TILING:
            args.has_tiling = 1
            args.tiling_address_offset, args.tiling_data_offset = patches.pop(0)
        host_inputs = b"".join(struct.pack("<II", *patch) for patch in patches)
        if patches:
            args.host_inputs, args.host_input_count = as_word(host_inputs), len(patches)
        rest = (grid[0], args, None, self.stream)
        config = TaskConfig(**fields) if (fields := task_config(self.launch)) else None
        if self._call == SIMT_LAUNCH:
            # A dim3 is passed by value, in two registers.
            geometry = [word for x, y, z in (grid, block) for word in (x | y << 32, z)]
            inline = (args.args, args.size, args.host_inputs, args.host_input_count)
            options = option_list(values) if (values := launch_options(self.launch)) else None
            self.device.check(self._call, self._kernel, *geometry, shared_memory, self.stream, options, *inline)
        elif self._key is not None:
            self.device.check(self._call, self._kernel, self._key, *rest, config)
        else:
            self.device.check(self._call, self._kernel, *rest, 0, config)
