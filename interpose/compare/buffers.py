"""Compares two buffers a chunk at a time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from interpose.compare.element_map import ElementMap, map_lines
from interpose.compare.relocation import Relocation
from interpose.datatypes import dtypes
from interpose.datatypes.arrangement import Arrangement
from interpose.dumps.views import View
from interpose.model.slots import WORD
from interpose.text import counted, json_number, printable


class Tolerance(NamedTuple):
    relative: float = 0.0
    absolute: float = 0.0


def number_text(value: Any) -> str:
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def elements(data: bytes | bytearray, dtype: str) -> NDArray[Any]:
    """The whole elements in some bytes, in a type that numpy can compute with."""
    element = dtypes.numpy_dtype("uint8" if dtype == "bool" else dtype)
    array: NDArray[Any] = numpy.frombuffer(data, element, len(data) // element.itemsize)
    with numpy.errstate(all="ignore"):
        return array.astype(numpy.float32) if dtypes.is_float(dtype) and element.itemsize < 4 else array


def compare_buffers(
    view: View,
    pairs: Iterable[tuple[bytes, bytes | bytearray]],
    tolerance: Tolerance | None = None,
    moved_back: Relocation | None = None,
    *,
    gaps: bool = True,
) -> dict[str, Any]:
    """`pairs` are chunks of the expected and the found contents. Without a tolerance or a dtype, bits must match.

    `moved_back` turns the found side's addresses into the expected side's, so that pointers compare by target.
    `gaps` says whether the memory between the elements of a strided view counts.
    """
    tolerance = tolerance if view.dtype and tolerance and any(tolerance) else None
    arrangement = view.arrangement(-(-view.size // dtypes.item_size(view.dtype or "uint8"))).without_repeats()
    tally = _Tally(view.dtype or "uint8", tolerance, arrangement)
    size = 0
    for expected, found in pairs:
        if expected != found and moved_back:
            found = _with_expected_pointers(expected, found, -(view.address + size) % WORD, moved_back)
        if expected != found:
            tally.add(expected, found, size)
        size += len(expected)
    count = arrangement.elements if size == view.size else -(-size // tally.item_size)
    between = tally.between if gaps else 0
    result: dict[str, Any] = {"name": view.name, "dtype": view.dtype, "size": size, "count": count}
    result |= {"equal": not (tally.differing or between), "differing": tally.differing, "tolerated": tally.tolerated}
    if between:
        result["between"] = between
    if tally.differing:
        result |= {"first": arrangement.coordinates(tally.first), "map": tally.map.to_json()}
    if tally.largest and view.dtype:
        error, index, expected_value, found_value = tally.largest
        values = {"expected": json_number(expected_value), "found": json_number(found_value)}
        result["largest"] = {"error": json_number(error), "at": arrangement.coordinates(index), **values}
    return result


def comparison_lines(result: dict[str, Any], sides: tuple[str, str]) -> list[str]:
    total = counted(result["count"], f"{result['dtype']} element" if result["dtype"] else "byte")
    if result["differing"]:
        text = f"{result['differing']:,} of {total} differ, the first at {result['first']}"
    else:
        text = (
            f"{result['tolerated']:,} of {total} differ within tolerance" if result["tolerated"] else f"equal ({total})"
        )
    if largest := result.get("largest"):
        values = f"{sides[0]} {number_text(largest['expected'])}, {sides[1]} {number_text(largest['found'])}"
        text += f"; largest error {number_text(largest['error'])} at {largest['at']} ({values})"
    elif result["differing"] and not result["dtype"]:
        text += "; --dtype gives the size of the errors"
    if between := result.get("between"):
        text += f"; {between:,} in the gaps of this strided view differ"
    picture = map_lines(result.get("map"), "differ")
    return [f"  {printable(result['name'])}: {text}", *(f"    {line}" for line in picture)]


class _Tally:
    def __init__(self, dtype: str, tolerance: Tolerance | None, arrangement: Arrangement) -> None:
        self._arrangement = arrangement
        self.map = ElementMap(arrangement.shape)
        self._dtype = dtype
        self._tolerance = tolerance
        self.item_size = dtypes.item_size(dtype)
        self.differing = self.tolerated = self.between = self.first = 0
        self.largest: tuple[float, int, Any, Any] | None = None
        self._largest_rank = (False, -1.0)

    def add(self, expected: bytes, found: bytes | bytearray, offset: int) -> None:
        padding = bytes(-len(expected) % self.item_size)  # an allocation may end in part of an element
        expected, found = expected + padding, found + padding
        unequal = numpy.frombuffer(expected, numpy.uint8) != numpy.frombuffer(found, numpy.uint8)
        positions = numpy.flatnonzero(unequal.reshape(-1, self.item_size).any(axis=1))
        indexes = self._arrangement.indexes(positions + offset // self.item_size)
        self.between += int((indexes < 0).sum())
        positions, indexes = positions[indexes >= 0], indexes[indexes >= 0]
        if not len(indexes):
            return
        wanted, got = elements(expected, self._dtype)[positions], elements(found, self._dtype)[positions]
        with numpy.errstate(all="ignore"):
            errors = _errors(wanted, got)
            wrong = numpy.ones(len(indexes), bool)
            if self._tolerance:
                limit = self._tolerance.absolute + self._tolerance.relative * numpy.abs(wanted.astype(complex))
                wrong = (errors != 0) & ~(numpy.isfinite(errors) & (errors <= limit))
        if failures := int(wrong.sum()):
            first = int(indexes[wrong].min())
            self.first = min(self.first, first) if self.differing else first
            self.map.add(indexes[wrong])
        self.differing += failures
        self.tolerated += len(indexes) - failures
        # The largest of the errors that count, with NaN as the worst.
        ranks = numpy.where(wrong | (failures == 0), numpy.where(numpy.isnan(errors), numpy.inf, errors), -1)
        worst = int(ranks.argmax())
        if (rank := (bool(failures), float(ranks[worst]))) > self._largest_rank:
            self._largest_rank = rank
            self.largest = float(errors[worst]), int(indexes[worst]), wanted[worst], got[worst]


def _errors(wanted: NDArray[Any], got: NDArray[Any]) -> NDArray[Any]:
    if wanted.dtype.kind in "iu":  # exact, where converting first would lose the difference of large values
        distances = numpy.maximum(wanted, got).astype(numpy.uint64) - numpy.minimum(wanted, got).astype(numpy.uint64)
        return numpy.asarray(distances, float)
    errors: NDArray[Any] = numpy.abs(wanted.astype(complex if wanted.dtype.kind == "c" else float) - got)
    errors[(wanted == got) | (numpy.isnan(wanted) & numpy.isnan(got))] = 0
    return errors


def _with_expected_pointers(
    expected: bytes, found: bytes | bytearray, skip: int, moved_back: Relocation
) -> bytes | bytearray:
    count = (len(found) - skip) // WORD
    if count <= 0:
        return found
    edited = bytearray(found)
    wanted, got = (numpy.frombuffer(data, numpy.uint64, count, skip) for data in (expected, edited))
    numpy.copyto(got, wanted, where=moved_back.words(got) == wanted)
    return edited
