"""CANN's structs and constants, as they stand from 8.5 on."""

import ctypes
from collections.abc import Mapping

LOAD_OPTION_MAGIC = 2
LAUNCH_OPTIONS = {"schedule_mode": 1, "ub_size": 2, "engine": 3, "block_offset": 4}
#: A runtime that has this function has the structs below. An older one may not.
MARK_OF_CURRENT_STRUCTS = "rtsFuncGetByName"


class DevBinary(ctypes.Structure):
    _fields_ = (
        ("magic", ctypes.c_uint32),
        ("version", ctypes.c_uint32),
        ("data", ctypes.c_char_p),
        ("length", ctypes.c_uint64),
    )


class ArgsEx(ctypes.Structure):
    _fields_ = (
        ("args", ctypes.c_uint64),
        ("host_inputs", ctypes.c_uint64),
        ("size", ctypes.c_uint32),
        ("tiling_address_offset", ctypes.c_uint32),
        ("tiling_data_offset", ctypes.c_uint32),
        ("host_input_count", ctypes.c_uint16),
        ("has_tiling", ctypes.c_uint8),
        ("on_device", ctypes.c_uint8),
        ("reserved", ctypes.c_uint8 * 4),
    )


class TaskConfig(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint8) for name in ("qos", "part", "schedule_mode", "crosses_dies")),
        ("block_offset", ctypes.c_uint32),
        ("switches", ctypes.c_uint8 * 4),
        ("ub_size", ctypes.c_uint32),
    )


class _Option(ctypes.Structure):
    _fields_ = (("id", ctypes.c_uint32), ("value", ctypes.c_uint32 * 4))


class _Options(ctypes.Structure):
    _fields_ = (("options", ctypes.POINTER(_Option)), ("count", ctypes.c_size_t))


def option_list(values: Mapping[int, int]) -> ctypes.Structure:
    """The options of a load and the attributes of a launch have this one form."""
    options = [_Option(number, (value,)) for number, value in values.items()]
    return _Options((_Option * len(options))(*options), len(options))
