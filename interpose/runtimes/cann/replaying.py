"""Replays a launch through CANN's rt layer, which adds nothing to the arguments that it is given."""

from __future__ import annotations

import ctypes
import struct
from typing import TYPE_CHECKING

from interpose.model.record import HAS_TILING, ArgumentBlock
from interpose.runtimes.cann.abi import ArgsEx, DevBinary
from interpose.runtimes.cann.device import CannDevice
from interpose.runtimes.cann.registering import magic_for
from interpose.runtimes.device import Caller, as_word
from interpose.runtimes.replaying import Replayer, Request

if TYPE_CHECKING:
    from interpose.binaries import Image

_BLOCK = 32


class CannReplayer(Replayer):
    PREFIX = "rt"
    device: CannDevice

    def __init__(self, request: Request, call: Caller) -> None:
        super().__init__(request)
        self.device = CannDevice(call, 0)
        self._select_device()
        self.stream = self.device.result("rtStreamCreate", ..., 0)
        self._stub = ctypes.c_uint64()  # its address stands for the kernel

    def allocate(self, size: int) -> int:
        """Padded as aclrtMalloc pads, since kernels move whole blocks and rely on it."""
        return self.device.allocate(size + -size % _BLOCK + _BLOCK)

    def load(self, image: Image) -> None:
        request = self.request
        self._image = image
        binary = DevBinary(magic_for(image, request.symbol, request.magic), 0, image.data, len(image.data))
        if request.tiling_key is not None:
            self._binary = self.device.result("rtRegisterAllKernel", binary, ...)
        else:
            self._binary = self.device.result("rtDevBinaryRegister", binary, ...)
            kernel = image.kernel(request.symbol)
            self._symbol = (kernel.symbol if kernel else request.symbol).encode()
            self.device.check("rtFunctionRegister", self._binary, self._stub, self._symbol, self._symbol, 0)

    def hidden_word(self, kind: str) -> int | None:
        if kind == "ffts":
            return self.device.sync_address
        return self.device.overflow_address if kind == "overflow" else None

    def _launch(self, arguments: ArgumentBlock) -> None:
        request, patches = self.request, list(arguments.patches)
        data = bytearray(arguments.data or bytes(8))  # the runtime writes the patches here, and refuses size 0
        args = ArgsEx(args=as_word(data), size=len(data))
        if arguments.flags & HAS_TILING:
            args.has_tiling = 1
            args.tiling_address_offset, args.tiling_data_offset = patches.pop(0)
        host_inputs = b"".join(struct.pack("<II", *patch) for patch in patches)
        if patches:
            args.host_inputs, args.host_input_count = as_word(host_inputs), len(patches)
        on_vector_cores = request.call.startswith("rtVectorCore")
        rest = (request.grid[0], args, None, self.stream)
        if request.tiling_key is not None:
            name = "rtVectorCoreKernelLaunchWithHandle" if on_vector_cores else "rtKernelLaunchWithHandleV2"
            self.device.check(name, self._binary, request.tiling_key, *rest, None)
        else:
            name = "rtVectorCoreKernelLaunch" if on_vector_cores else "rtKernelLaunchWithFlagV2"
            self.device.check(name, self._stub, *rest, 0, None)
