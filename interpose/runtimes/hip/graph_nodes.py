"""Asks HIP what a graph consists of."""

from __future__ import annotations

import ctypes
import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from interpose.caching import cached_property
from interpose.model.graph_node import NodeKind
from interpose.runtimes.callers import OwnThread
from interpose.runtimes.device import as_word
from interpose.runtimes.shim import Shim

_CHILD, _EMPTY = 4, 5
_KINDS: dict[int, NodeKind] = {
    0: "kernel",
    1: "copy",
    2: "fill",
    3: "host",
    5: "empty",
    6: "event wait",
    7: "event record",
}
_EARLY_COPIES = (8, 9, 10)  # plain, from a symbol and to a symbol
_FILL = struct.Struct("<QI4xQQ8xQ")  # hipMemsetParams: address, element size, height, pitch and width
# hipMemcpy3DParms: for the source and then the target an array, a position and a pointer; and then the extent
_COPY = struct.Struct("<5Q24x5Q24x3Q8x")


class Leaf(NamedTuple):
    """A node that is no child graph."""

    node: int
    kind: NodeKind
    graph: int  # the one that holds it directly
    place: int  # among that graph's nodes
    top: int  # the node of the outermost graph that is it or holds it


class Nodes:
    """None of its calls can fail for a valid handle, so the application's thread may make them."""

    def __init__(self, shim: Shim) -> None:
        self._shim, self._call = shim, OwnThread(shim)

    @cached_property
    def release(self) -> tuple[int, int]:
        self._call("hipRuntimeGetVersion", version := ctypes.c_int32())
        return version.value // 10_000_000, version.value // 100_000 % 100

    @cached_property
    def _first_type(self) -> int:
        """Early releases of HIP 5 number the types of nodes from 1."""
        graph, node, kind = ctypes.c_uint64(), ctypes.c_uint64(), ctypes.c_int32()
        self._call("hipGraphCreate", graph, 0)
        self._call("hipGraphAddEmptyNode", node, graph.value, None, 0)
        self._call("hipGraphNodeGetType", node.value, kind)
        self._call("hipGraphDestroy", graph.value)
        return kind.value - _EMPTY

    def of(self, graph: int) -> list[int]:
        """In the order in which they run, which is also that of the shim's table."""
        list_nodes = self._shim.agent.list_graph_nodes
        nodes = (ctypes.c_uint64 * list_nodes(graph, 0, 0))()
        return nodes[: list_nodes(graph, as_word(nodes), len(nodes))] if nodes else []

    def _kind_and_child(self, node: int) -> tuple[NodeKind, int]:
        kind, child = ctypes.c_int32(), ctypes.c_uint64()
        self._call("hipGraphNodeGetType", node, kind)
        number = kind.value - self._first_type
        if number == _CHILD:
            self._call("hipGraphChildGraphNodeGetGraph", node, child)
        return "copy" if self._first_type and number in _EARLY_COPIES else _KINDS.get(number, "other"), child.value

    def leaves(self, graph: int, top: int = 0) -> Iterator[Leaf]:
        for place, node in enumerate(self.of(graph)):
            kind, child = self._kind_and_child(node)
            if child:
                yield from self.leaves(child, top or node)
            else:
                yield Leaf(node, kind, graph, place, top or node)

    def _direct_edges(self, graph: int) -> list[tuple[int, int]]:
        self._call("hipGraphGetEdges", graph, None, None, count := ctypes.c_uint64())
        sources, targets = ((ctypes.c_uint64 * count.value)() for _ in range(2))
        if count.value:
            self._call("hipGraphGetEdges", graph, sources, targets, count)
        return list(zip(sources, targets, strict=True))

    def edges(self, graph: int) -> list[tuple[int, ...]]:
        """For each leaf, the numbers of those that it directly follows."""
        found: list[tuple[int, ...]] = []

        def walk(inner: int, before: set[int]) -> set[int]:
            """Gives the leaves with which the graph ends."""
            earlier: defaultdict[int, list[int]] = defaultdict(list)
            for source, target in self._direct_edges(inner):
                earlier[target].append(source)
            ends: dict[int, set[int]] = {}
            for node in self.of(inner):
                after = {number for source in earlier[node] for number in ends[source]} if earlier[node] else before
                if child := self._kind_and_child(node)[1]:
                    ends[node] = walk(child, after)
                else:
                    ends[node] = {len(found)}
                    found.append(tuple(sorted(after)))
            last = ends.keys() - {source for sources in earlier.values() for source in sources}
            return {number for node in last for number in ends[node]} or before

        walk(graph, set())
        return found

    def addresses(self, leaf: Leaf) -> tuple[range | None, range | None]:
        """What a node reads and writes. Asked about a plain copy, HIP 5 crashes and HIP 6.3 gives zeros."""
        if leaf.kind == "fill":
            self._call("hipGraphMemsetNodeGetParams", leaf.node, parameters := bytearray(_FILL.size))
            address, element, height, pitch, width = _FILL.unpack(parameters)
            if height == 1 or pitch == element * width:
                return None, range(address, address + height * width * element)
        if leaf.kind == "copy" and self.release >= (6, 0):
            self._call("hipGraphMemcpyNodeGetParams", leaf.node, parameters := bytearray(_COPY.size))
            words = _COPY.unpack(parameters)
            source, target, (width, *others) = words[4], words[9], words[10:]
            if source and target and others == [1, 1] and not any(words[:4] + words[5:9]):
                return range(source, source + width), range(target, target + width)
        return None, None
