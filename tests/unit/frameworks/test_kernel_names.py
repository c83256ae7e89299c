"""Dtypes from the names that Tensile and CuPy give their kernels."""

import struct

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from interpose.frameworks import cupy, tensile
from interpose.model.tensors import Tensor


@pytest.mark.parametrize(
    ("name", "inputs", "outputs"),
    [
        ("Cijk_Ailk_Bjlk_SB_MT16x16x32_GSU4_WGM8", "float32", "float32"),
        ("Cijk_Ailk_Bljk_SBIIc_MT64x64x16", "float32", "float32"),
        ("Cijk_AlikC_Bjlk_ZB_MT32x32x8", "complex128", "complex128"),
        ("Cijk_Ailk_Bljk_BBS_BH_MT32x256x16_GSU1_WGM8", "bfloat16", "bfloat16"),
        ("Cijk_Ailk_Bljk_BBS_BH_MT32x256x16_GSU12_WGM8", "bfloat16", None),
        ("Cijk_Alik_Bljk_HHS_BH_Bias_UserArgs_MT16x16x32", "float16", None),
        ("Cijk_Ailk_Bjlk_HSS_BH_MT32x32x64", "float16", "float32"),
        ("Cijk_Alik_Bljk_I8II_BH_MT64x64x64", "int8", "int32"),
        ("Cijk_Alik_Bjlk_SB_GB_MT64x128x8", None, None),
        ("Cijk_Alik_Bljk_F8HS_BH_MT16x16x32", None, None),
        ("Cijk_S_GA", None, None),
    ],
)
def test_tensile(name, inputs, outputs):
    assert [tensile.matrix_dtypes(name).get(matrix) for matrix in "ABCD"] == [inputs, inputs, outputs, outputs]


def test_cupy_names():
    assert cupy.array_dtypes("cupy_true_divide__float16_float_float32") == ("float16", None, "float32")
    assert cupy.array_dtypes("cupy_sum") == cupy.array_dtypes("my_add__float32") == ()


@given(st.lists(st.integers(1, 4), max_size=3), st.integers(1, 3), st.booleans())
def test_cupy_arrays_give_their_extent(shape, step, transposed):
    view = numpy.zeros(shape, "float32")[(slice(None, None, step),) * len(shape) + (...,)]
    view = view.T if transposed else view
    raw = struct.pack(f"<{2 + 2 * view.ndim}q", 1 << 40, view.size, *view.shape, *view.strides)
    tensor = cupy.with_array(Tensor(1 << 20), "float32", raw)
    low, high = numpy.lib.array_utils.byte_bounds(view)
    assert (tensor.size, tensor.shape, tensor.dtype) == (high - low, view.shape, "float32")


def test_cupy_arrays_that_run_backwards_or_make_no_sense_keep_an_inexact_size():
    assert cupy.with_array(Tensor(64), "float32", struct.pack("<4q", 1, 5, 5, -4))[:3] == (64, "allocation", "float32")
    assert cupy.with_array(Tensor(64), "float32", struct.pack("<4q", 1, 5, 6, 4)) == Tensor(64)
