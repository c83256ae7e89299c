"""The picture of where elements differ."""

import numpy

from interpose.compare.buffers import compare_buffers, comparison_lines
from interpose.dumps.views import View
from interpose.model.manifest import Pointer


def compared(expected, found, shape, strides=None, **options):
    pointer = Pointer(None, 0, 0, expected.nbytes, "tensor", shape=shape, strides=strides)
    view = View("out", 0, expected.nbytes, "tensor", "float32", shape, pointer)
    halves = zip(numpy.array_split(expected.ravel(), 2), numpy.array_split(found.ravel(), 2), strict=True)
    return compare_buffers(view, [(one.tobytes(), other.tobytes()) for one, other in halves], **options)


def test_a_wrong_last_tile_shows_in_the_corner():
    expected = numpy.zeros((2, 20, 100), numpy.float32)
    found = expected.copy()
    found.reshape(40, 100)[32:, 95:] = 1
    assert comparison_lines(compared(expected, found, expected.shape), ("A", "B"))[1:] == [
        *(f"    row {row:<2} |{'.' * 50}|" for row in (0, 8, 16, 24)),
        f"    row 32 |{'.' * 47}+##|",
        "    40 rows of 100; a mark is 8 x 2 elements: # all differ, + some",
    ]


def test_there_is_no_picture_when_every_element_differs():
    assert compared(numpy.zeros(9, numpy.float32), numpy.ones(9, numpy.float32), (9,))["map"] is None


def test_a_strided_view_is_compared_by_its_own_elements():
    expected = numpy.zeros(11, numpy.float32)
    found = expected.copy()
    found[[3, 9]] = 1
    result = compared(expected, found, (3, 3), (1, 4))
    assert (result["count"], result["differing"], result["first"], result["between"]) == (9, 1, [1, 2], 1)
    assert result["map"]["marks"] == ["...", "..#", "..."]
    found[9] = 0
    assert not compared(expected, found, (3, 3), (1, 4))["equal"]
    assert compared(expected, found, (3, 3), (1, 4), gaps=False)["equal"]
