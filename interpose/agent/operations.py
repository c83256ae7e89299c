"""Hooks for `on_operation`. Each becomes one hook at every kind of call that orders work, which only `rank` narrows."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from typing import Any

from interpose.agent.allocations import LiveAllocationCall
from interpose.agent.events import LiveEvent, LiveStreamEvent
from interpose.agent.loading import Hook
from interpose.agent.process import Process
from interpose.errors import Unavailable
from interpose.model.operations import Operation, Step
from interpose.model.selectors import Selectors
from interpose.runtimes.ordering import Ordering
from interpose.runtimes.runtime import runtime_named
from interpose.runtimes.shim import Entry, Upcall

_NO_WAITS = Unavailable("an on_operation hook cannot wait for the device")


class OtherCall(LiveEvent):
    """A copy, a fill, a reset, or a call on a stream or an event."""

    _status = 0

    def __init__(self, process: Process, address: int) -> None:
        self._process, self._address = process, address
        upcall = Upcall.from_address(address)
        self._call = upcall.call.contents
        self._number: int = upcall.device
        self._called = process.shim.entry_of(self._call)

    @property
    def _entry(self) -> Entry:
        return self._called

    @property
    def device(self) -> int:
        return self._number

    def _wait(self) -> None:
        self._wait_for(self._call.stream)


def enter(process: Process, hooks: list[Hook], address: int, _record: None) -> None:
    event = OtherCall(process, address)
    event.run_hooks(hooks)
    event._address = 0


def expanded(hook: Hook) -> list[Hook]:
    if hook.event != "on_operation":
        return [hook]
    follower = _Follower(hook)
    functions: dict[str, Callable[[Any], object]] = {
        "on_launch": follower.launch,
        "on_graph_launch": follower.launch,
        "on_allocate": follower.allocate,
        "on_free": follower.free,
        "on_other_call": follower.other_call,
    }
    return [Hook(hook.name, *each, given=Selectors(rank=hook.given.rank)) for each in functions.items()]


class _Follower:
    def __init__(self, hook: Hook) -> None:
        self._function = hook.function
        self._orderings: dict[str, Ordering] = {}
        self._lock = threading.Lock()  # steps mean nothing out of their order

    def launch(self, launch: LiveStreamEvent) -> Iterator[None]:
        yield
        if launch._status == 0 and not launch.captured:
            entry, logged, call = launch._entry, launch._record, launch._upcall.call.contents
            with self._lock:
                self._tell(launch, self._ordering(launch, entry).launch(entry, call, logged.stream, logged.device))

    def allocate(self, event: LiveAllocationCall) -> Iterator[None]:
        yield
        if event.allocation:
            entry, call = event._entry, event._upcall.call.contents
            with self._lock:
                self._tell(event, self._ordering(event, entry).allocate(entry, call, event.allocation))

    def free(self, event: LiveAllocationCall) -> None:
        """Before the real call: after it, another thread may already have been given the same address."""
        entry, call = event._entry, event._upcall.call.contents
        with self._lock:
            self._tell(event, self._ordering(event, entry).free(entry, call, event._allocation))

    def other_call(self, event: OtherCall) -> None:
        with self._lock:
            self._tell(event, self._ordering(event, event._called).call(event._called, event._call, event._number))

    def _ordering(self, event: LiveEvent, entry: Entry) -> Ordering:
        if entry.runtime not in self._orderings:
            self._orderings[entry.runtime] = runtime_named(entry.runtime).ordering(event._process.shim)
        return self._orderings[entry.runtime]

    def _tell(self, event: LiveEvent, steps: list[Step]) -> None:
        if steps:
            waited, event._waited = event._waited, _NO_WAITS
            try:
                self._function(Operation(event, steps))
            finally:
                event._waited = waited
