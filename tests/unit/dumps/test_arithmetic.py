"""Relocation, comparison and the choice of pointers, as pure functions."""

import struct

import numpy
from hypothesis import given
from hypothesis import strategies as st

from interpose.compare.buffers import Tolerance, compare_buffers
from interpose.compare.relocation import Move, Relocation
from interpose.dumps.likely_pointers import likely_pointers
from interpose.dumps.views import View
from interpose.model.memory import Allocation

FLOATS = st.floats(width=32) | st.sampled_from([0.0, -0.0, 1.0, 1.5])


@given(st.lists(st.integers(0, 99), max_size=5), st.integers(0, 700))
def test_an_address_keeps_its_offset_or_stays_as_it_is(sizes, address):
    moves = [Move(100 * (n + 1), size, (1 << 63) - 1000 * n) for n, size in enumerate(sizes)]
    moved = Relocation(moves)
    owner = next((move for move in moves if move.start <= address <= move.start + move.size), None)
    assert moved(address) == (address - owner.start + owner.new_start if owner else address)
    assert moved.reversed()(moved(address)) == address
    if moves:
        assert moved.words(numpy.array([address], numpy.uint64)).tolist() == [moved(address)]


@given(st.lists(st.tuples(FLOATS, FLOATS), min_size=1, max_size=12), st.integers(1, 5), st.sampled_from([0, 0.5]))
def test_a_comparison_in_chunks_agrees_with_numpy(pairs, chunk, tolerance):
    expected, found = numpy.array(pairs, "float32").T
    chunks = [
        (expected[at : at + chunk].tobytes(), found[at : at + chunk].tobytes()) for at in range(0, len(pairs), chunk)
    ]
    result = compare_buffers(View("x", 0, expected.nbytes, "shape", "float32"), chunks, Tolerance(tolerance, tolerance))
    with numpy.errstate(all="ignore"):
        close = numpy.isclose(found.astype(float), expected.astype(float), tolerance, tolerance, equal_nan=True)
    wrong = numpy.flatnonzero(~close if tolerance else expected.view("u4") != found.view("u4")).tolist()
    assert (result["differing"], result.get("first", [])) == (len(wrong), wrong[:1])


def test_large_integers_differ_exactly():
    pair = struct.pack("2q", 2**62, -(2**63)), struct.pack("2q", 2**62 + 1, -(2**63))
    assert compare_buffers(View("x", 0, 16, "shape", "int64"), [pair])["largest"]["error"] == 1


def test_sparse_half_floats_under_a_large_pool_hold_no_pointers_and_a_table_after_them_does():
    pool = Allocation(1, 0x12C0_0000_0000, 32 << 30, "device", 0)
    activations = numpy.maximum(numpy.random.default_rng(0).normal(0, 0.01, 1 << 21), 0).astype("float16")
    table = numpy.zeros(512, "u8")
    table[100:103] = pool.address + 512
    words = numpy.concatenate([activations.view("u8"), table])
    inside = numpy.flatnonzero((words >= pool.address) & (words < pool.end))
    found = [(8 * int(index), int(words[index]), pool) for index in inside]
    assert len(found) > 20
    assert likely_pointers(words.tobytes(), found, []) == found[-3:]
    assert likely_pointers(words.tobytes(), found, [found[0][0]]) == [found[0], *found[-3:]]
