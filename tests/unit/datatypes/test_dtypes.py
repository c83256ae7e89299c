import math
import subprocess
import sys

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from interpose.datatypes import dtypes
from interpose.errors import InputError

EVERY_TYPE = sorted({*dtypes.C_NAMES.values(), "complex64", "complex128"})


@pytest.mark.parametrize(
    ("dtype", "spellings"),
    [
        ("float16", ["half", "FP16", "f16", "torch.half", " np.float16", "__half", "DT_FLOAT16", "c10::Half"]),
        ("bfloat16", ["bf16", "torch.bfloat16", "bfloat16_t"]),
        ("float32", ["float", "torch.float", "fp32"]),
        ("uint64", ["size_t", "long unsigned int", "u64"]),
        ("float8_e4m3fnuz", ["torch.float8_e4m3fnuz", "e4m3fnuz"]),
    ],
)
def test_spellings(dtype, spellings):
    assert {dtypes.canonical(spelling) for spelling in spellings} == {dtype}


@pytest.mark.parametrize(("name", "message"), [("flaot16", "did you mean 'float16'"), ("fp8", "float8_e5m2")])
def test_unknown_types(name, message):
    with pytest.raises(InputError, match=message):
        dtypes.canonical(name)


@pytest.mark.parametrize(
    ("dtype", "c_types"),
    [
        ("float32", ["float const*", "const float *__restrict__", "HIP_vector_type<float, 4u>*", "float4 *"]),
        ("float32", ["float __vector(4)*", "c10::complex<float>*", "float AS1*"]),
        ("float16", ["__half*", "_Float16", "c10::Half const*", "__gm__ half*", "__half2*"]),
        ("bfloat16", ["hip_bfloat16*", "__hip_bfloat16*", "c10::BFloat16*", "bfloat16_t", "__hip_bfloat162*"]),
        ("uint32", ["unsigned", "unsigned int*", "std::uint32_t", "HIP_vector_type<unsigned int, 2u>*"]),
        ("int8", ["char", "signed char*"]),
        ("uint8", ["unsigned char*"]),
        (None, ["void*", "char const*", "GM_ADDR", "__gm__ uint8_t*", "unsigned char AS1*", "float**", "long double"]),
        (None, ["Params", "std::array<float, 4ul>", "float (*)(int)", ""]),
    ],
)
def test_c_types(dtype, c_types):
    assert {c_type: dtypes.of_c_type(c_type) for c_type in c_types} == dict.fromkeys(c_types, dtype)


@given(st.sampled_from(EVERY_TYPE), st.binary(min_size=16, max_size=16))
def test_scalars_agree_with_numpy(dtype, raw):
    assert dtypes.item_size(dtype) == dtypes.numpy_dtype(dtype).itemsize
    expected = numpy.frombuffer(raw, dtypes.numpy_dtype(dtype))[0].item()
    value = dtypes.decode_scalar(raw, dtype)
    assert repr(value) == repr(expected)
    assert dtypes.is_float(dtype) == isinstance(value, float)
    if value == value and dtype != "bool":
        assert dtypes.encode_scalar(value, dtype) == raw[: dtypes.item_size(dtype)]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(256, "uint8"), (-1, "uint32"), (1.5, "int32"), (2, "bool"), (1e6, "half"), (1e6, "e4m3"), (math.inf, "e4m3")],
)
def test_values_that_do_not_fit(value, dtype):
    with pytest.raises(InputError, match="does not fit"):
        dtypes.encode_scalar(value, dtype)


def test_standard_scalars_need_no_numpy():
    code = "from interpose.datatypes.dtypes import *; import sys; decode_scalar(encode_scalar(1, 'half'), 'bf16')"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'numpy' not in sys.modules"], check=True)
