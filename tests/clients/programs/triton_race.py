"""Two streams read one tensor, which is correct. Then one reads what the other writes, with nothing to order them."""

import ctypes

import numpy as np
import triton
from tiny_tensors import Tensor, check, hip
from triton_kernels import add

streams = [ctypes.c_void_p(), ctypes.c_void_p()]
for stream in streams:
    check(hip.hipStreamCreate(ctypes.byref(stream)))
triton.runtime.driver.active.get_current_stream = lambda device: stream.value
source, first, second = (Tensor(np.ones(256, "float32")) for _ in range(3))

for number, x, out in (0, source, first), (1, source, second), (1, first, second):
    stream = streams[number]
    add[(1,)](x, source, out, 256, BLOCK=256)
check(hip.hipDeviceSynchronize())
