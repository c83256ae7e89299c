"""What the checks share: they see a launch and a graph's kernels alike, and say each thing once."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import interpose
from interpose.datatypes.layouts import points_to_const
from interpose.model import frames
from interpose.model.formatting import labelled
from interpose.model.slots import Slot

_POINTER_TO_CONST = re.compile(r"[^*]*\bconst\b[^*<>]*\*[^*]*")
Body = Callable[[Sequence[interpose.Launch], "interpose.Launch | interpose.GraphLaunch"], "Iterator[None] | None"]


class Use(NamedTuple):
    """One buffer that a launch's argument points to."""

    launch: interpose.Launch
    name: str
    slot: Slot
    buffer: interpose.Buffer

    @property
    def is_read_only(self) -> bool:
        slot = self.slot
        if slot.kind in ("input", "tiling"):
            return True
        if slot.layout and not slot.is_pointer:
            return points_to_const(slot.layout, (self.buffer.pointer_offset or 0) - slot.offset)
        return bool(_POINTER_TO_CONST.fullmatch(slot.type_name or ""))


def named_arguments(launch: interpose.Launch) -> Iterator[tuple[str, interpose.Argument]]:
    arguments = list(launch.args)
    return zip((name for name, _ in labelled([each.slot for each in arguments])), arguments, strict=True)


def uses(launches: Sequence[interpose.Launch]) -> list[Use]:
    """A pointer in a struct is named by its offset, and one in a list by its position."""
    found = []
    for launch in launches:
        for name, argument in named_arguments(launch):
            for position, buffer in enumerate(argument.buffers):
                if buffer.allocation.kind == "graph":
                    launch.count("buffers left unchecked, since a graph allocates them")
                    continue
                offset = (buffer.pointer_offset or 0) - argument.offset
                inner = f"[{position}]" if offset >= argument.size else f"+{offset}" if argument.size > 8 else ""
                found.append(Use(launch, name + inner, argument.slot, buffer))
    return found


def call_site(event: interpose.AllocationCall) -> str:
    return next(iter(frames.telling([frame._asdict() for frame in event.stack], 1)), "an unknown place")


def described(allocation: interpose.Allocation) -> str:
    return f"alloc{allocation.serial} ({allocation.size:,} bytes)"


class Check:
    """Calls `body` with the selected launches that are about to run, and with the event that runs them."""

    def __init__(self, name: str, options: interpose.Options, body: Body, *, inputs_get_lost: bool = True) -> None:
        self._name = name
        self._body = body
        self._dumps = options.switch("dump", default=False)
        self._dumps_ahead = self._dumps and inputs_get_lost
        self._captured: set[int] = set()
        self._said: set[object] = set()
        interpose.on_launch(self._on_launch)
        interpose.on_graph_launch(self._on_graph_launch)

    def _on_launch(self, launch: interpose.Launch) -> Iterator[None]:
        if launch.captured:
            self._captured.add(launch.index)
        else:
            yield from self._run([launch], launch)

    def _on_graph_launch(self, graph: interpose.GraphLaunch) -> Iterator[None]:
        launches = [launch for launch in graph.launches if launch.index in self._captured]
        if launches and not launches[0].captured:
            yield from self._run(launches, graph)

    def _run(
        self, launches: Sequence[interpose.Launch], event: interpose.Launch | interpose.GraphLaunch
    ) -> Iterator[None]:
        try:
            for launch in launches if self._dumps_ahead else ():
                launch.dump(only_if_reported=True)
            yield from self._body(launches, event) or ()
        except interpose.Unavailable:  # after a fault or a timeout, which the crash report explains
            event.count(f"launches that {self._name} could not check, since the device did not answer")

    def is_news(self, launch: interpose.Launch, *kind: object) -> bool:
        key = (launch.kernel.code_hash, launch.kernel.symbol, *kind)
        is_new = key not in self._said
        self._said.add(key)
        return is_new

    def report(
        self, event: interpose.Launch | interpose.GraphLaunch, use_of: Sequence[Use], what: str, text: str
    ) -> None:
        """`use_of` lists who could have done it. In a graph that can be several kernels."""
        launch, name = use_of[0][:2]
        others = {use.launch.index: use for use in use_of if use.launch is not launch}.values()
        if others:
            rivals = ", ".join(
                f"{use.name} of #{use.launch.index} {use.launch.kernel.label}" for use in list(others)[:8]
            )
            text += f"; the graph is checked as a whole, so it may instead have been {rivals}"
        self.report_argument(event, launch, name, what, text)

    def report_argument(
        self, event: interpose.Launch | interpose.GraphLaunch, launch: interpose.Launch, name: str, what: str, text: str
    ) -> None:
        if not self.is_news(launch, name, what):
            launch.count(f"repeats of findings of {self._name}")
            return
        if self._dumps and (folder := launch.dump()):
            text += f"\nsaved in {frames.shortest(str(folder))}"
        launch.report(f"{name} {text}" if event is launch else f"in graph launch #{event.index}, {name} {text}")
