"""Element types: their many spellings, their sizes, and single values as bytes."""

import re
import struct
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from interpose.errors import InputError
from interpose.suggestions import suggestion

if TYPE_CHECKING:
    import numpy


class _Kind(NamedTuple):
    size: int
    code: str | None  # for the struct module; None where only ml_dtypes knows the type
    short_names: str  # as people type them; never taken for a C type, since a program may define them otherwise
    c_names: str  # without namespaces


_KINDS = {
    "bool": _Kind(1, "?", "i1", "bool, _Bool"),
    "int8": _Kind(1, "b", "i8 s8", "int8_t, signed char, char"),
    "int16": _Kind(2, "h", "i16 s16", "int16_t, short"),
    "int32": _Kind(4, "i", "i32 s32", "int32_t, int"),
    "int64": _Kind(8, "q", "i64 s64", "int64_t, long, long long, ssize_t, ptrdiff_t, intptr_t"),
    "uint8": _Kind(1, "B", "u8 byte", "uint8_t, unsigned char, uchar"),
    "uint16": _Kind(2, "H", "u16", "uint16_t, unsigned short, ushort"),
    "uint32": _Kind(4, "I", "u32", "uint32_t, unsigned int, uint"),
    "uint64": _Kind(8, "Q", "u64", "uint64_t, unsigned long, unsigned long long, ulong, size_t, uintptr_t"),
    "float16": _Kind(2, "e", "f16 fp16", "half, __half, _Float16, __fp16, Half, half_t, float16_t, rocblas_half"),
    "bfloat16": _Kind(
        2, None, "bf16", "bfloat16_t, __bf16, hip_bfloat16, __hip_bfloat16, BFloat16, rocblas_bfloat16, bfloat16"
    ),
    "float32": _Kind(4, "f", "f32 fp32", "float, _Float32, float32_t"),
    "float64": _Kind(8, "d", "f64 fp64", "double, _Float64, float64_t"),
    "complex64": _Kind(8, "2f", "c64 cfloat", ""),
    "complex128": _Kind(16, "2d", "c128 cdouble", ""),
    "float8_e4m3fn": _Kind(
        1, None, "e4m3 e4m3fn fp8_e4m3 fp8_e4m3fn f8_e4m3 fp8e4nv", "__hip_fp8_e4m3, Float8_e4m3fn, fp8_e4m3fn_t"
    ),
    "float8_e4m3fnuz": _Kind(1, None, "e4m3fnuz fp8_e4m3fnuz fp8e4b8", "__hip_fp8_e4m3_fnuz, Float8_e4m3fnuz"),
    "float8_e5m2": _Kind(1, None, "e5m2 fp8_e5m2 f8_e5m2 fp8e5", "__hip_fp8_e5m2, Float8_e5m2, fp8_e5m2_t"),
    "float8_e5m2fnuz": _Kind(1, None, "e5m2fnuz fp8_e5m2fnuz fp8e5b16", "__hip_fp8_e5m2_fnuz, Float8_e5m2fnuz"),
    "float8_e8m0fnu": _Kind(1, None, "e8m0 fp8_e8m0", "Float8_e8m0fnu, fp8_e8m0_t"),
}
#: Programs keep addresses in wide integers and in raw bytes.
ADDRESS_HOLDERS = ("uint64", "int64", "uint8", "int8")
C_NAMES = {c_name: name for name, kind in _KINDS.items() for c_name in kind.c_names.split(", ") if c_name}
_SPELLINGS = {
    **{c_name.lower(): name for c_name, name in C_NAMES.items()},
    **{short: name for name, kind in _KINDS.items() for short in (name, *kind.short_names.split())},
}
_LIBRARY_PREFIX = re.compile(r"^(torch\.|numpy\.|np\.|ml_dtypes\.|tl\.|dt_|acl_|\w+::)")
_DEVICE_MEMORY = r"\b(?:__gm__|AS\d+)\b"
_QUALIFIERS = re.compile(rf"\b(?:const|volatile|struct|class|restrict|__restrict|__restrict__)\b|{_DEVICE_MEMORY}")
_VECTORS = (
    re.compile(r"(?:HIP_vector_type|complex|rocblas_complex_num) ?< ?([\w ]+?) ?(?:,[\w ]+)?>"),
    re.compile(r"([\w ]+) (?:__vector\(\d+\)|vector\[\d+\]|_Complex)"),
    re.compile(r"(u?(?:char|short|int|long)|float|double|half|__half|__hip_bfloat16)[1-4]"),
)
_INTEGER_WORDS = {"signed", "unsigned", "char", "short", "int", "long"}


def canonical(name: str) -> str:
    """The name that numpy or ml_dtypes gives a type."""
    if name in _KINDS:
        return name
    spelling = _in_usual_order(_LIBRARY_PREFIX.sub("", name.strip().lower()))
    if spelling in _SPELLINGS:
        return _SPELLINGS[spelling]
    if spelling in ("fp8", "f8", "float8", "float8_e4m3"):
        kinds = ", ".join(kind for kind in _KINDS if kind.startswith("float8"))
        raise InputError(f"{name!r} can mean several types; choose one of {kinds}")
    raise InputError(f"unknown element type {name!r}{suggestion(spelling, [*_KINDS, 'half', 'bf16', 'fp16', 'fp32'])}")


def item_size(name: str) -> int:
    return _KINDS[canonical(name)].size


def is_float(name: str) -> bool:
    """Whether this is a real floating-point type."""
    return "float" in canonical(name)


@cache
def numpy_dtype(name: str) -> "numpy.dtype[Any]":
    import numpy

    name = canonical(name)
    if _KINDS[name].code:
        return numpy.dtype(name)
    import ml_dtypes

    extended: numpy.dtype[Any] = numpy.dtype(getattr(ml_dtypes, name))
    return extended


def array_type(dtype: Any) -> "numpy.dtype[Any]":
    """The type that a user means by one of our names, or by anything numpy takes."""
    import numpy

    is_name = isinstance(dtype, str) and not re.fullmatch(r"[<=>|].*|[fiu][24]|.*,.*", dtype)
    return numpy_dtype(dtype) if is_name else numpy.dtype(dtype)


def of_c_type(c_type: str) -> str | None:
    """The element type of a scalar or of what a pointer leads to; for vectors and complex numbers, of one component.

    None where the type does not say: structs, pointers to pointers, void*, char* and Ascend C's GM_ADDR.
    """
    element = re.sub(r"\w*::", "", " ".join(_QUALIFIERS.sub(" ", c_type).split()))
    is_pointer = element.endswith(("*", "&"))
    if is_pointer:
        element = element[:-1].rstrip()
    vector = next(filter(None, (pattern.fullmatch(element) for pattern in _VECTORS)), None)
    if vector:
        return C_NAMES.get(_in_usual_order(vector[1]))
    element = _in_usual_order(element)
    dtype = C_NAMES.get(element)
    holds_anything = element == "char" or (dtype == "uint8" and re.search(_DEVICE_MEMORY, c_type))
    return None if is_pointer and holds_anything else dtype


def _in_usual_order(c_type: str) -> str:
    """Turn `long unsigned int` into `unsigned long`."""
    words = c_type.split()
    if not words or not _INTEGER_WORDS.issuperset(words):
        return c_type
    size = " ".join(word for word in words if word in ("char", "short", "long")) or "int"
    if "unsigned" in words:
        return f"unsigned {size}"
    return "signed char" if size == "char" and "signed" in words else size


def decode_scalar(raw: bytes, dtype: str) -> Any:
    """The Python number that the first bytes of raw hold."""
    size, code, *_ = _KINDS[canonical(dtype)]
    if len(raw) < size:
        raise InputError(f"{dtype} takes {size} bytes, and the value has only {len(raw)}")
    if code:
        parts = struct.unpack_from(f"<{code}", raw)
        return complex(*parts) if len(parts) == 2 else parts[0]
    if canonical(dtype) == "bfloat16":
        return struct.unpack("<f", bytes(2) + raw[:2])[0]
    import numpy

    return float(numpy.frombuffer(raw, numpy_dtype(dtype), count=1)[0])


def encode_scalar(value: complex, dtype: str) -> bytes:
    """A number's bytes. Floats are rounded; a value outside the type's range is refused."""
    code = _KINDS[canonical(dtype)].code
    try:
        if code is None:
            return _encode_extended(value, dtype)
        if code == "?" and value not in (0, 1):
            raise OverflowError
        if isinstance(value, float) and value.is_integer() and code[-1] not in "efd":
            value = int(value)
        return struct.pack(f"<{code}", *((value.real, value.imag) if code.startswith("2") else (value,)))
    except (struct.error, OverflowError, TypeError, AttributeError):
        raise InputError(f"{value!r} does not fit in {canonical(dtype)}") from None


def _encode_extended(value: Any, dtype: str) -> bytes:
    import math

    import numpy

    was_finite = math.isfinite(value)
    with numpy.errstate(all="ignore"):
        rounded = numpy.array(float(value)).astype(numpy_dtype(dtype))
    if was_finite != math.isfinite(float(rounded)) or math.isnan(value) != math.isnan(float(rounded)):
        raise OverflowError
    return rounded.tobytes()
