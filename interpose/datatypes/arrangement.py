"""Where the elements of a tensor lie in the memory that it spans."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from numpy.typing import NDArray

Shape = tuple[int, ...]


def elements_spanned(shape: Shape, strides: Shape | None) -> int:
    """From a view's first element to its last, with the gaps between them."""
    if strides is None or 0 in shape:
        return math.prod(shape)
    return 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))


class Arrangement(NamedTuple):
    """`strides` count elements, and are None for a row-major tensor. A position counts elements of memory."""

    shape: Shape
    strides: Shape | None = None

    @classmethod
    def of(cls, shape: Shape | None, strides: Shape | None, positions: int) -> Arrangement:
        """A plain row of elements, unless the shape spans just that many."""
        if shape is None or elements_spanned(shape, strides) != positions:
            return cls((positions,))
        return cls(shape, strides)

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    def array(self, data: bytes | bytearray, element: Any) -> NDArray[Any]:
        """It shares the data's memory."""
        import numpy

        steps = self.strides and [stride * element.itemsize for stride in self.strides]
        return numpy.ndarray(self.shape, element, data, strides=steps)

    def without_repeats(self) -> Arrangement:
        """One in which no two elements share a position. A broadcast axis gets length 1; other overlaps, a row."""
        if self.strides is None or 0 in self.shape:
            return Arrangement(self.shape)
        shape = tuple(length if stride else 1 for length, stride in zip(self.shape, self.strides, strict=True))
        spanned = 1
        for stride, length in sorted(zip(self.strides, shape, strict=True)):
            if length > 1 and stride < spanned:
                return Arrangement((elements_spanned(shape, self.strides),))
            spanned += (length - 1) * stride
        return Arrangement(shape, self.strides)

    def indexes(self, positions: NDArray[Any]) -> NDArray[Any]:
        """The row-major index of the element at each position, and -1 in a gap. There must be no repeats."""
        if self.strides is None:
            return positions
        import numpy

        found, rest = numpy.zeros_like(positions), positions
        for stride, axis in sorted(((stride, axis) for axis, stride in enumerate(self.strides)), reverse=True):
            if self.shape[axis] > 1:
                along = numpy.minimum(rest // stride, self.shape[axis] - 1)
                found, rest = found + along * math.prod(self.shape[axis + 1 :]), rest - along * stride
        return numpy.where(rest == 0, found, -1)

    def coordinates(self, index: int) -> list[int]:
        return [index // math.prod(self.shape[axis + 1 :]) % length for axis, length in enumerate(self.shape)] or [0]
