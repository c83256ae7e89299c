"""pto_stubs.py LIBRARY: calls two of pto-kernels' host stubs, and prints the addresses that it gave them.

vabs_fp32 is a vector kernel and scan_ul1_fp32 a cube kernel, although their symbols have a mix suffix.
"""

import ctypes
import sys

acl, pto = ctypes.CDLL("libascendcl.so"), ctypes.CDLL(sys.argv[1])


def make(function, *arguments):
    result = ctypes.c_void_p()
    assert function(ctypes.byref(result), *arguments) == 0
    return result


assert acl.aclrtSetDevice(0) == 0
stream = make(acl.aclrtCreateStream)
buffers = [make(acl.aclrtMalloc, 4096, 0) for _ in range(5)]
pto.pto_launch_vabs_fp32(8, stream, *buffers[:2], 1024)
pto.pto_launch_scan_ul1_fp32(1, stream, *buffers, 32)
assert acl.aclrtSynchronizeStream(stream) == 0
print(*(buffer.value for buffer in buffers))
