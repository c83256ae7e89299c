"""Which elements of a buffer a launch made NaN or infinite. Pure functions of the bytes before and after."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy
from numpy.typing import NDArray

from interpose import hasher, numpy_dtype
from interpose.checks.unwritten import poison_at

NAN, INF, UNWRITTEN, UPDATED = "NaN", "Inf", "unwritten", "updated"
_COMPONENTS = {"complex64": "float32", "complex128": "float64"}
_QUIET_BITS = {"float16": 1 << 9, "bfloat16": 1 << 6, "float32": 1 << 22, "float64": 1 << 51}


def can_be_nan(dtype: str) -> bool:
    return "float" in _COMPONENTS.get(dtype, dtype)


@dataclass
class Tally:
    count: int
    first: int
    last: int


@dataclass
class Changes:
    """Takes a buffer chunk by chunk, first before the launch and then after it.

    `made` has what the launch wrote: NAN, INF, and UPDATED for poison that it read and wrote back.
    `held` has what was there before and still is: NAN, INF, and UNWRITTEN for poison.
    """

    address: int
    dtype: str
    written: bool = False
    made: dict[str, Tally] = field(default_factory=dict)
    held: dict[str, Tally] = field(default_factory=dict)
    _hashes: dict[int, int] = field(default_factory=dict)
    _kept: dict[int, bytes | bytearray] = field(default_factory=dict)  # only chunks with a NaN or Inf of their own

    def before(self, offset: int, chunk: bytes | bytearray) -> None:
        self._hashes[offset] = hasher(chunk).intdigest()
        with numpy.errstate(all="ignore"):
            bad = ~numpy.isfinite(self._values(chunk))
        if bad.any() and (bad & (self._bits(chunk) != self._poison(offset, chunk))).any():
            self._kept[offset] = chunk

    def after(self, offset: int, chunk: bytes | bytearray) -> None:
        self.written |= hasher(chunk).intdigest() != self._hashes[offset]
        self._compare(offset, self._kept.pop(offset, None), chunk)

    def unchanged(self, offset: int, chunk: bytes | bytearray) -> None:
        """In place of both, for a buffer that the launch only reads."""
        self._compare(offset, chunk, chunk)

    def _compare(self, offset: int, old: bytes | bytearray | None, new: bytes | bytearray) -> None:
        values = self._values(new)
        with numpy.errstate(all="ignore"):
            bad = ~numpy.isfinite(values)
            if not bad.any():
                return
            bits, poison, is_nan = self._bits(new), self._poison(offset, new), numpy.isnan(values)
            unwritten = bad & (bits == poison)
            quiet = _QUIET_BITS.get(self._component, 0)
            updated = is_nan & (bits == poison | quiet)
            rest = bad & ~unwritten
            if old is not None:
                old_bits, old_values = self._bits(old), self._values(old)
                same_kind = ~numpy.isfinite(old_values) & (numpy.isnan(old_values) == is_nan)
                was_bad = same_kind & (old_bits != poison)
                self._add(self.held, NAN, offset, rest & was_bad & is_nan)
                self._add(self.held, INF, offset, rest & was_bad & ~is_nan)
                rest &= old_bits != bits
        self._add(self.held, UNWRITTEN, offset, unwritten)
        self._add(self.made, UPDATED, offset, rest & updated)
        self._add(self.made, NAN, offset, rest & ~updated & is_nan)
        self._add(self.made, INF, offset, rest & ~is_nan)

    def _add(self, tallies: dict[str, Tally], kind: str, offset: int, mask: NDArray[Any]) -> None:
        if count := int(numpy.count_nonzero(mask)):
            size, element = numpy_dtype(self._component).itemsize, numpy_dtype(self.dtype).itemsize
            edges = int(mask.argmax()), len(mask) - 1 - int(mask[::-1].argmax())
            first, last = ((offset + size * edge) // element for edge in edges)
            earlier = tallies.get(kind, Tally(0, first, last))
            tallies[kind] = Tally(earlier.count + count, earlier.first, last)

    @property
    def _component(self) -> str:
        return _COMPONENTS.get(self.dtype, self.dtype)

    def _values(self, chunk: bytes | bytearray) -> NDArray[Any]:
        element = numpy_dtype(self._component)
        return numpy.frombuffer(chunk, element, len(chunk) // element.itemsize)

    def _bits(self, chunk: bytes | bytearray) -> NDArray[Any]:
        return self._values(chunk).view(f"u{numpy_dtype(self._component).itemsize}")

    def _poison(self, offset: int, chunk: bytes | bytearray) -> NDArray[Any]:
        return self._bits(poison_at(self.address + offset, len(chunk)))
