"""Keeps track of which kernels each graph holds, since a graph's launch passes through no launch call."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from interpose.agent.kernel_state import KernelState
from interpose.agent.process import Process
from interpose.agent.scratch import Lease, free
from interpose.frameworks.framework import LaunchFacts
from interpose.model.tensors import Source
from interpose.runtimes.adapter import Adapter
from interpose.runtimes.editor import Edits
from interpose.runtimes.shim import Call, Entry, GraphChange, Plan, Upcall


@dataclass(frozen=True, eq=False)
class Member:
    """What is left of a captured launch."""

    state: KernelState
    data: bytes  # its record, as it was sent
    call: Call
    edits: Edits | None
    facts: LaunchFacts
    sources: list[Source]
    scratch: tuple[tuple[int, int], ...]
    leases: tuple[Lease, ...]


@dataclass(eq=False)
class Graph:
    nodes: dict[object, Member | Graph] = field(default_factory=dict)  # only those that hold kernels
    handle: int = 0
    executable: bool = False  # then its nodes go by the handles that they had in its source
    disabled: set[object] = field(default_factory=set)
    plan: Plan | None = None
    is_whole: bool = False  # its capture has ended
    may_be_gone: bool = False  # a reset destroys CANN's graphs without naming them

    @property
    def members(self) -> list[Member]:
        return _members(content for node, content in self.nodes.copy().items() if node not in self.disabled)


class _OnDevice(NamedTuple):
    """Where to ask about a graph."""

    adapter: Adapter
    number: int


def _members(contents: Iterable[Member | Graph]) -> list[Member]:
    return [member for each in contents for member in (each.members if isinstance(each, Graph) else [each])]


class Graphs:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._graphs: dict[int, Graph] = {}
        self._owners: dict[object, int] = {}  # by node: HIP changes one without naming its graph
        self._captures: dict[int, int] = {}  # stream: graph
        self._leasing: set[Member] = set()
        # CANN updates a graph's kernels by the group that they were captured in.
        self._open_groups: dict[int, list[tuple[int, object]]] = {}  # by stream
        self._groups: dict[int, list[tuple[int, object]]] = {}
        self._updates: dict[int, list[tuple[int, object]]] = {}  # by group: the nodes still to come

    def __getitem__(self, handle: int) -> Graph:
        return self._graphs.setdefault(handle, Graph(handle=handle))

    def add(self, member: Member, adapter: Adapter, entry: Entry, stream: int) -> None:
        call = member.call
        place = (
            self._named_place(call) if adapter.names_its_node(entry) else self._captured_place(call, adapter, stream)
        )
        self._put(*place, member)
        if member.leases:  # only now, or another thread could find it in no graph and free them
            self._leasing.add(member)

    def _captured_place(self, call: Call, adapter: Adapter, stream: int) -> tuple[int, object]:
        if self._updates.get(call.graph):
            return self._updates[call.graph].pop(0)
        if adapter.reset_destroys_graphs and self[call.graph].may_be_gone:  # so this is a new one with its handle
            self._destroy(call.graph)
        place = (call.graph, adapter.captured_node(call))
        self._captures[stream] = call.graph
        self._open_groups.get(stream, []).append(place)
        return place

    def _named_place(self, call: Call) -> tuple[int, int]:
        node = call.result or call.node
        return call.graph or self._owners.get(node, 0), node

    def _put(self, handle: int, node: object, content: Member | Graph) -> None:
        graph = self._changing(handle)
        replaced = node in graph.nodes
        graph.nodes[node] = content
        if not graph.executable:
            self._owners[node] = handle
        if replaced:
            self._free_unused()

    def change(self, upcall: Upcall) -> None:
        call = upcall.call.contents
        entry = self._process.shim.entry_of(call)
        device = _OnDevice(self._process.adapter(entry.runtime), upcall.device)
        match entry.variety:
            case GraphChange.CLONE:
                self._clone(call.source_graph, call.result, device)
            case GraphChange.INSTANTIATE:
                executable = self._changing(call.result)
                executable.nodes, executable.executable = self._snapshot(call.source_graph, device).nodes, True
            case GraphChange.UPDATE:
                self._update(self._changing(call.graph), self._snapshot(call.source_graph, device))
            case GraphChange.DESTROY:
                self._destroy(call.graph)
            case GraphChange.SET_CHILD:
                handle, node = self._named_place(call)
                if self[handle].executable:
                    self._put(handle, node, self._snapshot(call.child_graph, device))
                else:
                    self._put(handle, node, self._embed(call.child_graph, node, device))
            case GraphChange.REMOVE_NODE if call.node in self._owners:
                self._forget(call.node, self[self._owners[call.node]].nodes.pop(call.node, None))
                self._free_unused()
            case GraphChange.ENABLE_NODE:
                disabled = self._changing(call.graph).disabled
                (disabled.discard if call.enabled else disabled.add)(call.node)
            case GraphChange.READ_NODE if call.node in self._owners:
                # Set again, a swapped-in kernel would be taken for the application's, and might lack its last argument.
                member = self[self._owners[call.node]].nodes.get(call.node)
                if isinstance(member, Member) and member.edits and member.edits.replacement:
                    device.adapter.show_function(call.node_params, member.call.function)
            case GraphChange.BEGIN_GROUP:
                self._open_groups[call.stream] = []
            case GraphChange.END_GROUP:
                self._groups[call.result] = self._open_groups.pop(call.stream, [])
            case GraphChange.BEGIN_UPDATE:
                self._updates[call.graph] = list(self._groups.get(call.graph, ()))
            case GraphChange.END_CAPTURE:
                captured = self._captures.pop(self._process.shim.stream_of(call), None)
                if captured is not None and upcall.status != 0:
                    self._destroy(captured)
                elif captured is not None:
                    self[captured].is_whole = True

    def note_reset(self) -> None:
        for graph in list(self._graphs.values()):
            graph.may_be_gone = graph.is_whole

    def _changing(self, handle: int) -> Graph:
        graph = self[handle]
        if graph.plan is not None:
            graph.plan = None
            self._process.shim.agent.forget_plans()
        return graph

    def _nodes_in_order(self, handle: int, device: _OnDevice) -> list[int]:
        return device.adapter.graph_nodes(handle, device.number) if self[handle].nodes else []

    def _snapshot(self, handle: int, device: _OnDevice) -> Graph:
        """What a graph holds now, which its later changes leave alone."""
        source, snapshot = self[handle], Graph()
        for node in self._nodes_in_order(handle, device):
            if content := source.nodes.get(node):
                snapshot.nodes[node] = self._snapshot(content.handle, device) if isinstance(content, Graph) else content
        return snapshot

    def _clone(self, source: int, clone: int, device: _OnDevice) -> None:
        twins = device.adapter.graph_nodes(clone, device.number)
        for node, twin in zip(self._nodes_in_order(source, device), twins, strict=False):
            if content := self[source].nodes.get(node):
                self._put(
                    clone, twin, self._embed(content.handle, twin, device) if isinstance(content, Graph) else content
                )

    def _embed(self, child: int, node: int, device: _OnDevice) -> Graph:
        """A node has its own copy of a child graph, which the application can get and change."""
        copy = device.adapter.child_graph(node, device.number)
        self._clone(child, copy, device)
        return self[copy]

    def _update(self, executable: Graph, source: Graph) -> None:
        """The executable graph keeps its node handles, and takes the source's parameters in order."""
        if len(executable.nodes) == len(source.nodes):
            executable.nodes = dict(zip(executable.nodes, source.nodes.values(), strict=True))
        else:
            executable.nodes = source.nodes
        self._free_unused()

    def _forget(self, node: object, content: Member | Graph | None) -> None:
        self._owners.pop(node, None)
        if isinstance(content, Graph):
            self._destroy(content.handle)

    def _destroy(self, handle: int) -> None:
        graph = self._changing(handle)
        del self._graphs[handle]
        if not graph.executable:
            for node, content in graph.nodes.items():
                self._forget(node, content)
        for group, places in list(self._groups.items()):
            if places and places[0][0] == handle:
                del self._groups[group]
                self._updates.pop(group, None)
        self._free_unused()

    def _free_unused(self) -> None:
        """Other threads change their own graphs meanwhile, so it goes through copies."""
        if leasing := self._leasing.copy():
            contents = [each for graph in list(self._graphs.values()) for each in list(graph.nodes.values())]
            for member in leasing.difference(_members(contents)):
                with suppress(KeyError):  # another thread was quicker
                    self._leasing.remove(member)
                    free(member.leases)
