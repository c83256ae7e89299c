"""Finds the launch whose inputs are finite and whose outputs are not."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy

import interpose
from interpose import Buffer, Check, Use
from interpose.checks.float_tensors import NO_TENSORS, FloatTensor, float_tensors, has_no_neighbours, is_output
from interpose.checks.non_finite import INF, NAN, UNWRITTEN, UPDATED, Tally, has_payloads

_CAUSES = {NAN: (NAN, UNWRITTEN), INF: (NAN, INF)}
_MOST_RANGES = 1024


class _BadRange(NamedTuple):
    """From a tensor's start to the last NaN or Inf in it."""

    serial: int
    start: int
    end: int
    is_inf: bool


class _KnownRanges:
    """Where launches have left a NaN or an Inf. A finding or a warning has already explained each."""

    def __init__(self) -> None:
        self._all: tuple[_BadRange, ...] = ()  # replaced whole, since other threads read it

    def update(self, tensor: FloatTensor) -> None:
        buffer, changes = tensor.buffer, tensor.changes
        end = buffer.address + buffer.window
        if not (changes.made or changes.held):
            self._all = tuple(each for each in self._all if not buffer.address <= each.start < each.end <= end)
        for kind, tally in changes.made.items():
            size = buffer.size if buffer.exact else (tally.last + 1) * interpose.numpy_dtype(changes.dtype).itemsize
            new = _BadRange(buffer.allocation.serial, buffer.address, buffer.address + size, kind == INF)
            self._all = (*(each for each in self._all if each != new), new)[-_MOST_RANGES:]

    def within(self, buffer: Buffer) -> list[_BadRange]:
        """Past its first byte, a buffer of inexact size may be its neighbours."""
        end = buffer.address + (buffer.size if has_no_neighbours(buffer) else 1)
        serial = buffer.allocation.serial
        return [each for each in self._all if each.serial == serial and each.start < end and buffer.address < each.end]

    def explain(self, buffer: Buffer, kind: str) -> bool:
        return any(each.is_inf == (kind == INF) for each in self.within(buffer))


class Nan:
    def __init__(self, options: interpose.Options) -> None:
        options.allow("dump", "inf")
        self._kinds = (NAN, UPDATED, UNWRITTEN, *[INF] * options.switch("inf", default=True))
        self._check = Check("nan", options, self._examine)
        self._known = _KnownRanges()
        self._partial_writers: set[str] = set()  # symbols

    def _examine(self, launch: interpose.Launch) -> Iterator[None]:
        using = Check.uses(launch)
        untyped = [use for use in using if use.buffer.dtype is None and use.slot.kind not in NO_TENSORS]
        if untyped:
            launch.count("buffers that nan left unchecked for lack of a --dtype", len(untyped))
        tensors = float_tensors(using)
        outputs = [tensor for tensor in tensors if tensor.writers]
        for tensor in tensors:
            if tensor.buffer.window < tensor.buffer.size:
                launch.count("buffers that nan checked only up to --max-buffer")
            if self._needs_reading_before(launch, tensor, outputs):
                tensor.read_before()
        yield
        if launch.status != 0:
            return
        for tensor in outputs:
            tensor.read_after()
        for tensor in outputs:
            outcome = tensor.outcome()
            if kind := next((kind for kind in self._kinds if kind in outcome), None):
                self._judge(launch, tensor, kind, outcome[kind], tensors, untyped)
        for tensor in outputs:
            self._known.update(tensor)

    def _needs_reading_before(self, launch: interpose.Launch, tensor: FloatTensor, outputs: list[FloatTensor]) -> bool:
        if not tensor.writers:
            return any(map(tensor.overlaps, outputs))
        # A kernel may write only a part of its output, and the rest then holds what an earlier tensor left.
        buffer = tensor.buffer
        can_tell = buffer.exact and has_payloads(buffer.dtype or "") and not self._known.within(buffer)
        return tensor.is_input or not can_tell or launch.kernel.symbol in self._partial_writers

    def _judge(
        self,
        launch: interpose.Launch,
        output: FloatTensor,
        kind: str,
        tally: Tally,
        tensors: list[FloatTensor],
        untyped: list[Use],
    ) -> None:
        """Report it, unless the launch only passed on what it was given."""
        if kind in (UPDATED, UNWRITTEN):
            self._check.report(launch, output.writers[0].name, kind, output.describe(kind, tally))
            return
        untyped = [use for use in untyped if not is_output(use)]
        # In a graph that is checked as a whole, an earlier kernel may have spoilt an input since we read it.
        unseen = [*(use.buffer for use in untyped), *(each.buffer for each in tensors if launch.spans_graph)]
        if _has_scalar(launch, kind, output.changes.dtype) or any(
            self._known.explain(buffer, kind) for buffer in unseen
        ):
            return
        remarks = self._bad_inputs(launch, kind, tally, [tensor for tensor in tensors if tensor.is_input])
        if remarks is None:
            return
        if not remarks and output.changes.has_odd_nans and not output.was_read_before:
            self._partial_writers.add(launch.kernel.symbol)
            output.changes.made.clear()
            launch.count("outputs that nan left unchecked, since their NaN may be left over from an earlier tensor")
            return
        unchecked = [use.name for use in untyped]
        inputs = ", and ".join(remarks[:3]) or "the inputs were finite"
        inputs += f", apart from {', '.join(unchecked[:8])} of unknown dtype" if unchecked else ""
        self._check.report(launch, output.writers[0].name, kind, f"{output.describe(kind, tally)}; {inputs}")

    def _bad_inputs(
        self, launch: interpose.Launch, kind: str, made: Tally, inputs: list[FloatTensor]
    ) -> list[str] | None:
        """A remark on each input that was not finite. None if one of them explains the result."""
        remarks = []
        for tensor in inputs:
            if not (tensor.writers or tensor.was_read_before):
                tensor.read_before()  # it is still as it was
            is_alone = has_no_neighbours(tensor.buffer)
            for cause, held in tensor.changes.held.items():
                is_cause = cause in _CAUSES[kind]
                if cause == UNWRITTEN and (not is_cause or tensor.changes.written):
                    continue
                if is_cause and self._known.explain(tensor.buffer, cause):
                    return None
                if is_cause and cause != UNWRITTEN and is_alone:
                    self._note_outside_cause(launch, tensor.name, cause, held)
                    return None
                if is_alone or held.first <= made.last:
                    what = "never-written elements" if cause == UNWRITTEN else cause
                    doubt = "" if is_alone else " (perhaps a neighbour's: its size is inexact)"
                    remarks.append(f"{tensor.name} held {what} from index {held.first:,}{doubt}")
            for old in tensor.changes.replaced.values():
                others = f", and {old.count - 1:,} more," if old.count > 1 else ""
                remarks.append(f"{tensor.name} held {old.first_value} at index {old.first:,}{others} before the launch")
        return remarks

    def _note_outside_cause(self, launch: interpose.Launch, name: str, cause: str, held: Tally) -> None:
        if self._check.is_first(launch, "outside"):
            launch.warn(
                f"nan: {name} of launch #{launch.index} held {cause} from index {held.first:,}, and passed it "
                "on; it came from a copy, or from a kernel or buffer that was not checked"
            )


def _has_scalar(launch: interpose.Launch, kind: str, dtype: str) -> bool:
    """A kernel that is given NaN or Inf as a number, to fill or mask with, is meant to write it."""
    values = [argument.typed for argument in launch.args if argument.slot.is_pointer is False]
    # aclnn sends a scalar as a host input of the tensor's dtype. What follows its first element may be stale.
    element = interpose.numpy_dtype(dtype)
    for argument in launch.args:
        if argument.slot.kind != "tiling" and len(data := argument.host_data or b"") >= element.itemsize:
            values.append(float(numpy.frombuffer(data, element, 1)[0].real))
    return any(map(math.isnan if kind == NAN else math.isinf, _floats(values)))


def _floats(value: object) -> Iterator[float]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _floats(inner)
    elif isinstance(value, float):
        yield value


def setup(options: interpose.Options) -> None:
    Nan(options)
