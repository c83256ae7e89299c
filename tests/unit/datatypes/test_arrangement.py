"""Strided views are read as numpy reads them."""

import numpy
from hypothesis import given
from hypothesis import strategies as st

from interpose.datatypes.arrangement import Arrangement, elements_spanned


@st.composite
def views(draw):
    """A view of memory that holds each element's own position."""
    shape = draw(st.lists(st.integers(1, 5), min_size=1, max_size=4))
    view = numpy.arange(numpy.prod(shape)).reshape(shape)
    view = view[tuple(slice(0, draw(st.integers(1, 5)), draw(st.integers(1, 3))) for _ in shape)]
    return view.transpose(draw(st.permutations(range(len(shape)))))


@given(views())
def test_each_position_maps_to_its_element_or_to_a_gap(view):
    strides = tuple(stride // view.itemsize for stride in view.strides)
    memory = numpy.arange(elements_spanned(view.shape, strides))
    arrangement = Arrangement.of(view.shape, strides, len(memory))
    assert numpy.array_equal(arrangement.array(memory.tobytes(), memory.dtype), view)
    expected = numpy.full(len(memory), -1)
    expected[view.ravel()] = numpy.arange(view.size)
    assert numpy.array_equal(arrangement.without_repeats().indexes(memory), expected)
    assert arrangement.coordinates(view.size - 1) == [length - 1 for length in view.shape]


def test_elements_that_share_a_position_count_once():
    assert Arrangement((7, 3), (0, 2)).without_repeats() == Arrangement((1, 3), (0, 2))
    assert Arrangement((4, 3), (2, 3)).without_repeats() == Arrangement((13,))


def test_a_shape_that_does_not_span_the_memory_is_not_used():
    assert Arrangement.of((2, 3), (4, 1), 6) == Arrangement((6,))
