"""A small picture of where in a tensor some elements lie. The last axis runs across, and all others run down."""

from __future__ import annotations

import math
from typing import Any

import numpy
from numpy.typing import NDArray

_MOST_ROWS, _MOST_COLUMNS = 8, 64
_NONE, _SOME, _ALL = ".+#"  # ASCII, so that any terminal and any bug tracker shows them


class ElementMap:
    def __init__(self, shape: tuple[int, ...]) -> None:
        *leading, columns = [length for length in shape if length != 1] or [1]
        self._size = (math.prod(leading), columns)
        self._cell = (_step(self._size[0], _MOST_ROWS), _step(columns, _MOST_COLUMNS))
        self._counts = numpy.zeros(
            [-(-length // step) for length, step in zip(self._size, self._cell, strict=True)], int
        )

    def add(self, indexes: NDArray[Any]) -> None:
        """Each row-major index may come only once."""
        rows, columns = numpy.divmod(indexes, self._size[1] or 1)
        cells = rows // self._cell[0] * self._counts.shape[1] + columns // self._cell[1]
        self._counts += numpy.bincount(cells, minlength=self._counts.size).reshape(self._counts.shape)

    def to_json(self) -> dict[str, Any] | None:
        """None where a count says it all: for no element, and for every element."""
        if self._counts.sum() in (0, math.prod(self._size)):
            return None
        heights, widths = (
            numpy.minimum(length - numpy.arange(0, length, step), step)
            for length, step in zip(self._size, self._cell, strict=True)
        )
        is_full = self._counts == numpy.outer(heights, widths)
        marks = numpy.where(is_full, _ALL, numpy.where(self._counts, _SOME, _NONE))
        return {"size": list(self._size), "cell": list(self._cell), "marks": ["".join(row) for row in marks]}


def map_lines(picture: dict[str, Any] | None, what: str) -> list[str]:
    """`what` is true of the marked elements, as in "differ"."""
    if picture is None:
        return []
    (rows, columns), (height, width), marks = picture["size"], picture["cell"], picture["marks"]
    cell = f"{height:,} x {width:,}" if rows > 1 else f"{width:,}"
    key = f"a mark is {cell} elements: {_ALL} all {what}, {_SOME} some" if height * width > 1 else f"{_ALL} {what}"
    if rows == 1:
        return [f"|{marks[0]}|  {key}"]
    labels = [f"row {number * height:,}" for number in range(len(marks))]
    drawn = [f"{label:{len(labels[-1])}} |{row}|" for label, row in zip(labels, marks, strict=True)]
    return [*drawn, f"{rows:,} rows of {columns:,}; {key}"]


def _step(length: int, most: int) -> int:
    """A power of two, so that a kernel's tiles line up with the marks."""
    return 1 << (max(length - 1, 0) // most).bit_length()
