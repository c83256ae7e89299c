"""Which elements of a buffer a launch made NaN or infinite. Pure functions of the bytes before and after."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy
from numpy.typing import NDArray

from interpose import hasher, numpy_dtype
from interpose.checks.unwritten import poison_at

NAN, INF, UNWRITTEN, UPDATED = "NaN", "Inf", "unwritten", "updated"
_COMPONENTS = {"complex64": "float32", "complex128": "float64"}
_FRACTION_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}
_POISON_SAMPLE = 8  # bytes
Chunk = bytes | bytearray | memoryview  # lent only for the call


def can_be_nan(dtype: str) -> bool:
    return "float" in _COMPONENTS.get(dtype, dtype)


def has_payloads(dtype: str) -> bool:
    """Whether a NaN that arithmetic made can be told from other bytes that read as one."""
    return _COMPONENTS.get(dtype, dtype) in _FRACTION_BITS


def is_finite(chunk: Chunk, dtype: str) -> bool:
    """For the wide types this takes two maxima of integers, which is many times as fast as numpy.isfinite."""
    size = 2 if dtype == "bfloat16" else numpy_dtype(dtype).itemsize  # importing ml_dtypes is slow
    count = len(chunk) // size
    if dtype not in _FRACTION_BITS or not count:
        return bool(numpy.isfinite(numpy.frombuffer(chunk, numpy_dtype(dtype), count)).all())
    sign = 1 << 8 * size - 1
    infinity = sign - (1 << _FRACTION_BITS[dtype])
    largest = numpy.maximum.reduce
    return bool(
        largest(numpy.frombuffer(chunk, f"i{size}", count)) < infinity
        and largest(numpy.frombuffer(chunk, f"u{size}", count)) < sign | infinity
    )


def _is_poison(address: int, chunk: Chunk) -> bool:
    is_likely = chunk[:_POISON_SAMPLE] == poison_at(address, _POISON_SAMPLE)
    return is_likely and bytes(chunk) == poison_at(address, len(chunk))


@dataclass
class Tally:
    count: int
    first: int
    last: int
    first_value: float = field(default=0.0, compare=False)


@dataclass
class Changes:
    """Takes a buffer chunk by chunk, first before the launch, which may be left out, and then after it.

    `made` has what the launch wrote: NAN, INF, and UPDATED for poison that it read and wrote back.
    `held` has what was there before and still is: NAN, INF, and UNWRITTEN for poison.
    `replaced` has the NAN and INF that were there before, and that the launch wrote something else over.
    `written` says whether the launch changed a chunk that held any of these.
    `has_odd_nans` says whether `made` has a NaN that no arithmetic on finite numbers gives.
    """

    address: int
    dtype: str
    indexes: Callable[[NDArray[Any]], NDArray[Any]] = lambda positions: positions  # as Buffer.indexes
    written: bool = False
    has_odd_nans: bool = False
    made: dict[str, Tally] = field(default_factory=dict)
    held: dict[str, Tally] = field(default_factory=dict)
    replaced: dict[str, Tally] = field(default_factory=dict)
    _hashes: dict[int, int | None] = field(default_factory=dict)  # None for a finite chunk
    _kept: dict[int, Chunk] = field(default_factory=dict)  # only chunks with a NaN or Inf of their own

    def before(self, offset: int, chunk: Chunk) -> None:
        self._hashes[offset] = None
        if is_finite(chunk, self._component):
            return
        self._hashes[offset] = hasher(chunk).intdigest()
        with numpy.errstate(all="ignore"):
            bad = ~numpy.isfinite(self._values(chunk))
        if (bad & (self._bits(chunk) != self._poison(offset, chunk))).any():
            self._kept[offset] = bytes(chunk)

    def after(self, offset: int, chunk: Chunk) -> None:
        if offset not in self._hashes:
            self.written = self.written or not _is_poison(self.address + offset, chunk)
        elif self._hashes[offset] is not None:
            self.written |= hasher(chunk).intdigest() != self._hashes[offset]
        self._compare(offset, self._kept.pop(offset, None), chunk)

    def unchanged(self, offset: int, chunk: Chunk) -> None:
        """In place of both, for a buffer that the launch only reads."""
        if not is_finite(chunk, self._component):
            self._compare(offset, chunk, chunk)

    def _compare(self, offset: int, old: Chunk | None, new: Chunk) -> None:
        if old is None and is_finite(new, self._component):
            return
        values, bits, poison = self._values(new), self._bits(new), self._poison(offset, new)
        with numpy.errstate(all="ignore"):
            bad, is_nan = ~numpy.isfinite(values), numpy.isnan(values)
            unwritten = bad & (bits == poison)
            quiet = 1 << _FRACTION_BITS[self._component] - 1 if has_payloads(self.dtype) else 0
            updated = is_nan & (bits == poison | quiet)
            rest = bad & ~unwritten
            if old is not None:
                old_bits, old_values = self._bits(old), self._values(old)
                was_bad, was_nan = ~numpy.isfinite(old_values) & (old_bits != poison), numpy.isnan(old_values)
                still_is = rest & (was_nan == is_nan)
                for kind, was_kind in ((NAN, was_bad & was_nan), (INF, was_bad & ~was_nan)):
                    self._add(self.held, kind, offset, was_kind & still_is, old_values)
                    self._add(self.replaced, kind, offset, was_kind & ~still_is, old_values)
                rest &= old_bits != bits
            self._add(self.held, UNWRITTEN, offset, unwritten, values)
            self._add(self.made, UPDATED, offset, rest & updated, values)
            self._add(self.made, INF, offset, rest & ~is_nan, values)
            nans = bits[self._add(self.made, NAN, offset, rest & ~updated & is_nan, values)]
        # Devices give a NaN either no payload, or all ones and no sign.
        has_payload = nans & nans.dtype.type(max(quiet - 1, 0)) != 0
        self.has_odd_nans |= bool((has_payload & (nans != numpy.iinfo(nans.dtype).max >> 1)).any())

    def _add(
        self, tallies: dict[str, Tally], kind: str, offset: int, mask: NDArray[Any], values: NDArray[Any]
    ) -> NDArray[Any]:
        """Returns the positions in the chunk that count, which those in a view's gaps do not."""
        positions = numpy.flatnonzero(mask)
        indexes = self.indexes((offset + values.itemsize * positions) // numpy_dtype(self.dtype).itemsize)
        positions, indexes = positions[indexes >= 0], indexes[indexes >= 0]
        if len(indexes):
            new = Tally(
                len(indexes), int(indexes.min()), int(indexes.max()), float(values[positions[indexes.argmin()]])
            )
            old = tallies.get(kind, replace(new, count=0))
            earliest = min(old, new, key=lambda tally: tally.first)
            tallies[kind] = replace(earliest, count=old.count + new.count, last=max(old.last, new.last))
        return positions

    @property
    def _component(self) -> str:
        return _COMPONENTS.get(self.dtype, self.dtype)

    def _values(self, chunk: Chunk) -> NDArray[Any]:
        element = numpy_dtype(self._component)
        return numpy.frombuffer(chunk, element, len(chunk) // element.itemsize)

    def _bits(self, chunk: Chunk) -> NDArray[Any]:
        return self._values(chunk).view(f"u{numpy_dtype(self._component).itemsize}")

    def _poison(self, offset: int, chunk: Chunk) -> NDArray[Any]:
        return self._bits(poison_at(self.address + offset, len(chunk)))
