"""One node of a graph, in terms that are the same for every vendor."""

from __future__ import annotations

from typing import Literal, NamedTuple

NodeKind = Literal["kernel", "copy", "fill", "host", "event record", "event wait", "empty", "other"]


class GraphNode(NamedTuple):
    """`after` has the positions of the nodes that it directly follows. All of those come earlier in the list."""

    kind: NodeKind
    after: tuple[int, ...]
    kernel: int | None = None  # its position in the graph launch's `launches`
    reads: range | None = None  # the addresses of a copy or fill, if the runtime tells them and they have no gaps
    writes: range | None = None
