"""A launch's attributes, as hipDrvLaunchKernelEx takes them."""

import ctypes
from collections.abc import Mapping

from interpose.model.record import Dimensions, Geometry

_COOPERATIVE, _CLUSTER_DIMENSION = 2, 4


class _Attribute(ctypes.Structure):
    _fields_ = (("id", ctypes.c_uint32), ("padding", ctypes.c_uint32), ("value", ctypes.c_uint32 * 16))


class _LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint32 * 3),
        ("block", ctypes.c_uint32 * 3),
        ("shared_memory", ctypes.c_uint32),
        ("stream", ctypes.c_uint64),
        ("attributes", ctypes.POINTER(_Attribute)),
        ("attribute_count", ctypes.c_uint32),
    )


def cluster(attributes: Mapping[str, int]) -> Dimensions | None:
    x, y, z = (attributes.get(f"cluster_{axis}", 1) for axis in "xyz")
    return None if x == y == z == 1 else (x, y, z)


def launch_config(geometry: Geometry, stream: int, attributes: Mapping[str, int]) -> ctypes.Structure:
    listed = (_Attribute * 2)(
        _Attribute(_CLUSTER_DIMENSION, 0, cluster(attributes) or (1, 1, 1)),
        _Attribute(_COOPERATIVE, 0, (attributes.get("cooperative", 0),)),
    )
    return _LaunchConfig(geometry.grid, geometry.block, geometry.shared_memory, stream, listed, len(listed))
