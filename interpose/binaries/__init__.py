"""Reads device code with no device and no runtime: bytes -> images -> kernels -> parameters."""

from interpose.binaries.code import Binary, Image, KernelCode, Parameter, Variable
from interpose.binaries.files import inspect
from interpose.binaries.hosts import ascend_socs
from interpose.binaries.kpack import parse_kpack
from interpose.binaries.loading import image_size, parse, parse_pointer
from interpose.binaries.names import demangle
from interpose.binaries.operators import find_description
from interpose.binaries.span import FormatError

__all__ = [
    "Binary",
    "FormatError",
    "Image",
    "KernelCode",
    "Parameter",
    "Variable",
    "ascend_socs",
    "demangle",
    "find_description",
    "image_size",
    "inspect",
    "parse",
    "parse_kpack",
    "parse_pointer",
]
