"""Turns the calls that give or order work into steps. docs/races.md lists the rules."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Literal

from interpose.model.memory import Allocation
from interpose.model.operations import Region, Step, Stream
from interpose.runtimes.callers import OwnThread
from interpose.runtimes.shim import ON_STREAM, WHOLE_DEVICE, Call, Entry, Passing, Shim, Task


class Ordering(ABC):
    """Where a rule is not certain, it orders more: that can hide a race, but cannot make one up."""

    #: See `Stream.calls`.
    calls: tuple[str, str, str]

    def __init__(self, shim: Shim) -> None:
        self.shim = shim
        self.here = OwnThread(shim)
        self.streams: dict[object, Stream] = {}  # by handle, or by what else tells a built-in stream
        self._events: dict[int, int] = {}  # those that were recorded: the graph that captured the record, or 0
        self._shared: set[int] = set()  # events that a graph or another process may record or wait for
        self._notifies: dict[int, int] = {}  # records minus waits
        self._graphs_may_order = False

    # What each vendor says

    @abstractmethod
    def stream(self, handle: int, device: int) -> Stream: ...

    def before_work(self, stream: Stream) -> list[Step]:
        """The waits that the runtime adds by itself."""
        return []

    @abstractmethod
    def transfer(self, entry: Entry, call: Call, device: int) -> list[Step]:
        """A copy or a fill."""

    @abstractmethod
    def allocate(self, entry: Entry, call: Call, allocation: Allocation) -> list[Step]: ...

    @abstractmethod
    def free(self, entry: Entry, call: Call, allocation: Allocation) -> list[Step]: ...

    def is_finished(self, entry: Entry, call: Call) -> bool:
        """Whether a wait or a query that succeeded says so."""
        return True

    def wait_for_unrecorded(self, stream: Stream | None) -> list[Step]:
        return []

    # What they share

    def launch(self, entry: Entry, call: Call, handle: int, device: int) -> list[Step]:
        stream = self.stream(handle, device)
        steps = self.before_work(stream)
        steps.append(Step("run", stream))
        return self.unfollowed(stream, steps) if self._graphs_may_order and entry.variety == Passing.GRAPH else steps

    def call(self, entry: Entry, call: Call, device: int) -> list[Step]:
        task = entry.variety
        if task == Task.GRAPH_NODE or (call.graph and entry.form & ON_STREAM):
            self._note_in_graph(entry, call)
            return []
        if task in (Task.COPY, Task.FILL, Task.OTHER_COPY):
            return self.transfer(entry, call, device)
        if not entry.form & ON_STREAM:
            return self._on_host(entry, call, device)
        stream = self.stream(self.shim.stream_of(call), device)
        return self.before_work(stream) + self._on_stream(task, call, stream)

    def _on_stream(self, task: int, call: Call, stream: Stream) -> list[Step]:
        match task:
            case Task.RECORD:
                return self.record(stream, call.event)
            case Task.WAIT_EVENT:
                return self._wait_for_event(stream, call.event)
            case Task.RESET_EVENT:
                return self._forget_event(call.event)
            case Task.NOTIFY:
                self._notifies[call.event] = self._notifies.get(call.event, 0) + 1
                return self.record(stream, call.event)
            case Task.WAIT_NOTIFY:
                # A wait takes up one record, which may be still to come.
                self._notifies[call.event] = left = self._notifies.get(call.event, 0) - 1
                return [Step("unknown", stream)] if left else self._wait_for_event(stream, call.event)
            case Task.WAIT_VALUE:
                return [Step("unknown", stream)]
            case Task.WRITE_VALUE:
                return [Step("signal", stream)]
            case Task.CALLBACK:
                return self.unfollowed(stream, [])
        return []

    def _on_host(self, entry: Entry, call: Call, device: int) -> list[Step]:
        match entry.variety:
            case Task.WAIT_STREAM if entry.form & WHOLE_DEVICE:
                return self.wait_for_device(device)
            case Task.WAIT_STREAM if self.is_finished(entry, call):
                stream = self.stream(self.shim.stream_of(call), device)
                return [*self.before_work(stream), Step("wait", None, stream)]
            case Task.WAIT_EVENT if self.is_finished(entry, call):
                return self._wait_for_event(None, call.event)
            case Task.TIME_EVENTS:
                return self._wait_for_event(None, call.start_event) + self._wait_for_event(None, call.stop_event)
            case Task.RESET_EVENT:
                self._notifies.clear()
            case Task.MAY_WAIT:
                return [Step("unknown", None)]
            case Task.SHARE_EVENT:
                self._shared.add(call.event or call.result)
            case Task.DESTROY_EVENT:
                self._shared.discard(call.event)
                self._notifies.pop(call.event, None)
                return self._forget_event(call.event)
            case Task.DESTROY_STREAM:
                return self.end_streams([call.stream])
            case 0:  # a reset has no task
                return self.end_streams(self.streams)
        return []

    def _note_in_graph(self, entry: Entry, call: Call) -> None:
        """A record and a wait in one capture only make an edge. Other such nodes reach out of their graph."""
        if entry.variety == Task.RECORD and "WithFlag" not in entry.name:
            self._events[call.event] = call.graph
            self._shared.add(call.event)
        elif entry.variety == Task.WAIT_EVENT:
            self._graphs_may_order |= self._events.get(call.event) != call.graph
        elif entry.variety not in (Task.COPY, Task.FILL, Task.OTHER_COPY, Task.OTHER_WORK):
            self._graphs_may_order = True

    def record(self, stream: Stream, event: int) -> list[Step]:
        self._events[event] = 0
        return [Step("record", stream, event)] + [Step("signal", stream)] * (event in self._shared)

    def _wait_for_event(self, stream: Stream | None, event: int) -> list[Step]:
        if event in self._shared:
            return [Step("unknown", stream)]
        return [Step("wait", stream, event)] if event in self._events else self.wait_for_unrecorded(stream)

    def _forget_event(self, event: int) -> list[Step]:
        return [] if self._events.pop(event, None) is None else [Step("forget", None, event)]

    def wait_for_device(self, device: int) -> list[Step]:
        """A negative number stands for all."""
        return [Step("wait", None, each) for each in self.streams.values() if device < 0 or each.device in (device, -1)]

    def end_streams(self, keys: Iterable[object]) -> list[Step]:
        """Both runtimes let a stream finish before they destroy it."""
        ended = [self.streams.pop(key) for key in list(keys) if key in self.streams]
        return [step for stream in ended for step in (Step("wait", None, stream), Step("forget", None, stream))]

    @staticmethod
    def unfollowed(stream: Stream, steps: list[Step]) -> list[Step]:
        """For work that may wait for anything, and tell anyone of its end."""
        return [Step("unknown", stream), *steps, Step("signal", stream)]

    @staticmethod
    def freeing(stream: Stream | None, call: Call, allocation: Allocation) -> Step:
        return Step(
            "run", stream, None, (Region("the memory", "free", call.address, call.size or allocation.size, allocation),)
        )

    def regions(self, entry: Entry, call: Call) -> tuple[Region | None, Region | None]:
        """The destination and the source, each None where it is in no allocation. Of rows with gaps, only the first."""
        size = call.size * (4 if "D32" in entry.name else 2 if "D16" in entry.name else 1)

        def region(name: str, access: Literal["read", "write"], address: int, pitch: int) -> Region | None:
            allocation = self.shim.find_allocation(address) if address else None
            rows = 1 if not pitch else call.rows if pitch == size else min(call.rows, 1)
            return allocation and Region(name, access, address, size * rows, allocation)

        return (
            region("its destination", "write", call.destination, call.destination_pitch),
            region("its source", "read", call.source, call.source_pitch),
        )
