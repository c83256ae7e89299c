"""Our copy of an executable graph, and the pieces that are cut from it."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from contextlib import suppress
from itertools import count, groupby
from typing import NamedTuple

from interpose.caching import cached_property
from interpose.errors import Unavailable
from interpose.model.graph_node import GraphNode
from interpose.runtimes.hip.adapter import WITHOUT_TIMING, HipAdapter
from interpose.runtimes.hip.graph_nodes import Leaf, Nodes
from interpose.runtimes.shim import PER_THREAD_STREAM, Call

_KERNEL_NODE = struct.Struct("<3I4xQQ3I4xQI4x")
_FIRST_THAT_CUTS = (5, 4)  # earlier releases crash when a node of a clone is destroyed
_REBUILDING = {
    "kernel": ("hipGraphKernelNodeGetParams", "hipGraphAddKernelNode"),
    "fill": ("hipGraphMemsetNodeGetParams", "hipGraphAddMemsetNode"),
    "host": ("hipGraphHostNodeGetParams", "hipGraphAddHostNode"),
    "event record": ("hipGraphEventRecordNodeGetEvent", "hipGraphAddEventRecordNode"),
    "event wait": ("hipGraphEventWaitNodeGetEvent", "hipGraphAddEventWaitNode"),
    "empty": ("", "hipGraphAddEmptyNode"),
}


class Piece(NamedTuple):
    graph: int
    executable: int


class GraphCopy:
    """What one executable graph holds now. Its leaves are in the order in which they run. A span is a range of them."""

    def __init__(
        self, adapter: HipAdapter, nodes: Nodes, device: int, source: int, originals: Sequence[Leaf] | None
    ) -> None:
        self._here, self.device = adapter.here, adapter.device(device)
        self._nodes, self._timeout = nodes, adapter.timeout
        self._graphs = [self.device.result("hipGraphClone", ..., source)]
        #: The leaves of the graph that was instantiated, by whose handles the application changes the executable one.
        self.originals = list(self._nodes.leaves(source)) if originals is None else originals
        self.disabled: set[int] = set()  # nodes of that graph
        self.pieces: dict[range, Piece] = {}
        self._launched = 0  # an event

    @cached_property
    def leaves(self) -> list[Leaf]:
        return list(self._nodes.leaves(self._graphs[0]))

    @cached_property
    def _numbers(self) -> dict[int, int]:
        return {leaf.node: number for number, leaf in enumerate(self.originals)}

    def describe(self) -> list[GraphNode]:
        nodes, kernels = [], count()
        for number, (leaf, after) in enumerate(zip(self.leaves, self._nodes.edges(self._graphs[0]), strict=True)):
            if self._is_disabled(number):
                nodes.append(GraphNode("empty", after))
            else:
                kernel = next(kernels) if leaf.kind == "kernel" else None
                nodes.append(GraphNode(leaf.kind, after, kernel, *self._nodes.addresses(leaf)))
        return nodes

    def _is_disabled(self, number: int) -> bool:
        return bool(self.disabled) and self.originals[number].node in self.disabled

    def set_node(self, name: str, original: int, arguments: Sequence[int]) -> None:
        if (number := self._numbers.get(original)) is None:
            raise Unavailable(f"it was changed by {name}, at a node that we do not know")
        self.drop([span for span in self.pieces if number in span])
        self.device.check(name.replace("Exec", ""), self.leaves[number].node, *arguments)

    def enable(self, original: int, enabled: bool) -> None:
        if original not in self._numbers:
            raise Unavailable("a node that we do not know was disabled or enabled")
        (self.disabled.discard if enabled else self.disabled.add)(original)

    def set_child(self, original: int, child: int) -> None:
        self._graphs.append(self.device.result("hipGraphClone", ..., child))
        numbers = [number for number, leaf in enumerate(self.originals) if leaf.top == original]
        leaves = list(self._nodes.leaves(self._graphs[-1]))
        if not numbers or len(numbers) != len(leaves):
            raise Unavailable("it was given a child graph of another shape")
        self.drop(list(self.pieces))
        for number, leaf in zip(numbers, leaves, strict=True):
            self.leaves[number] = leaf
        if len(self._graphs) > len(self.leaves) + 1:  # some have been replaced in their turn
            self._destroy_unused_children()

    def _destroy_unused_children(self) -> None:
        used = {leaf.node for leaf in self.leaves}
        for graph in self._graphs[1:]:
            if not any(leaf.node in used for leaf in self._nodes.leaves(graph)):
                self._graphs.remove(graph)
                self.device.call("hipGraphDestroy", graph)

    def spans(self, stops: set[int]) -> list[range]:
        """A node that is cut out takes its edges with it, so a span has no gaps."""
        spans: list[range] = []
        for number, leaf in enumerate(self.leaves):
            if self._is_disabled(number):
                continue
            last = self.leaves[number - 1]
            follows = spans and spans[-1].stop == number and (last.graph, last.place + 1) == (leaf.graph, leaf.place)
            if follows and stops.isdisjoint((number - 1, number)):
                spans[-1] = range(spans[-1].start, number + 1)
            else:
                spans.append(range(number, number + 1))
        return spans

    def make_pieces(self, spans: Sequence[range]) -> None:
        self.drop(list(self.pieces.keys() - set(spans)))
        if self._nodes.release < _FIRST_THAT_CUTS:
            for span in (span for span in spans if span not in self.pieces):
                self.pieces[span] = self._rebuild(span)
        missing = sorted((span for span in spans if span not in self.pieces), key=self._graph_of)
        for graph, its_spans in groupby(missing, self._graph_of):
            wanted = list(its_spans)
            self._cut(graph, {number: self.leaves[number].node for span in wanted for number in span}, wanted)

    def _graph_of(self, span: range) -> int:
        return self.leaves[span.start].graph

    def _cut(self, graph: int, nodes: dict[int, int], spans: Sequence[range]) -> None:
        """By halves: to cut each piece from the whole graph would take quadratic time."""
        for half in filter(None, (spans[: len(spans) // 2], spans[len(spans) // 2 :])):
            clone = self.device.result("hipGraphClone", ..., graph)
            try:
                twins = dict(zip(self._nodes.of(graph), self._nodes.of(clone), strict=True))
                kept = {number: twins.pop(nodes[number]) for span in half for number in span}
                for node in twins.values():
                    self._here("hipGraphDestroyNode", node)
                if len(half) > 1:
                    self._cut(clone, kept, half)
                else:
                    self.pieces[half[0]], clone = self._instantiate(clone), 0
            finally:
                if clone:
                    self.device.call("hipGraphDestroy", clone)

    def _rebuild(self, span: range) -> Piece:
        if any(self.leaves[number].kind not in _REBUILDING for number in span):
            raise Unavailable("HIP before 5.4 can neither cut a graph nor describe a copy in it")
        graph, earlier = self.device.result("hipGraphCreate", ..., 0), list[int]()
        try:
            for leaf in self.leaves[span.start : span.stop]:
                getter, adder = _REBUILDING[leaf.kind]
                parameters = (ctypes.c_uint64 * 16)()
                if getter:
                    self.device.check(getter, leaf.node, parameters)
                given = parameters[0] if leaf.kind.startswith("event") else parameters
                before = (ctypes.c_uint64 * 1)(*earlier) if earlier else None
                earlier = [self.device.result(adder, ..., graph, before, len(earlier), given)]
            return self._instantiate(graph)
        except Unavailable:
            self.device.call("hipGraphDestroy", graph)
            raise

    def _instantiate(self, graph: int) -> Piece:
        return Piece(graph, self.device.result("hipGraphInstantiate", ..., graph, None, None, 0))

    def changed_piece(self, span: range, call: Call) -> Piece:
        """It goes under a span that no leaf is in, so that the next launch drops it."""
        clone = self.device.result("hipGraphClone", ..., self.pieces[span].graph)
        parameters = _KERNEL_NODE.pack(*call.block, 0, call.function, *call.grid, call.params, call.shared_memory)
        try:
            self.device.check("hipGraphKernelNodeSetParams", self._nodes.of(clone)[0], parameters)
            piece = self._instantiate(clone)
        except Unavailable:
            self.device.call("hipGraphDestroy", clone)
            raise
        self.pieces[range(-span.stop - 1, -span.stop)] = piece
        return piece

    def note_launch(self, stream: int) -> None:
        self._launched = self._launched or self.device.result("hipEventCreateWithFlags", ..., WITHOUT_TIMING)
        (self._here if stream == PER_THREAD_STREAM else self.device.call)("hipEventRecord", self._launched, stream)

    def drop(self, spans: Sequence[range]) -> None:
        """Older runtimes free an executable graph even while it runs. One that does not finish is left behind."""
        pieces = [self.pieces.pop(span) for span in spans]
        with suppress(Unavailable):
            if pieces and self._launched:
                self.device.poll(lambda: self.device.call("hipEventQuery", self._launched), self._timeout)
            for piece in pieces:
                self.device.call("hipGraphExecDestroy", piece.executable)
                self.device.call("hipGraphDestroy", piece.graph)

    def destroy(self) -> None:
        if self.device.was_reset:
            return
        self.drop(list(self.pieces))
        with suppress(Unavailable):
            for graph in self._graphs:
                self.device.call("hipGraphDestroy", graph)
            if self._launched:
                self.device.call("hipEventDestroy", self._launched)
