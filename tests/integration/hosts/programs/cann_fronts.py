"""Launches through libascendcl.so and libacl_rt.so, which each define the same functions."""

import ctypes
import os
from ctypes import byref, c_float, c_size_t, c_uint32, c_void_p

Values, SIZE = c_float * 256, c_size_t(1024)


def filled(acl, value):
    buffer = c_void_p()
    assert acl.aclrtMalloc(byref(buffer), SIZE, 0) == 0
    assert acl.aclrtMemcpy(buffer, SIZE, Values(*[value] * 256), SIZE, 1) == 0
    return buffer


def add(acl):
    binary, kernel, result = c_void_p(), c_void_p(), Values()
    assert acl.aclrtSetDevice(0) == 0
    assert acl.aclrtBinaryLoadFromFile(os.environb[b"KERNEL"], None, byref(binary)) == 0
    assert acl.aclrtBinaryGetFunctionByEntry(binary, c_size_t(0), byref(kernel)) == 0
    x, y = filled(acl, 3), filled(acl, 0)
    words, tiling = (c_void_p * 6)(x, 0, y, 0, 0, 256), (c_uint32 * 2)(32, 40)
    print("status", acl.aclrtLaunchKernelWithHostArgs(kernel, 1, None, None, words, c_size_t(48), tiling, c_size_t(1)))
    assert acl.aclrtSynchronizeStream(None) == 0
    assert acl.aclrtMemcpy(result, SIZE, y, SIZE, 2) == 0
    print("sum", sum(result))


if __name__ == "__main__":
    for front in [ctypes.CDLL("libascendcl.so"), ctypes.CDLL("libacl_rt.so")]:
        add(front)
