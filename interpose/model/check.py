"""What the checks share: they see a launch and a graph's kernels alike, and say each thing once."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from interpose.datatypes.layouts import points_to_const
from interpose.errors import Unavailable
from interpose.model import frames, hooks
from interpose.model.launch import GraphLaunch, Launch
from interpose.model.memory import Buffer
from interpose.model.options import Options
from interpose.model.slots import Slot

_POINTER_TO_CONST = re.compile(r"[^*]*\bconst\b[^*<>]*\*[^*]*")
Body = Callable[[Sequence[Launch], Launch | GraphLaunch], Iterator[None] | None]


class Use(NamedTuple):
    """One buffer that a launch's argument points to."""

    launch: Launch
    name: str
    slot: Slot
    buffer: Buffer

    @property
    def is_read_only(self) -> bool:
        slot = self.slot
        if slot.kind in ("input", "tiling"):
            return True
        if slot.layout and not slot.is_pointer:
            return points_to_const(slot.layout, (self.buffer.pointer_offset or 0) - slot.offset)
        return bool(_POINTER_TO_CONST.fullmatch(slot.type_name or ""))


class Check:
    """Calls `body` with the selected launches that are about to run, and with the event that runs them."""

    def __init__(self, name: str, options: Options, body: Body, *, inputs_get_lost: bool = True) -> None:
        self._name = name
        self._body = body
        self._dumps = options.switch("dump", default=False)
        self._dumps_ahead = self._dumps and inputs_get_lost
        self._captured: set[int] = set()
        self._said: set[object] = set()
        hooks.on_launch(self._on_launch)
        hooks.on_graph_launch(self._on_graph_launch)

    def _on_launch(self, launch: Launch) -> Iterator[None]:
        if launch.captured:
            self._captured.add(launch.index)
        else:
            yield from self._run([launch], launch)

    def _on_graph_launch(self, graph: GraphLaunch) -> Iterator[None]:
        launches = [launch for launch in graph.launches if launch.index in self._captured]
        if launches and not launches[0].captured:
            yield from self._run(launches, graph)

    def _run(self, launches: Sequence[Launch], event: Launch | GraphLaunch) -> Iterator[None]:
        try:
            for launch in launches if self._dumps_ahead else ():
                launch.dump(only_if_reported=True)
            yield from self._body(launches, event) or ()
        except Unavailable:  # after a fault or a timeout, which the crash report explains
            event.count(f"launches that {self._name} could not check, since the device did not answer")

    @staticmethod
    def uses(launches: Sequence[Launch]) -> list[Use]:
        """A pointer in a struct is named by its offset, and one in a list by its position."""
        found = []
        for launch in launches:
            for argument in launch.args:
                for position, buffer in enumerate(argument.buffers):
                    if buffer.allocation.kind == "graph":
                        launch.count("buffers left unchecked, since a graph allocates them")
                        continue
                    offset = (buffer.pointer_offset or 0) - argument.offset
                    inner = f"[{position}]" if offset >= argument.size else f"+{offset}" if argument.size > 8 else ""
                    found.append(Use(launch, argument.label + inner, argument.slot, buffer))
        return found

    def is_news(self, launch: Launch, *kind: object) -> bool:
        key = (launch.kernel.code_hash, launch.kernel.symbol, *kind)
        is_new = key not in self._said
        self._said.add(key)
        return is_new

    def report(self, event: Launch | GraphLaunch, use_of: Sequence[Use], what: str, text: str) -> None:
        """`use_of` lists who could have done it. In a graph that can be several kernels."""
        launch, name = use_of[0][:2]
        others = {use.launch.index: use for use in use_of if use.launch is not launch}.values()
        if others:
            rivals = ", ".join(
                f"{use.name} of #{use.launch.index} {use.launch.kernel.label}" for use in list(others)[:8]
            )
            text += f"; the graph is checked as a whole, so it may instead have been {rivals}"
        self.report_argument(event, launch, name, what, text)

    def report_argument(self, event: Launch | GraphLaunch, launch: Launch, name: str, what: str, text: str) -> None:
        if not self.is_news(launch, name, what):
            launch.count(f"repeats of findings of {self._name}")
            return
        if self._dumps and (folder := launch.dump()):
            text += f"\nsaved in {frames.shortest(str(folder))}"
        launch.report(f"{name} {text}" if event is launch else f"in graph launch #{event.index}, {name} {text}")
