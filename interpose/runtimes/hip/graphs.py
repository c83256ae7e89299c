"""Stops a HIP graph at a kernel: a copy of the graph is cut into pieces, and these are launched one after another.

The runtime still runs every node, so we need not know what a node does. The application's own graph stays as it is.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from interpose.errors import Unavailable
from interpose.model.graph_node import GraphNode
from interpose.runtimes.graphs import GraphStepper, SteppedLaunch
from interpose.runtimes.hip.adapter import HipAdapter
from interpose.runtimes.hip.graph_copy import GraphCopy, Piece
from interpose.runtimes.hip.graph_nodes import Nodes
from interpose.runtimes.shim import HOST_SYMBOL, Call, Entry, GraphChange, Upcall

# Other calls that set a node take one more argument after it.
_ARGUMENT_COUNTS = {"SetParams1D": 4, "SetParamsFromSymbol": 5, "SetParamsToSymbol": 5}


class _Pieces(SteppedLaunch):
    def __init__(self, adapter: HipAdapter, copy: GraphCopy, upcall: Upcall, numbers: dict[int, int]) -> None:
        self._adapter, self._copy, self._numbers = adapter, copy, numbers
        self._stream, self._device = adapter.shim.stream_of(upcall.call.contents), upcall.device
        self._left = deque(copy.spans(set(numbers.values())))
        self.stops = list(numbers)
        copy.make_pieces(self._left)

    def _launch(self, piece: Piece) -> None:
        """On the application's thread, since a failure is the application's to see."""
        self.status = self.status or self._adapter.here("hipGraphLaunch", piece.executable, self._stream)

    def begin(self) -> None:
        pass

    def run_up_to(self, position: int) -> None:
        while self._left[0].start < self._numbers[position]:
            self._launch(self._copy.pieces[self._left.popleft()])

    def run_kernel(self, position: int) -> None:
        self._launch(self._copy.pieces[self._left.popleft()])

    def editable_call(self, captured: Call) -> Call:
        shim = self._adapter.shim
        call = Call(function=captured.function)
        shim.redirect(
            call, "hipLaunchKernel" if shim.entry_of(captured).form & HOST_SYMBOL else "hipModuleLaunchKernel"
        )
        return call

    def run_changed(self, position: int, call: Call | None) -> None:
        if call is not None:
            self._launch(self._copy.changed_piece(self._left[0], call))
        self._left.popleft()

    def wait(self, timeout: float) -> None:
        self._adapter.device(self._device).wait(self._stream, timeout)

    def finish(self) -> None:
        while self._left:
            self._launch(self._copy.pieces[self._left.popleft()])
        with suppress(Unavailable):
            self._copy.note_launch(self._stream)


class HipGraphStepper(GraphStepper):
    def __init__(self, adapter: HipAdapter) -> None:
        self._adapter, self._nodes = adapter, Nodes(adapter.shim)
        self._copies: dict[int, GraphCopy | str] = {}  # by executable graph: its copy, or why there is none

    def follow(self, entry: Entry, upcall: Upcall) -> None:
        call = upcall.call.contents
        executable = call.result if entry.variety == GraphChange.INSTANTIATE else 0
        if not executable and call.graph not in self._copies and entry.variety != GraphChange.UPDATE:
            return
        handle = executable or call.graph
        old = self._copies.pop(handle, None)
        new: GraphCopy | str | None = None
        try:
            new = self._changed(None if executable else old, entry, upcall)
        except Unavailable as error:
            new = str(error)
        if new is not None:
            self._copies[handle] = new
        if isinstance(old, GraphCopy) and old is not new:
            old.destroy()

    def _changed(self, old: GraphCopy | str | None, entry: Entry, upcall: Upcall) -> GraphCopy | str | None:
        call = upcall.call.contents
        if entry.variety == GraphChange.DESTROY or not upcall.step_count:  # we may not be told of the next change
            return None
        if entry.variety in (GraphChange.INSTANTIATE, GraphChange.UPDATE):
            return self._new_copy(old, upcall, entry.variety == GraphChange.UPDATE)
        if not isinstance(old, GraphCopy):
            return old
        if entry.variety == GraphChange.ENABLE_NODE:
            old.enable(call.node, bool(call.enabled))
        elif entry.variety == GraphChange.SET_CHILD:
            old.set_child(call.node, call.child_graph)
        else:
            length = next((length for ending, length in _ARGUMENT_COUNTS.items() if entry.name.endswith(ending)), 0)
            old.set_node(entry.name, call.node, call.unread[:length][::-1] or [call.node_params])
        return old

    def _new_copy(self, old: GraphCopy | str | None, upcall: Upcall, is_update: bool) -> GraphCopy | str:
        if upcall.had_disabled_nodes and not (isinstance(old, GraphCopy) and old.originals):
            return "some of its nodes were disabled before any of its kernels was watched"
        originals = old.originals if isinstance(old, GraphCopy) else () if is_update else None
        try:
            copy = GraphCopy(self._adapter, self._nodes, upcall.device, upcall.call.contents.source_graph, originals)
        except Unavailable as error:
            return f"HIP cannot copy it, which is so for every graph that allocates or frees memory ({error})"
        copy.disabled = old.disabled if isinstance(old, GraphCopy) else set()
        return copy

    def _copy_of(self, upcall: Upcall) -> GraphCopy:
        copy = self._copies.get(upcall.call.contents.launched_graph, "it was instantiated without a watched kernel")
        if isinstance(copy, str):
            raise Unavailable(copy)
        kernel_count = sum(leaf.kind == "kernel" for leaf in copy.leaves)
        if kernel_count != upcall.kernel_count or len(copy.originals) not in (0, len(copy.leaves)):
            raise Unavailable("it has kernels that we did not see being added")
        return copy

    def nodes(self, upcall: Upcall) -> Sequence[GraphNode] | None:
        try:
            return self._copy_of(upcall).describe()
        except Unavailable:
            return None

    def prepare(self, upcall: Upcall, positions: Sequence[int], wait: Callable[[], None]) -> SteppedLaunch:
        copy = self._copy_of(upcall)
        kernels = [number for number, leaf in enumerate(copy.leaves) if leaf.kind == "kernel"]
        return _Pieces(self._adapter, copy, upcall, {position: kernels[position] for position in positions})
