"""One kernel in one launch of a graph."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Iterator
from typing import Any

from interpose.agent.events import LiveStreamEvent
from interpose.agent.graphs import Member
from interpose.agent.launch import LiveLaunch, Tables
from interpose.agent.scratch import Lease
from interpose.caching import cached_property
from interpose.errors import Refused, Unavailable
from interpose.model import record
from interpose.model.launch import GraphLaunch
from interpose.model.record import ArgumentBlock
from interpose.runtimes.device import Device
from interpose.runtimes.editor import Edits
from interpose.runtimes.graphs import SteppedLaunch
from interpose.runtimes.shim import Call, Upcall


class GraphEvent(LiveStreamEvent, GraphLaunch):
    """What a kernel needs of its graph's launch."""

    _tables: Tables


class _InGraph(LiveLaunch):
    """By itself it sees the device before and after the whole graph, and cannot be changed."""

    def __init__(self, graph: GraphEvent, member: Member) -> None:
        self._graph, self._member, self._tables = graph, member, graph._tables
        self._process, self._state, self._data = graph._process, member.state, member.data
        self._facts, self._sources, self.notes = member.facts, member.sources, member.notes
        own, running = record.decode(member.data), graph._record
        flags = own.flags & ~record.CAPTURED | running.flags & record.CAPTURED
        self._record = own._replace(flags=flags, time=running.time, stream=running.stream, device=running.device)

    @property
    def graph(self) -> GraphLaunch:
        return self._graph

    @property
    def spans_graph(self) -> bool:
        return True

    @property
    def _identity(self) -> dict[str, Any]:
        return {**super()._identity, "graph_launch": self._graph.index}

    @cached_property
    def _original(self) -> ArgumentBlock:
        """Arguments on the device can change between two launches of a graph."""
        return self._from_device() if self._member.arguments is None else self._member.arguments

    @property
    def _call(self) -> Call:
        return self._member.call

    def _wait(self) -> None:
        self._graph.wait()

    def _editable(self) -> Edits:
        self._check_changeable()
        return super()._editable()

    def _lease(self, size: int) -> Lease:
        self._check_changeable()
        return super()._lease(size)

    def _check_changeable(self) -> None:
        raise Refused(
            "a graph's kernels cannot be changed at its launch: change them in on_launch, as they are captured"
        )


def _shared(name: str) -> Any:
    return property(lambda self: getattr(self._graph, name))


class ListedKernel(_InGraph):
    """For the hooks of `on_graph_launch`. It is as hooks left it when it was captured."""

    _address, _hook, _returned, _status = map(_shared, ("_address", "_hook", "_returned", "_status"))

    def __init__(self, graph: GraphEvent, member: Member) -> None:
        super().__init__(graph, member)
        self._edits, self._scratch = member.result.edits, member.result.scratch


class RunningKernel(_InGraph):
    """For the hooks of `on_launch`. Without a stepped launch, it spans the graph.

    It starts as the application gave it. A hook that changed it when it was captured may do so again, but that only
    gives the hook its buffers back: the graph keeps the change as it was first made.
    """

    def __init__(self, graph: GraphEvent, member: Member, stepped: SteppedLaunch | None) -> None:
        super().__init__(graph, member)
        self._stepped = stepped
        self._spare_leases: Iterator[Lease] | None = None  # while such a hook runs
        geometry = self._record.geometry
        is_fixed = member.changes or geometry.has_partial_blocks  # which a node's parameters cannot express
        call = stepped.editable_call(member.call) if stepped and not is_fixed else None
        self._is_editable = call is not None
        self._own_call = call = call or Call.from_buffer_copy(member.call)
        call.grid[:], call.block[:], call.shared_memory = geometry.grid, geometry.block, geometry.shared_memory
        call.caller = graph._upcall.call.contents.caller
        self._own_upcall = Upcall(call=ctypes.pointer(call), device=graph._upcall.device)
        self._address = ctypes.addressof(self._own_upcall)

    @property
    def spans_graph(self) -> bool:
        return self._stepped is None

    def run_selected(self, ordinal: int) -> None:
        for selection in self._state.selections:
            change = self._member.changes.get(id(selection.hook))
            if selection.hook.in_graphs and self.is_wanted_by(selection, ordinal):
                self._spare_leases = iter(change.leases) if change else None
                self.run_hooks([selection.hook])
            if change:
                self._edits, self._scratch = change.edits, change.scratch
        self._spare_leases = None
        self._state.note_launch(ordinal)

    def run(self, stepped: SteppedLaunch, position: int) -> None:
        if self._is_editable:
            self.send_edits()
            self._own_call.grid[:] = self._geometry.grid  # a node counts blocks, whatever the captured call counted
        try:
            if self._sent or self._own_upcall.skip:
                stepped.run_changed(position, self._own_call if self._sent else None)
                return
        except Unavailable as error:
            self._refuse_edits(error)
        stepped.run_kernel(position)

    def end(self, status: int) -> None:
        self._own_upcall.status = status
        self.resume(0, None)

    @property
    def has_failed(self) -> bool:
        return isinstance(self._waited, Unavailable)

    def _check_changeable(self) -> None:
        if not self._is_editable and self._spare_leases is None:
            raise Refused(
                "this kernel of a graph can be changed only by a hook that also changed it when it was captured: "
                "leave out skip and count"
            )

    def _lease(self, size: int) -> Lease:
        if self._spare_leases is None:
            return super()._lease(size)
        lease = next(self._spare_leases, None)
        if lease is None or lease.size < size:
            raise Refused("a kernel in a graph has only the buffers that the hook allocated when it was captured")
        self._wait()  # the graph's last launch may still be using it
        return lease

    def _log_edits(self) -> None:
        """The log has one record for the whole graph."""
        self.count("changes to one execution of a graph's kernel, which trace does not show")

    def _wait(self) -> None:
        if self._stepped is None:
            self._graph.wait()
        else:
            self._wait_for(self.stream, self._log_failure)

    def _log_failure(self, status: int) -> None:
        """A wait that succeeds would say that the whole graph has finished."""
        if status:
            self._graph._log_wait(time.monotonic_ns(), status)

    def _poll(self, device: Device, stream: int, seconds: float) -> None:
        assert self._stepped is not None
        self._stepped.wait(seconds)
