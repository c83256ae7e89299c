"""hip_waits.py CODE CASE...: prints whether the real runtime waits for a held-up stream in each case.

Each case then fills what that stream writes, so the check has to agree. The named cases are let go after a moment, and
the others only once their call has returned, so no answer depends on timing.
"""

import ctypes
import json
import sys
import threading

from streams import SIZE, Hip

device = Hip(sys.argv[1])
call, pageable = device.call, ctypes.create_string_buffer(SIZE)
blocking, other, apart, observer = (device.new_stream(blocking=number < 2) for number in range(4))
x, y, pinned, flag = device.allocate(SIZE), device.allocate(SIZE), device.pinned(), device.pinned()
is_released = ctypes.c_int64.from_address(flag)


def behind(stream):
    return lambda: call("hipEventSynchronize", device.record(stream))


# The stream that is held up, and the call.
CASES = {
    "null stream after blocking": (blocking, behind(0)),
    "blocking after null stream": (0, behind(blocking)),
    "per-thread after null stream": (0, behind(2)),
    "null stream after per-thread": (2, behind(0)),
    "null stream after non-blocking": (apart, behind(0)),
    "non-blocking after null stream": (0, behind(apart)),
    "blocking after blocking": (blocking, behind(other)),
    "synchronize the null stream": (blocking, lambda: device.synchronize(0)),
    "event never recorded": (apart, lambda: call("hipEventSynchronize", device.event())),
    "hipMemcpy up": (blocking, lambda: call("hipMemcpy", x, pageable, SIZE, 1)),
    "hipMemcpy up, non-blocking": (apart, lambda: call("hipMemcpy", x, pageable, SIZE, 1)),
    "hipMemcpy down": (0, lambda: call("hipMemcpy", pinned, x, SIZE, 2)),
    "hipMemcpy within the device": (0, lambda: call("hipMemcpy", y, x, SIZE, 3)),
    "hipMemcpyWithStream": (apart, lambda: call("hipMemcpyWithStream", x, pinned, SIZE, 1, apart)),
    "hipMemcpyAsync, pinned": (apart, lambda: device.copy(apart, x, pinned, 1)),
    "hipMemset": (0, lambda: call("hipMemset", x, 0, SIZE)),
    "hipMemset at an offset": (0, lambda: call("hipMemset", x + 4, 0, 4)),
    "hipMemset, pinned": (0, lambda: call("hipMemset", pinned, 0, SIZE)),
    "hipMemsetAsync": (0, lambda: device.fill(0, x)),
    "hipMalloc": (apart, lambda: device.allocate(SIZE)),
    "hipFree": (apart, lambda: device.free(device.allocate(SIZE))),
    "hipHostFree": (apart, lambda: call("hipHostFree", device.pinned())),
    "hipFreeAsync": (apart, lambda: call("hipFreeAsync", device.allocate_on(apart), apart)),
}

waited = {}
for name, (stream, action) in CASES.items():
    out, is_released.value = device.allocate(SIZE), 0
    device.on(stream, "spin", flag)
    device.on(stream, "store", out, 0)
    timer = threading.Timer(0.02 if name in sys.argv[2:] else 20, setattr, (is_released, "value", 1))
    timer.start()
    action()
    waited[name] = bool(is_released.value)
    timer.cancel()
    timer.join()
    is_released.value = 1
    exec(compile("device.fill(observer, out)", name, "exec"))  # the finding's call stack then names the case
    call("hipDeviceSynchronize")
print(json.dumps(waited))
