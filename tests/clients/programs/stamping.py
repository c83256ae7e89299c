"""The kernels of stamp.hip, from the library that STAMP_LIBRARY names."""

import ctypes
import os

_library = ctypes.CDLL(os.environ["STAMP_LIBRARY"])
stamp, stamp_range, allocate = _library.launch_stamp, _library.launch_stamp_range, _library.allocate
stamp.argtypes = ctypes.c_void_p, ctypes.c_int, ctypes.c_float
stamp_range.argtypes = ctypes.c_void_p, ctypes.c_void_p
allocate.restype = ctypes.c_void_p
