"""CANN's structs and constants, as they stand from 8.5 on."""

import ctypes

LOAD_OPTION_MAGIC = 2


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


class LoadOption(ctypes.Structure):
    _fields_ = (("id", ctypes.c_uint32), ("value", ctypes.c_uint32 * 4))


class LoadOptions(ctypes.Structure):
    _fields_ = (("options", ctypes.POINTER(LoadOption)), ("count", ctypes.c_size_t))
