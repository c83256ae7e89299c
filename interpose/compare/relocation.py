"""Maps the addresses of one process to those of another."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray


class Move(NamedTuple):
    start: int
    size: int
    new_start: int


class Relocation:
    """An address just past a range moves with it, unless another range starts there."""

    def __init__(self, moves: Iterable[Move]) -> None:
        self.moves = sorted(moves)
        self._columns = numpy.array(self.moves, numpy.uint64).reshape(-1, 3).T.copy()

    def __bool__(self) -> bool:
        return bool(self.moves)

    def __call__(self, address: int) -> int:
        position = bisect_right(self.moves, address, key=lambda move: move.start) - 1
        if position < 0 or address > self.moves[position].start + self.moves[position].size:
            return address
        return address - self.moves[position].start + self.moves[position].new_start

    def reversed(self) -> Relocation:
        return Relocation(Move(new_start, size, start) for start, size, new_start in self.moves)

    def words(self, addresses: NDArray[Any]) -> NDArray[Any]:
        starts, sizes, new_starts = self._columns
        positions = numpy.maximum(numpy.searchsorted(starts, addresses, "right") - 1, 0)
        offsets = addresses - starts[positions]  # wraps to a huge value below the first range
        return numpy.where(offsets <= sizes[positions], new_starts[positions] + offsets, addresses)
