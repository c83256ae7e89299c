"""Sums up a typed buffer, a chunk at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy

from interpose.compare.buffers import elements, number_text
from interpose.compare.element_map import ElementMap
from interpose.datatypes.arrangement import Arrangement
from interpose.text import json_number

_BINS = 16
_BARS = "_.:-=+*#"  # ASCII, so that any terminal and any bug tracker shows it


def statistics(chunks: Callable[[], Iterable[bytes]], dtype: str, arrangement: Arrangement) -> dict[str, Any]:
    """Minimum, maximum and histogram are those of the finite values; for complex numbers, of their magnitudes."""
    count = nan = inf = 0
    low = high = None
    arrangement = arrangement.without_repeats()
    not_finite = ElementMap(arrangement.shape)
    for values, indexes in _real(chunks(), dtype, arrangement):
        is_finite = numpy.isfinite(values)
        finite = values[is_finite]
        not_finite.add(indexes[~is_finite])
        not_numbers = int(numpy.isnan(values).sum())
        count, nan, inf = count + len(values), nan + not_numbers, inf + len(values) - len(finite) - not_numbers
        if len(finite):
            low = finite.min().item() if low is None else min(low, finite.min().item())
            high = finite.max().item() if high is None else max(high, finite.max().item())
    histogram = numpy.zeros(_BINS, int)
    if low is not None and high is not None and (half_span := high / 2 - low / 2):  # a whole span can overflow
        for values, _ in _real(chunks(), dtype, arrangement):
            shares = (values[numpy.isfinite(values)].astype(float) / 2 - low / 2) / half_span
            histogram += numpy.bincount((shares * _BINS).astype(int).clip(0, _BINS - 1), minlength=_BINS)
    else:
        histogram[0] = count - nan - inf
    extremes = {"min": None if low is None else json_number(low), "max": None if high is None else json_number(high)}
    counts = {"count": count, **extremes, "nan": nan, "inf": inf}
    return {**counts, "histogram": histogram.tolist(), "map": not_finite.to_json()}


def statistics_text(summary: dict[str, Any]) -> str:
    counts = f"NaN {summary['nan']:,}  Inf {summary['inf']:,}"
    if summary["min"] is None:
        return f"no finite value  {counts}"
    tallest = max(summary["histogram"])
    bars = "".join(_BARS[-(-height * (len(_BARS) - 1) // tallest)] for height in summary["histogram"])
    return f"min {number_text(summary['min'])}  max {number_text(summary['max'])}  {counts}  |{bars}|"


def _real(chunks: Iterable[bytes], dtype: str, arrangement: Arrangement) -> Iterator[tuple[Any, Any]]:
    """The elements in each chunk, and their indexes."""
    start = 0
    for chunk in chunks:
        values = elements(chunk, dtype)
        indexes = arrangement.indexes(numpy.arange(start, start + len(values)))
        start += len(values)
        if arrangement.strides:
            values, indexes = values[indexes >= 0], indexes[indexes >= 0]
        with numpy.errstate(all="ignore"):
            values = numpy.abs(values) if values.dtype.kind == "c" else values
        yield values, indexes
