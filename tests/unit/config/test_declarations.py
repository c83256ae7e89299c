from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from interpose.config import KernelEntry
from interpose.config.declarations import Declarations
from interpose.model.slots import Slot, fit
from interpose.runtimes.runtime import runtime_named

HIP = runtime_named("hip").conventions("hipLaunchKernel")
CANN, CANN_HANDLE = map(runtime_named("cann").conventions, ("rtKernelLaunch", "aclrtLaunchKernelWithConfig"))
TYPES = {"char": 1, "short": 2, "int": 4, "double": 8, "float *": 8}


def declarations(folder, *tables):
    return Declarations([KernelEntry.from_table({"match": "k", **table}, folder) for table in tables], ["k"])


def test_a_signature_lays_out_a_stub_between_its_hidden_slots(tmp_path):
    (tmp_path / "t.h").write_text("struct T { int a, b, c; };")
    known = declarations(tmp_path, {"signature": "half *x, char flag, T t", "tiling": {"header": "t.h", "struct": "T"}})
    slots = [Slot(0, 8, "ffts", hidden=True), *fit((), 32)[1:], Slot(32, 8, "overflow", hidden=True)]
    refined = known.apply(slots, 40, CANN)
    assert [(slot.offset, slot.size, slot.kind, slot.name) for slot in refined] == [
        (0, 8, "ffts", None),
        (8, 8, "pointer", "x"),
        (16, 1, "value", "flag"),
        (20, 12, "tiling", "t"),
        (32, 8, "overflow", None),
    ]
    assert known.problems == []


def test_a_signature_that_contradicts_hip_metadata_is_set_aside(tmp_path):
    known = declarations(tmp_path, {"signature": "float *x, long n"})
    slots = (Slot(0, 8, "pointer", True), Slot(8, 4, "value", False))
    assert known.apply(slots, 12, HIP) == slots
    assert known.problems == ["the signature gives parameters of [8, 8] bytes, but the code object says [8, 4]"]


def test_the_earlier_table_wins_field_by_field(tmp_path):
    first = {"args": {"0": {"dtype": "bf16"}}, "symbols": {"n": 1}}
    second = {"args": {"x": {"dtype": "int8", "size": "n"}}, "symbols": {"n": 2, "m": 3}}
    known = declarations(tmp_path, first, second)
    argument = known.argument(0, "x")
    assert (argument.dtype, str(argument.size), known.symbols) == ("bfloat16", "n", {"n": 1, "m": 3})


def test_a_dtype_for_every_kernel_leaves_typed_scalars_alone(tmp_path):
    count = Slot(0, 4, "value", False, dtype="int32")
    assert declarations(tmp_path, {"args": {"0": {"dtype": "float32"}}}).apply([count], 4, HIP) == (count,)


@pytest.mark.parametrize("conventions", [HIP, CANN, CANN_HANDLE])
@given(types=st.lists(st.sampled_from(sorted(TYPES)), min_size=1, max_size=8))
def test_refining_stored_slots_again_changes_nothing(tmp_path_factory, conventions, types):
    known = declarations(
        tmp_path_factory.getbasetemp(), {"signature": ", ".join(f"{t} p{n}" for n, t in enumerate(types))}
    )
    once = known.apply(fit((), 8 * len(types)), 8 * len(types), conventions)
    assert [slot.size for slot in once if not slot.hidden] == [TYPES[name] for name in types]
    assert all(left.end <= right.offset for left, right in pairwise(once))
    assert known.apply(once, 8 * len(types), conventions) == once
