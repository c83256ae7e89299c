"""Finds the launch whose inputs are finite and whose outputs are not."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import interpose
from interpose import Check, Use
from interpose.checks.non_finite import INF, NAN, UNWRITTEN, UPDATED, Changes, Tally, can_be_nan

_WORD = 8
_TENSOR_ALIGNMENT = 256
_NO_TENSORS = ("workspace", "tiling")
_CAUSES = {NAN: (NAN, UNWRITTEN), INF: (NAN, INF)}


class _Tensor:
    """The arguments that share an address and a floating-point type."""

    def __init__(self, using: list[Use], others: Sequence[Use]) -> None:
        self.using = using
        self.writers = [use for use in using if not use.is_read_only]
        self.is_input = any(use.slot.kind != "output" for use in using)
        buffer = max((use.buffer for use in using), key=lambda each: (each.exact, each.size))
        self.buffer = buffer if buffer.exact else replace(buffer, size=self._room(buffer, others))
        self.changes = Changes(buffer.address, buffer.dtype or "")

    def _room(self, buffer: interpose.Buffer, others: Sequence[Use]) -> int:
        """In a pool a tensor ends where the next begins, though an output may well overlap an input."""
        ends = (
            other.buffer.address - buffer.address
            for other in others
            if other.buffer.address > buffer.address
            and _may_start_a_tensor(other)
            and not (self.writers and other.is_read_only and other.buffer.dtype == buffer.dtype)
        )
        return min([buffer.size, *ends])

    @property
    def has_no_neighbours(self) -> bool:
        buffer = self.buffer
        return buffer.exact or (buffer.size == buffer.allocation.size and not buffer.allocation.may_be_pool)

    def chunks(self) -> Iterator[tuple[int, bytearray]]:
        offset = 0
        for chunk in self.buffer.chunks():
            yield offset, chunk
            offset += len(chunk)

    def outcome(self) -> dict[str, Tally]:
        found = dict(self.changes.made)
        # Of an inexact size, what the launch left alone may be a neighbour, or simply spare.
        if self.buffer.exact and self.changes.written and UNWRITTEN in self.changes.held:
            found[UNWRITTEN] = self.changes.held[UNWRITTEN]
        return found

    def describe(self, kind: str, tally: Tally) -> str:
        elements, buffer = f"{tally.count:,} element{'s' * (tally.count != 1)}", self.buffer
        what = {
            UNWRITTEN: f"has {elements} that nothing has ever written",
            UPDATED: f"has {elements} that the kernel updated although nothing had written them",
        }.get(kind, f"got {tally.count:,} {kind}")
        return f"({buffer.dtype}, from the {buffer.dtype_source}) {what}, the first at index {tally.first:,}"


class Nan:
    def __init__(self, options: interpose.Options) -> None:
        options.allow("dump", "inf")
        self._kinds = (NAN, UPDATED, UNWRITTEN, *[INF] * options.switch("inf", default=True))
        self._check = Check("nan", options, self._examine)
        self._accounted_for: set[tuple[int, bool]] = set()  # (serial, is Inf): a finding covers what is in there

    def _examine(self, launch: interpose.Launch) -> Iterator[None]:
        using = Check.uses(launch)
        untyped = [use for use in using if use.buffer.dtype is None and use.slot.kind not in _NO_TENSORS]
        if untyped:
            launch.count("buffers that nan left unchecked for lack of a --dtype", len(untyped))
        tensors = _tensors(using)
        for tensor in tensors:
            if tensor.buffer.window < tensor.buffer.size:
                launch.count("buffers that nan checked only up to --max-buffer")
            for offset, chunk in tensor.chunks():
                (tensor.changes.before if tensor.writers else tensor.changes.unchanged)(offset, chunk)
        yield
        if launch.status != 0:
            return
        outputs = [tensor for tensor in tensors if tensor.writers]
        for tensor in outputs:
            for offset, chunk in tensor.chunks():
                tensor.changes.after(offset, chunk)
        for tensor in outputs:
            outcome = tensor.outcome()
            if kind := next((kind for kind in self._kinds if kind in outcome), None):
                self._judge(launch, tensor, kind, outcome[kind], tensors, untyped)
                self._accounted_for.add((tensor.buffer.allocation.serial, kind == INF))

    def _judge(
        self,
        launch: interpose.Launch,
        output: _Tensor,
        kind: str,
        tally: Tally,
        tensors: list[_Tensor],
        untyped: list[Use],
    ) -> None:
        """Report it, unless the launch only passed on what it was given."""
        if kind in (UPDATED, UNWRITTEN):
            self._check.report(launch, output.writers[0].name, kind, output.describe(kind, tally))
            return
        if _has_scalar(launch, kind):
            return
        # An earlier kernel of the graph may have spoilt an input since we read it.
        if launch.spans_graph and any(self._is_accounted_for(tensor.buffer, kind) for tensor in tensors):
            return
        remarks = []
        for tensor in tensors:
            use = tensor.using[0]
            for cause, held in tensor.changes.held.items() if tensor.is_input else ():
                is_cause = cause in _CAUSES[kind]
                if cause == UNWRITTEN and (not is_cause or tensor.changes.written):
                    continue
                if is_cause and self._is_accounted_for(tensor.buffer, cause):
                    return
                if is_cause and cause != UNWRITTEN and tensor.has_no_neighbours:
                    self._note_outside_cause(launch, use, cause, held)
                    return
                if tensor.has_no_neighbours or held.first <= tally.last:
                    what = "never-written elements" if cause == UNWRITTEN else cause
                    doubt = "" if tensor.has_no_neighbours else " (perhaps a neighbour's: its size is inexact)"
                    remarks.append(f"{use.name} held {what} from index {held.first:,}{doubt}")
        untyped = [use for use in untyped if use.slot.kind != "output"]
        if any(self._is_accounted_for(use.buffer, kind) for use in untyped):
            return
        unchecked = [use.name for use in untyped]
        inputs = ", and ".join(remarks[:3]) or "the inputs were finite"
        inputs += f", apart from {', '.join(unchecked[:8])} of unknown dtype" if unchecked else ""
        self._check.report(launch, output.writers[0].name, kind, f"{output.describe(kind, tally)}; {inputs}")

    def _is_accounted_for(self, buffer: interpose.Buffer, kind: str) -> bool:
        return (buffer.allocation.serial, kind == INF) in self._accounted_for

    def _note_outside_cause(self, launch: interpose.Launch, use: Use, cause: str, held: Tally) -> None:
        if self._check.is_news(launch, "outside"):
            launch.warn(
                f"nan: {use.name} of launch #{launch.index} held {cause} from index {held.first:,}, and passed it "
                "on; it came from a copy, or from a kernel or buffer that was not checked"
            )


def _may_start_a_tensor(use: Use) -> bool:
    """In an undeclared struct, a small field with stale padding can pass for a pointer into the middle of one."""
    is_guess = use.slot.size > _WORD and use.slot.layout is None and not use.buffer.dtype
    return not is_guess or use.buffer.address % _TENSOR_ALIGNMENT == 0


def _tensors(using: list[Use]) -> list[_Tensor]:
    groups: dict[tuple[int, str], list[Use]] = {}
    neighbours: dict[int, list[Use]] = {}
    for use in using:
        neighbours.setdefault(use.buffer.allocation.address, []).append(use)
        if use.buffer.dtype and can_be_nan(use.buffer.dtype) and use.slot.kind not in _NO_TENSORS:
            groups.setdefault((use.buffer.address, use.buffer.dtype), []).append(use)
    return [_Tensor(group, neighbours[group[0].buffer.allocation.address]) for group in groups.values()]


def _has_scalar(launch: interpose.Launch, kind: str) -> bool:
    """A kernel that is given NaN or Inf as a number, to fill or mask with, is meant to write it."""
    values = [argument.typed for argument in launch.args if argument.slot.is_pointer is False]
    return any(map(math.isnan if kind == NAN else math.isinf, _floats(values)))


def _floats(value: object) -> Iterator[float]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _floats(inner)
    elif isinstance(value, float):
        yield value


def setup(options: interpose.Options) -> None:
    Nan(options)
