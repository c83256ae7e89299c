import math

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from interpose.checks.non_finite import INF, NAN, UNWRITTEN, Changes, Tally, is_finite
from interpose.checks.unwritten import poison_at
from interpose.datatypes import dtypes

ADDRESS = 0x7F00_0000_1200
WIDE = ("float16", "bfloat16", "float32", "float64")
VALUES = st.sampled_from([0.0, 1.0, -2.0, math.nan, math.inf])


def changes(dtype, before, after, step):
    result = Changes(ADDRESS, dtype)
    for method, data in ((result.before, before), (result.after, after)):
        for offset in range(0, len(data), step):
            method(offset, data[offset : offset + step])
    return result


def tally(flags):
    places = [place for place, flag in enumerate(flags) if flag]
    return Tally(len(places), places[0], places[-1]) if places else None


@given(st.sampled_from([*WIDE, "float8_e5m2"]), st.lists(st.tuples(VALUES, VALUES), min_size=1), st.integers(1, 4))
def test_only_changed_elements_count_however_the_buffer_is_cut(dtype, pairs, words):
    before, after = (numpy.array(side).astype(dtypes.numpy_dtype(dtype)).tobytes() for side in zip(*pairs, strict=True))
    result = changes(dtype, before, after, 8 * words)
    for kind, is_kind in ((NAN, math.isnan), (INF, math.isinf)):
        assert result.made.get(kind) == tally(is_kind(new) and not is_kind(old) for old, new in pairs)
        assert result.held.get(kind) == tally(is_kind(new) and is_kind(old) for old, new in pairs)
        assert result.replaced.get(kind) == tally(is_kind(old) and not is_kind(new) for old, new in pairs)


@pytest.mark.parametrize("dtype", WIDE)
def test_poison_is_nan_and_counts_as_unwritten_only_where_it_was_put(dtype):
    size = 1 << 14
    poison, count = poison_at(ADDRESS, size), size // dtypes.item_size(dtype)
    assert poison == poison_at(ADDRESS, 24) + poison_at(ADDRESS + 24, size - 24)
    untouched = changes(dtype, poison, poison, 4096)
    assert (untouched.made, untouched.held) == ({}, {UNWRITTEN: Tally(count, 0, count - 1)})
    assert not untouched.written
    assert changes(dtype, poison, bytes(8) + poison[8:], 4096).written
    copied = changes(dtype, poison, poison_at(ADDRESS + 512, size), 4096)
    assert copied.made[NAN].count > 0.9 * count


def test_a_complex_number_is_one_element():
    after = numpy.array([1, 2, complex(0, math.nan)], "complex64").tobytes()
    assert changes("complex64", bytes(24), after, 8).made == {NAN: Tally(1, 2, 2)}


@given(st.sampled_from([*WIDE, "float8_e4m3fn"]), st.binary(min_size=8, max_size=24), st.sampled_from([0x7F, 0xFF, 0]))
def test_the_quick_scan_agrees_with_numpy(dtype, data, top):
    data = data[:7] + bytes([top]) + data[8 : len(data) // 8 * 8]
    with numpy.errstate(all="ignore"):
        assert is_finite(data, dtype) == numpy.isfinite(numpy.frombuffer(data, dtypes.numpy_dtype(dtype))).all()


@pytest.mark.parametrize(
    ("bits", "is_odd"), [(0x7E00, False), (0xFE00, False), (0x7FFF, False), (0xFFFF, True), (0x7C31, True)]
)
def test_other_bytes_that_read_as_nan_are_told_from_computed_ones(bits, is_odd):
    result = Changes(ADDRESS, "float16")
    result.after(0, bytes(6) + bits.to_bytes(2, "little"))
    assert (result.made, result.has_odd_nans) == ({NAN: Tally(1, 3, 3)}, is_odd)


def test_the_gaps_of_a_view_do_not_count():
    result = Changes(ADDRESS, "float32", lambda positions: numpy.where(positions % 2, -1, positions // 2))
    result.after(0, numpy.array([0, math.nan, 0, 0, math.inf], "float32").tobytes())
    assert result.made == {INF: Tally(1, 2, 2)}
