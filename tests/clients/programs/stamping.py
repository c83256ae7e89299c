"""The kernels of stamp.hip, from the library that STAMP_LIBRARY names."""

import ctypes
import os

_library = ctypes.CDLL(os.environ["STAMP_LIBRARY"])
stamp, stamp_range, allocate = _library.launch_stamp, _library.launch_stamp_range, _library.allocate
stamp.argtypes = ctypes.c_void_p, ctypes.c_int, ctypes.c_float
stamp_range.argtypes = ctypes.c_void_p, ctypes.c_void_p
allocate.restype = ctypes.c_void_p
begin_capture, end_capture, run_graph = _library.begin_capture, _library.end_capture, _library.run_graph
begin_capture.argtypes = end_capture.argtypes = [ctypes.c_void_p]
end_capture.restype = ctypes.c_void_p
run_graph.argtypes = ctypes.c_void_p, ctypes.c_void_p
