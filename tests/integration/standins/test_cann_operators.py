"""The mock operators lay out their launches as Huawei's do, byte for byte. No shim is loaded."""

import struct

import pytest

from tests.bed import aclnn, cann, product

RING = 0xA5A5A5A5 << 32
TWO = struct.pack("f", 2)


def launch(log, *arguments, **options):
    result = product.call(*aclnn.program(*arguments), env=aclnn.environment(log, **options))
    assert (result.returncode, result.stdout) == (0, aclnn.RESULTS[arguments[0]]), result.stderr
    return cann.tasks(log)[-1]


@pytest.mark.parametrize("layout", cann.LAYOUTS)
@pytest.mark.parametrize(
    ("case", "has_overflow", "tiling_at", "scalar_at", "size"),
    [
        ("executor", False, 48, None, 48 + 96),
        ("executor scalar", False, 48, 48 + 96, 48 + 96 + 32),
        ("cached scalar", False, 48 + 32, 48, 48 + 32 + 96),
        ("saturating", True, 48, None, 48 + 96),
        ("nnopbase", True, 56, None, 56 + 88 + 24),
        ("nnopbase scalar", True, 56, 56 + 88 + 8, 56 + 88 + 8 + 8 + 24),
    ],
)
def test_the_six_layouts(tmp_path, layout, case, has_overflow, tiling_at, scalar_at, size):
    task = launch(tmp_path / "log", *aclnn.CASES[case], layout=layout, ring=True)
    block, (_, y, _, workspace, tiling, overflow, *_) = bytes.fromhex(task["args"]), cann.words(task)
    assert (len(block), workspace, tiling - task["address"], bool(overflow)) == (size, 0, tiling_at, has_overflow)
    earlier_ring_words = 10 if case == "cached scalar" else 0
    assert struct.unpack_from("Q", block, tiling_at + aclnn.TILING_SIZE - 8) == (RING + earlier_ring_words,)
    if scalar_at:
        assert (y - task["address"], block[scalar_at : scalar_at + 4]) == (scalar_at, TWO)
    if case == "nnopbase scalar":
        assert struct.unpack_from("II", block, scalar_at - 8) == (8, scalar_at)


@pytest.mark.parametrize(("operator", "index_at"), [("sub", 48 + 28), ("div", 56 + 28)])
@pytest.mark.parametrize("ring", [False, True])
def test_short_tiling_is_followed_at_once_by_the_ring_index(tmp_path, operator, index_at, ring):
    block = bytes.fromhex(launch(tmp_path / "log", operator, "scalar", ring=ring)["args"])
    assert block.find(struct.pack("Q", RING)) == (index_at if ring else -1)


def test_an_instrumented_kernel_writes_through_the_word_after_its_tiling_slot():
    """Nothing has inserted a pointer there, so it finds the overflow word."""
    environment = aclnn.environment() | {"ASCEND_OPP_PATH": str(aclnn.kernels(instrumented=True))}
    assert "failed with 507035" in product.call(*aclnn.program("add"), env=environment).stderr
    assert product.call(*aclnn.program("mul"), env=environment).stderr == "the overflow buffer was written\n"
