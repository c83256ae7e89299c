"""hip_lookups.py RUNTIME...: launches through functions that dlsym and dlvsym find in each. Later ones are global."""

import ctypes
import os
import sys
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_void_p

dlvsym = ctypes.CDLL(None).dlvsym
dlvsym.argtypes, dlvsym.restype = (c_void_p, c_char_p, c_char_p), c_void_p
Values = c_float * 256


def filled(runtime, value):
    buffer = c_void_p()
    assert runtime.hipMalloc(byref(buffer), c_size_t(1024)) == 0
    assert runtime.hipMemcpy(buffer, Values(*[value] * 256), c_size_t(1024), 1) == 0
    return buffer


def add(runtime, launch):
    module, kernel, result = c_void_p(), c_void_p(), Values()
    assert runtime.hipModuleLoad(byref(module), os.environb[b"KERNEL"]) == 0
    assert runtime.hipModuleGetFunction(byref(kernel), module, b"saxpy") == 0
    arguments = c_int(256), c_float(1), filled(runtime, 3), filled(runtime, 0)
    parameters = (c_void_p * 4)(*map(ctypes.addressof, arguments))
    print("status", launch(kernel, 4, 1, 1, 64, 1, 1, 0, None, parameters, None))
    assert runtime.hipMemcpy(result, arguments[3], c_size_t(1024), 2) == 0
    print("sum", sum(result))


def use(runtime):
    add(runtime, runtime.hipModuleLaunchKernel)
    versioned = dlvsym(runtime._handle, b"hipModuleLaunchKernel", b"hip_4.2")
    add(runtime, ctypes.CFUNCTYPE(c_int, c_void_p, *[c_int] * 7, *[c_void_p] * 3)(versioned))
    print("in another version", dlvsym(runtime._handle, b"hipModuleLaunchKernel", b"hip_0.1"))
    print([name for name in ("hipLibraryLoadData", "hipMemMap", "hipGraphAddNode") if hasattr(runtime, name)])


runtimes = [ctypes.CDLL(sys.argv[1])]
runtimes[0].hipModuleLaunchKernel  # noqa: B018 - the first to be asked is the one that interpose follows
runtimes += [ctypes.CDLL(path, ctypes.RTLD_GLOBAL) for path in sys.argv[2:]]
for runtime in runtimes * len(runtimes):
    use(runtime)
