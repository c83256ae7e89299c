"""Just enough of a tensor and of a driver to use Triton on an AMD GPU without PyTorch."""

import ctypes

import numpy as np
import triton
import triton.language as tl
from triton.backends.amd import driver

HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2

hip = ctypes.CDLL("libamdhip64.so")
hip.hipMalloc.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
hip.hipMemcpy.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def check(status):
    assert status == 0, f"HIP error {status}"


class Driver(driver.HIPDriver):
    def __init__(self):
        self.utils, self.launcher_cls = driver.HIPUtils(), driver.HIPLauncher

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


class Tensor:
    """A copy of an array on the device. Triton uses buffer instructions on it, unless it claims to be `huge`."""

    def __init__(self, array, huge=False):
        self.array, self.huge = np.ascontiguousarray(array), huge
        self.dtype = getattr(tl, array.dtype.name)
        self.address = ctypes.c_void_p()
        check(hip.hipMalloc(ctypes.byref(self.address), array.nbytes))
        check(hip.hipMemcpy(self.address, self.array.ctypes.data, array.nbytes, HOST_TO_DEVICE))

    def data_ptr(self):
        return self.address.value

    def ptr_range(self):
        return 1 << 40 if self.huge else self.array.nbytes

    def numpy(self):
        result = np.empty_like(self.array)
        check(hip.hipMemcpy(result.ctypes.data, self.address, result.nbytes, DEVICE_TO_HOST))
        return result


triton.runtime.driver.set_active(Driver())
