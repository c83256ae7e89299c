"""Compares two buffers a chunk at a time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from interpose.compare.relocation import Relocation
from interpose.datatypes import dtypes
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
) -> dict[str, Any]:
    """`pairs` are chunks of the expected and the found contents. Without a tolerance or a dtype, bits must match.

    `moved_back` turns the found side's addresses into the expected side's, so that pointers compare by target.
    """
    tally = _Tally(view.dtype or "uint8", tolerance if view.dtype and tolerance and any(tolerance) else None)
    size = 0
    for expected, found in pairs:
        if expected != found and moved_back:
            found = _with_expected_pointers(expected, found, -(view.address + size) % WORD, moved_back)
        if expected != found:
            tally.add(expected, found, size)
        size += len(expected)
    count = -(-size // tally.item_size)
    result: dict[str, Any] = {"name": view.name, "dtype": view.dtype, "size": size, "count": count}
    result |= {"equal": not tally.differing, "differing": tally.differing, "tolerated": tally.tolerated}
    if tally.differing:
        result["first"] = _place(tally.first, view, count)
    if tally.largest and view.dtype:
        error, index, expected_value, found_value = tally.largest
        values = {"expected": json_number(expected_value), "found": json_number(found_value)}
        result["largest"] = {"error": json_number(error), "at": _place(index, view, count), **values}
    return result


def comparison_text(result: dict[str, Any], sides: tuple[str, str]) -> str:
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
    return f"{printable(result['name'])}: {text}"


class _Tally:
    def __init__(self, dtype: str, tolerance: Tolerance | None) -> None:
        self._dtype = dtype
        self._tolerance = tolerance
        self.item_size = dtypes.item_size(dtype)
        self.differing = self.tolerated = self.first = 0
        self.largest: tuple[float, int, Any, Any] | None = None
        self._largest_rank = (False, -1.0)

    def add(self, expected: bytes, found: bytes | bytearray, offset: int) -> None:
        padding = bytes(-len(expected) % self.item_size)  # an allocation may end in part of an element
        expected, found = expected + padding, found + padding
        unequal = numpy.frombuffer(expected, numpy.uint8) != numpy.frombuffer(found, numpy.uint8)
        indexes = numpy.flatnonzero(unequal.reshape(-1, self.item_size).any(axis=1))
        wanted, got = elements(expected, self._dtype)[indexes], elements(found, self._dtype)[indexes]
        with numpy.errstate(all="ignore"):
            errors = _errors(wanted, got)
            wrong = numpy.ones(len(indexes), bool)
            if self._tolerance:
                limit = self._tolerance.absolute + self._tolerance.relative * numpy.abs(wanted.astype(complex))
                wrong = (errors != 0) & ~(numpy.isfinite(errors) & (errors <= limit))
        start, failures = offset // self.item_size, int(wrong.sum())
        if failures and not self.differing:
            self.first = start + int(indexes[wrong.argmax()])
        self.differing += failures
        self.tolerated += len(indexes) - failures
        # The largest of the errors that count, with NaN as the worst.
        ranks = numpy.where(wrong | (failures == 0), numpy.where(numpy.isnan(errors), numpy.inf, errors), -1)
        worst = int(ranks.argmax())
        if (rank := (bool(failures), float(ranks[worst]))) > self._largest_rank:
            self._largest_rank = rank
            self.largest = float(errors[worst]), start + int(indexes[worst]), wanted[worst], got[worst]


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


def _place(index: int, view: View, count: int) -> list[int]:
    return [int(position) for position in numpy.unravel_index(index, view.shape_for(count) or (1,))]
