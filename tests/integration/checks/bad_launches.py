"""bad_launches.py hip|cann CODE SCENARIO: launches that cannot be right, and their nearest neighbours that can.

Each prints its label and status. Checks report a thing once for each kernel, so the right launch comes first.
"""

import ctypes
import sys
from ctypes import c_int64, c_uint32

from devices import Cann, Hip

CODE = sys.argv[2]
GIBIBYTE = 1 << 30


def words(*values):
    return (c_int64 * len(values))(*values)


def attempt(label, name, *arguments):
    status = getattr(device.library, name)(*(c_int64(each) if isinstance(each, int) else each for each in arguments))
    print(label, status, flush=True)


def on_hip(label, kernel, grid=(1, 1, 1), block=(1, 1, 1), shared=0, size=16, values=(0, 0), call=None):
    function = device.make("hipModuleGetFunction", (), (device.module, kernel.encode()))
    data, length = words(*values, 0, 0, 0), c_int64(size)
    extra = words(1, ctypes.addressof(data), 2, ctypes.addressof(length), 3)
    attempt(label, call or "hipModuleLaunchKernel", function, *grid, *block, shared, device.stream, 0, extra, 0, 0, 0)


def hip_limits():
    on_hip("right", "bounded", block=(16, 16, 1), size=12)
    on_hip("right", "tiled", block=(1024, 1, 1), shared=60 << 10)
    on_hip("kernel_block", "bounded", block=(16, 17, 1))
    on_hip("device_block", "tiled", block=(32, 32, 2))
    on_hip("has_grid", "tiled", grid=(4, 0, 1))
    on_hip("work_items", "tiled", grid=(1 << 22, 1, 1), block=(1024, 1, 1))
    on_hip("shared_memory", "bounded", shared=(64 << 10) + 1)
    on_hip("short", "bounded", size=8)
    on_hip("long", "tiled", size=24)
    on_hip("grid", "bounded", grid=(1, (1 << 16) + 1, 1))


def static_shared_memory():
    on_hip("shared_memory", "tiled", shared=(60 << 10) + 1)


def captured():
    with device.capture():
        on_hip("short", "bounded", size=8)
    device.launch_graph()


def large_tensors():
    small, large = device.allocate(2 * GIBIBYTE - 4), device.allocate(2 * GIBIBYTE)
    on_hip("right", "_Z6narrowPfid", size=24, values=(small, 0))
    on_hip("right", "_Z6narrowPfid", size=24, values=(large + 256, 0))
    on_hip("right", "_Z4widePfli", size=24, values=(large, 0))
    on_hip("large", "_Z6narrowPfid", size=24, values=(large, 0))


def wrapped_index():
    on_hip("right", "_Z5wrapsPfj", values=(device.allocate(9 * GIBIBYTE), 1 << 31))
    device.wait()


def on_cann(label, kernel, blocks=1, size=16, tiling=None, batch=False):
    function = device.make("aclrtBinaryGetFunction", (device.binary, kernel.encode()), ())
    data = ctypes.create_string_buffer(1024)
    holders = (c_uint32 * 2)(8, tiling or 0)
    attribute = (c_uint32 * 5)(1, 1)  # the schedule mode
    options = words(ctypes.addressof(attribute), 1) if batch else 0
    arguments = (function, blocks, device.stream, options, data, size, holders if tiling else 0, int(bool(tiling)))
    attempt(label, "aclrtLaunchKernelWithHostArgs", *arguments)


def cann_limits():
    on_cann("right", "plain", blocks=65535)
    on_cann("right", "plain", blocks=48, batch=True, size=32)
    on_cann("right", "mixed", blocks=1000)
    on_cann("right", "synchronised", blocks=48)
    on_cann("right", "tiled", size=16 + 32, tiling=16)
    on_cann("has_grid", "plain", blocks=0)
    on_cann("blocks", "plain", blocks=65536)
    on_cann("cores", "synchronised", blocks=49)
    on_cann("batch", "mixed", blocks=25, batch=True)
    on_cann("short", "plain", size=8)
    on_cann("long", "mixed", size=48)
    on_cann("short tiling", "tiled", size=16 + 8, tiling=16)
    on_cann("long tiling", "tiled", size=16 + 512, tiling=16)
    on_cann("outside", "synchronised", tiling=16)


if sys.argv[1] == "hip":
    device = Hip(None)
    device.module = device.make("hipModuleLoad", (), (CODE.encode(),))
else:
    device = Cann(CODE)
globals()[sys.argv[3]]()
