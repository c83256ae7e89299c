"""What the programs in tests/apps/cann pass and print."""

import struct

from tests.bed import cann

CORRECT = "256 of 256 sums are correct\n"
TILING = 4 << 32 | 256
TILING_BYTES = struct.pack("<II", 256, 4)
TILING_STRUCT = f'tiling = {{ header = "{cann.EXAMPLE / "add_tiling.h"}", struct = "AddTiling" }}'
STUB_SIGNATURE = 'signature = "(float *x, float *y, float *z, AddTiling tiling)"'
# What kernels.c writes to its meminfo buffer.
MEMINFO_RECORD = struct.pack("<3Q", 0x5A5A5A5A5A5A5A5A, 8, 256)


def multiples(step):
    return struct.pack("<256f", *(step * i for i in range(256)))


def has_inline_tiling(call):
    return not (call in ("rtKernelLaunch", "rtLaunch") or has_device_arguments(call) or "ArgsArray" in call)


def has_device_arguments(call):
    return call in ("rtsLaunchKernelWithDevArgs", "aclrtLaunchKernel", "aclrtLaunchKernelV2")


def has_handle(call):
    return call.endswith("WithConfig")


def recorded_words(launch):
    """A traced launch's visible arguments, as the application gave them."""
    return [int.from_bytes(bytes.fromhex(argument["hex"]), "little") for argument in launch["args"]]
