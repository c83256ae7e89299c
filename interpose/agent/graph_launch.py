"""A graph on its way to the runtime, and the kernels in it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

from interpose.agent.events import LiveStreamEvent
from interpose.agent.graphs import Member
from interpose.agent.process import Process
from interpose.agent.reading import LaunchReader
from interpose.caching import cached_property
from interpose.errors import Refused
from interpose.model import record
from interpose.model.launch import GraphLaunch, Launch
from interpose.model.record import ArgumentBlock
from interpose.model.slots import Slot
from interpose.runtimes.shim import Call


class LiveGraphLaunch(LiveStreamEvent, GraphLaunch):
    def __init__(self, process: Process, members: Sequence[Member], address: int, data: bytes) -> None:
        self._process, self._members, self._address, self._data = process, members, address, data

    @property
    def _subject(self) -> str:
        return f"graph launch #{self.index}"

    @property
    def _identity(self) -> dict[str, Any]:
        return {"launch": self.index, "kernel": None}

    @cached_property
    def _launches(self) -> list[GraphKernel]:
        return [GraphKernel(self, member) for member in self._members]

    @property
    def launches(self) -> Sequence[Launch]:
        return tuple(self._launches)

    def _after_hooks(self) -> None:
        for launch in vars(self).get("_launches", ()):
            launch._finish_dump()


def _shared(name: str) -> Any:
    return property(lambda self: getattr(self._graph, name))


class GraphKernel(LaunchReader):
    """Before the `yield` it sees the device before the whole graph, and after it, after the whole graph."""

    _address, _hook, _returned, _status = map(_shared, ("_address", "_hook", "_returned", "_status"))

    def __init__(self, graph: LiveGraphLaunch, member: Member) -> None:
        self._graph, self._member = graph, member
        self._process, self._state, self._scratch = graph._process, member.state, member.scratch
        self._facts, self._sources = member.facts, member.sources
        own, running = record.decode(member.data), graph._record
        flags = own.flags & ~record.CAPTURED | running.flags & record.CAPTURED
        self._record = own._replace(flags=flags, stream=running.stream, device=running.device)

    @property
    def graph(self) -> GraphLaunch:
        return self._graph

    @property
    def spans_graph(self) -> bool:
        return True

    @cached_property
    def _original(self) -> ArgumentBlock:
        """Arguments on the device can change between two launches of a graph."""
        if self._record.device_address and not self._member.leases:
            return self._from_device()
        return self._member.edits.block if self._member.edits else self._record.arguments

    @property
    def _slots(self) -> tuple[Slot, ...]:
        return self._member.edits.slots if self._member.edits else self._original_slots

    @property
    def _call(self) -> Call:
        return self._member.call

    def _wait(self) -> None:
        self._graph.wait()

    def _refuse(self, *_arguments: Any, **_keywords: Any) -> NoReturn:
        raise Refused(
            "a graph's kernels cannot be changed at its launch: change them in on_launch, as they are captured"
        )

    _assign = _change_geometry = allocate = append_pointer = swap = skip = _refuse
