import ctypes
import re

import cffi
import pytest

from interpose.frameworks import pytorch_abi as abi
from interpose.frameworks.pytorch_tensors import LaunchTensors, Operator
from interpose.model.slots import Slot
from interpose.model.tensors import PointerArgument, Tensor
from tests.bed.cache import REPOSITORY

START, POOL = 1 << 30, Tensor(1 << 21)
FLOAT, HALF, QUANTIZED = 6, 5, 12


def view(shape, strides, dtype=FLOAT, **fields):
    return abi.View(
        **{"storage": START, "seen_at": 5, **fields}, dtype=dtype, rank=len(shape), sizes=shape, strides=strides
    )


def block(**fields):
    return abi.Block(address=START, room=512, size=240, **{"changed_at": 5, "tensor": view((6, 10), (10, 1)), **fields})


def behind(views=(), around=None, offset=0, known=POOL, name="aten::add"):
    operator = Operator(7, name, "Tensor", 3, 1, b"".join(map(bytes, views)))
    source = LaunchTensors(operator, {START + offset: around} if around else {})
    return source(None, PointerArgument(Slot(0, 8, "pointer"), 0, START + offset, 1 << 21), known)


def test_the_mirror_is_laid_out_as_the_header():
    ffi = cffi.FFI()
    ffi.cdef(re.sub("#.*", "", (REPOSITORY / "native/pytorch/interface.h").read_text()))
    structs = {"view": abi.View, "block": abi.Block, "activity": abi.Activity, "pytorch_interface": abi.Interface}
    for name, mirror in structs.items():
        wanted = [(field, place.offset, ffi.sizeof(place.type)) for field, place in ffi.typeof(f"struct {name}").fields]
        assert [
            (field, getattr(mirror, field).offset, ctypes.sizeof(kind)) for field, kind in mirror._fields_
        ] == wanted


def test_views_that_start_at_one_address_give_only_what_holds_for_all():
    whole, row = view((6, 10), (10, 1)), view((10,), (1,), argument=1)
    assert behind([row, whole]) == Tensor(240, "tensor", "float32", "tensor", role="input")
    assert behind([whole, view((6, 10), (10, 1), HALF)]) == Tensor(240, "tensor", role="input")
    assert behind([whole, whole]).shape == (6, 10)


def test_an_argument_whose_block_has_changed_hands_is_not_believed():
    argument = view((2,), (1,), HALF)
    assert behind([argument], block()).dtype == "float16"
    assert behind([argument], block(changed_at=6, made_by=7)) == POOL.with_view("float32", (6, 10), None, "output")


def test_what_a_block_tells():
    assert behind(around=block()) == POOL.with_view("float32", (6, 10), None)
    assert behind(around=block(), offset=40) == Tensor(200, "block", "float32", "tensor")
    assert behind(around=block(freed_at=1)) == Tensor(240, "block")
    assert behind(around=block(tensor=view((240,), (1,), QUANTIZED))) == Tensor(240, "block")
    as_integers = POOL.with_dtype("int16", "mangled name")
    assert behind(around=block(), known=as_integers) == as_integers.with_size(240, "block")


def test_a_device_with_its_own_formats_needs_a_block():
    assert behind([view((6, 10), (10, 1), device_type=20)]) == POOL
    assert behind([view((6, 10), (10, 1), device_type=1)]).size == 240


@pytest.mark.parametrize(
    ("name", "overload", "roles"),
    [
        ("aten::mm", "", ["input", "input"]),
        ("aten::mm", "out", ["input", "input", "output"]),
        ("aten::mm", None, ["input", "input", None]),
        ("aten::threshold_backward", "grad_input", ["input", "input", None]),
        ("aten::mul_", "Tensor", [None, "input"]),
        ("aten::copy_", "", ["output", "input"]),
        ("aten::_fused_adam_", "", [None, None]),
        ("aten::native_batch_norm", "", [None, None]),
        ("vllm::rms_norm", "", [None, None]),
    ],
)
def test_roles(name, overload, roles):
    operator = Operator(1, name, overload, len(roles), 1)
    assert [operator.role(argument) for argument in range(len(roles))] == roles
