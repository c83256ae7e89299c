"""native/pytorch/interface.h as ctypes sees it. That header explains the fields."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_int64, c_uint8, c_uint16, c_uint32, c_uint64

LIBRARY = "libinterpose_pytorch.so"
MOST_DIMENSIONS = 8
#: For each of `Interface.problems`, what is lost.
PARTS = (
    "operators and tensors",
    "lists of tensors",
    "modules and forward lines",
    "streams of blocks, which --poison needs,",
)


class View(ctypes.Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("identity", "storage", "storage_size", "offset", "seen_at")),
        ("dtype", c_uint16),
        ("device_type", c_uint8),
        ("rank", c_uint8),
        ("argument", c_uint32),
        *((name, c_int64 * MOST_DIMENSIONS) for name in ("sizes", "strides")),
    )


class Block(ctypes.Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("serial", "address", "room", "size", "stream")),
        *((name, c_uint64) for name in ("changed_at", "freed_at", "made_by")),
        ("has_stream", c_bool),
        ("tensor", View),
    )


class Activity(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("operator_name", "overload", "module", "forward_line")),
        ("id", c_uint64),
        *((name, c_uint32) for name in ("input_count", "output_count")),
        ("views", c_uint64),
        ("view_count", c_uint32),
        ("backward", c_bool),
    )


class Interface(ctypes.Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("own_size", "block_size", "activity_size")),
        ("start", CFUNCTYPE(None, CFUNCTYPE(None, c_uint64, c_uint64, c_uint64))),
        ("describe_activity", CFUNCTYPE(c_bool, POINTER(Activity))),
        ("find_block", CFUNCTYPE(c_bool, c_uint64, POINTER(Block))),
        ("problems", c_char_p * len(PARTS)),
    )
