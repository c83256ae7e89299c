"""What the checks share: the buffers that a launch uses, and saying each thing once."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from interpose.datatypes.layouts import points_to_const
from interpose.errors import Unavailable
from interpose.model import frames, hooks
from interpose.model.launch import Launch
from interpose.model.memory import Buffer
from interpose.model.options import Options
from interpose.model.slots import Slot

_POINTER_TO_CONST = re.compile(r"[^*]*\bconst\b[^*<>]*\*[^*]*")
Body = Callable[[Launch], Iterator[None] | None]


class Use(NamedTuple):
    """One buffer that a launch's argument points to."""

    name: str
    slot: Slot
    buffer: Buffer

    @property
    def is_read_only(self) -> bool:
        slot = self.slot
        if slot.kind in ("input", "tiling") or self.buffer.role == "input":
            return True
        if slot.layout and not slot.is_pointer:
            return points_to_const(slot.layout, (self.buffer.pointer_offset or 0) - slot.offset)
        return bool(_POINTER_TO_CONST.fullmatch(slot.type_name or ""))


class Check:
    """Calls `body` with each selected launch that runs, in a graph or not. If it yields, the kernel runs there.

    With `dumps_in_advance`, the option `dump` saves the inputs before the kernel, in case there will be a finding.
    With `sees_captures`, `body` also gets the launches that go into a graph. A check that changes launches needs that.
    """

    def __init__(
        self, name: str, options: Options, body: Body, *, dumps_in_advance: bool = True, sees_captures: bool = False
    ) -> None:
        self._name = name
        self._body = body
        self._sees_captures = sees_captures
        self._dumps = options.switch("dump", default=False)
        self._dumps_ahead = self._dumps and dumps_in_advance
        self._said: set[object] = set()
        os.register_at_fork(after_in_child=self._forget)

        def hook(launch: Launch) -> Iterator[None]:
            return self._on_launch(launch)

        hook.__name__ = name  # findings begin with it
        hooks.on_launch(in_graphs=True)(hook)

    def _forget(self) -> None:
        """A forked child reports for itself."""
        self._said.clear()

    def _on_launch(self, launch: Launch) -> Iterator[None]:
        if launch.captured and not self._sees_captures:
            return
        try:
            if self._dumps_ahead and not launch.captured:
                launch.dump(only_if_reported=True)
            yield from self._body(launch) or ()
        except Unavailable:  # after a fault or a timeout, which the crash report explains
            if not launch.captured:
                launch.count(f"launches that {self._name} could not check, since the device did not answer")

    @staticmethod
    def uses(launch: Launch) -> list[Use]:
        """A pointer in a struct is named by its offset, and one in a list by its position."""
        found = []
        for argument in launch.args:
            for position, buffer in enumerate(argument.buffers):
                if buffer.allocation.kind == "graph":
                    launch.count("buffers left unchecked, since a graph allocates them")
                    continue
                offset = (buffer.pointer_offset or 0) - argument.offset
                inner = f"[{position}]" if offset >= argument.size else f"+{offset}" if argument.size > 8 else ""
                found.append(Use(argument.label + inner, argument.slot, buffer))
        return found

    def is_first(self, launch: Launch, *kind: object) -> bool:
        """True the first time that it is asked about this kernel and this kind of thing."""
        key = (launch.kernel.code_hash, launch.kernel.symbol, *kind)
        is_new = key not in self._said
        self._said.add(key)
        return is_new

    def report(self, launch: Launch, name: str, kind: str, text: str) -> None:
        """Report `text` about the argument `name`, once for each kernel, argument and `kind`. Repeats are counted."""
        if not self.is_first(launch, name, kind):
            launch.count(f"repeats of findings of {self._name}")
            return
        if launch.spans_graph and launch.status is not None:
            text += "; the check spans the whole graph, so another of its kernels may have done it"
        if self._dumps and (folder := launch.dump()):
            text += f"\nsaved in {frames.shortest(str(folder))}"
        launch.report(f"in graph launch #{launch.graph.index}, {name} {text}" if launch.graph else f"{name} {text}")
