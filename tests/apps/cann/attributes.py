"""attributes.py KERNEL.o OFFSET CALL...: launches add_custom_0 through each call, with attributes in that call's form.

The schedule mode is 1, the UB size 4096 and the block offset OFFSET.
rtsLaunchKernelWithHostArgs also names the engine.
"""

import ctypes
import struct
import sys

from runtime import Runtime, args_ex, buffer

rt, offset = Runtime(sys.argv[1]), int(sys.argv[2])
x, z = rt.allocate(16, struct.pack("4f", 1, 2, 3, 4)), rt.allocate(16)
words = (x, x, z, 0, rt.allocate(8, struct.pack("II", 4, 1)))
block, function, stream = buffer(*words), rt.function, rt.stream
task = struct.pack("<2xBxI4xI", 1, offset, 4096)
BATCH_AMID_JUNK, TIMEOUT = 0xABCD01, 7


def listed(form, *pairs):
    entries = ctypes.create_string_buffer(b"".join(struct.pack(form, *pair) for pair in pairs))
    described = buffer(ctypes.addressof(entries), len(pairs))
    described.keep = entries
    return described


def options(*more):
    return listed("<II12x", (1, BATCH_AMID_JUNK), (2, 4096), (4, offset), (TIMEOUT, 9), *more)


def handle():
    made = rt.make("aclrtKernelArgsInit", function)
    for word in words:
        rt.make("aclrtKernelArgsAppend", made, buffer(word), 8)
    assert rt.aclrtKernelArgsFinalize(made) == 0
    return made


def built(memory=buffer(*[0] * 6)):  # noqa: B008 - the runtime keeps its address
    made = rt.make("rtCreateLaunchArgs", 40, 8, 1, memory)
    assert not any(rt.rtAppendLaunchAddrInfo(made, word) for word in words[:4])
    ctypes.memmove(rt.make("rtAppendLaunchHostInfo", made, 8), struct.pack("II", 4, 1), 8)
    return made


def by_key():
    with open(sys.argv[1], "rb") as file:
        return rt.register("rtRegisterAllKernel", file.read())[1], 0, 1, args_ex(block), None, stream, task


def older_list():
    return listed("<II4x", (0, 1), (5, BATCH_AMID_JUNK), (1, 4096), (6, offset))


one = (1 | 1 << 32, 1)  # a dim3, in two registers
pointers = buffer(*(ctypes.addressof(block) + 8 * position for position in range(5)))
ARGUMENTS = {
    "rtKernelLaunchWithFlagV2": lambda: (rt.stub(), 1, args_ex(block), None, stream, 0, task),
    "rtKernelLaunchWithHandleV2": by_key,
    "rtVectorCoreKernelLaunchWithHandle": by_key,
    "rtLaunchKernelByFuncHandleV2": lambda: (function, 1, built(), stream, task),
    "rtLaunchKernelByFuncHandleV3": lambda: (function, 1, args_ex(block), stream, task),
    "rtLaunchKernelExByFuncHandle": lambda: (function, older_list(), built(), stream),
    "aclrtLaunchKernelV2": lambda: (function, 1, rt.allocate(40, bytes(block)), 40, options(), stream),
    "aclrtLaunchKernelWithHostArgs": lambda: (function, 1, stream, options(), block, 40, None, 0),
    "rtsLaunchKernelWithHostArgs": lambda: (function, 1, stream, options((3, 1)), block, 40, None, 0),
    "aclrtLaunchKernelWithConfig": lambda: (function, 1, stream, options(), handle(), None),
    "aclrtLaunchKernelWithArgsArray": lambda: (function, 1, stream, options(), pointers),
    "rtLaunchSIMTKernelWithHostArgs": lambda: (function, *one, *one, 0, stream, options(), block, 40, None, 0),
}
for call in sys.argv[3:]:
    assert getattr(rt, call)(*ARGUMENTS[call]()) == 0, call
    assert rt.rtStreamSynchronize(stream) == 0
