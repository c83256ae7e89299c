"""Keeps track of which kernels each graph holds, since a graph's launch passes through no launch call."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from interpose.agent.process import Process
from interpose.agent.scratch import Lease, free
from interpose.agent.sites import Site
from interpose.model import record
from interpose.runtimes.adapter import Edits, KnownSizes
from interpose.runtimes.shim import Call, GraphChange, Plan, Visit

if TYPE_CHECKING:
    from interpose.agent.launch import LiveLaunch


@dataclass(frozen=True, eq=False)
class Member:
    """What is left of a captured launch."""

    site: Site
    data: bytes  # its record, as it was sent
    call: Call
    edits: Edits | None
    sizes: KnownSizes
    scratch: tuple[tuple[int, int], ...]
    leases: tuple[Lease, ...]


@dataclass
class Graph:
    nodes: dict[object, tuple[Member, ...]] = field(default_factory=dict)  # a child graph's node has several
    disabled: set[object] = field(default_factory=set)
    plan: Plan | None = None

    @property
    def members(self) -> list[Member]:
        return [member for node, members in self.nodes.items() if node not in self.disabled for member in members]


class Graphs:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._graphs: dict[int, Graph] = {}
        self._definitions: set[int] = set()  # HIP graphs, whose nodes are changed without naming them
        self._captures: dict[int, int] = {}  # stream: graph
        self._leasing: list[Member] = []
        # CANN updates a graph's kernels by the group that they were captured in.
        self._open_groups: dict[int, list[tuple[int, object]]] = {}  # by stream
        self._groups: dict[int, list[tuple[int, object]]] = {}
        self._updates: dict[int, list[tuple[int, object]]] = {}  # by group: the nodes still to come

    def __getitem__(self, handle: int) -> Graph:
        return self._graphs.setdefault(handle, Graph())

    def add(self, launch: LiveLaunch) -> None:
        call = Call.from_buffer_copy(launch._call)
        edits = launch._edits or (
            Edits(launch._original, launch._original_slots) if launch._record.arguments.data else None
        )
        state = (edits, launch._known_sizes, launch._scratch, launch._leases)
        member = Member(launch._running_site, launch.as_sent(record.LAUNCHED), call, *state)
        if member.leases:
            self._leasing.append(member)
        handle, node = self._place_of(launch, call)
        graph = self._changing(handle)
        replaced = node in graph.nodes
        graph.nodes[node] = (member,)
        if replaced:
            self._free_unused()

    def _place_of(self, launch: LiveLaunch, call: Call) -> tuple[int, object]:
        if launch.call.startswith("hipGraph"):
            node = call.result or call.handle
            owners = (handle for handle in self._definitions if node in self[handle].nodes)
            handle = call.graph or next(owners, 0)
            if call.out:
                self._definitions.add(handle)
            return handle, node
        if self._updates.get(call.graph):
            return self._updates[call.graph].pop(0)
        place = (call.graph, launch._adapter.latest_node(launch.stream) or object())
        self._captures[launch.stream] = call.graph
        self._definitions.add(call.graph)
        self._open_groups.get(launch.stream, []).append(place)
        return place

    def change(self, visit: Visit) -> None:
        call = visit.call.contents
        match self._process.shim.entry_of(call).variety:
            case GraphChange.COPY:
                self._changing(call.result).nodes = dict(self[call.handle].nodes)
                self[call.result].disabled = set()
            case GraphChange.UPDATE:
                self._update(self._changing(call.graph), self[call.handle])
            case GraphChange.DESTROY:
                self._destroy(call.graph)
            case GraphChange.ADD_CHILD:
                self._changing(call.graph).nodes[call.result] = tuple(self[call.handle].members)
            case GraphChange.REMOVE_NODE:
                for handle in self._definitions:
                    self[handle].nodes.pop(call.handle, None)
            case GraphChange.ENABLE_NODE:
                disabled = self._changing(call.graph).disabled
                (disabled.discard if call.count else disabled.add)(call.handle)
            case GraphChange.RENAME_NODE:
                clone = self[call.graph]
                clone.nodes = {call.result if node == call.handle else node: each for node, each in clone.nodes.items()}
                self._definitions.add(call.graph)
            case GraphChange.BEGIN_GROUP:
                self._open_groups[call.stream] = []
            case GraphChange.END_GROUP:
                self._groups[call.result] = self._open_groups.pop(call.stream, [])
            case GraphChange.BEGIN_UPDATE:
                self._updates[call.graph] = list(self._groups.get(call.graph, ()))
            case GraphChange.END_CAPTURE:
                captured = self._captures.pop(self._process.shim.stream_of(call), None)
                if captured is not None and visit.status != 0:
                    self._destroy(captured)

    def _changing(self, handle: int) -> Graph:
        graph = self[handle]
        if graph.plan is not None:
            graph.plan = None
            self._process.shim.agent.forget_plans()
        return graph

    def _update(self, executable: Graph, source: Graph) -> None:
        """The executable graph keeps its node handles, and takes the source's parameters in order."""
        if len(executable.nodes) == len(source.nodes):
            executable.nodes = dict(zip(executable.nodes, source.nodes.values(), strict=True))
        else:
            executable.nodes = dict(source.nodes)
        self._free_unused()

    def _destroy(self, handle: int) -> None:
        self._changing(handle)
        del self._graphs[handle]
        self._definitions.discard(handle)
        for group, places in list(self._groups.items()):
            if places and places[0][0] == handle:
                del self._groups[group]
                self._updates.pop(group, None)
        self._free_unused()

    def _free_unused(self) -> None:
        if self._leasing:
            used = {member for graph in self._graphs.values() for each in graph.nodes.values() for member in each}
            unused = [member for member in self._leasing if member not in used]
            self._leasing = [member for member in self._leasing if member in used]
            free(lease for member in unused for lease in member.leases)
