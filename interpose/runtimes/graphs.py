"""How a vendor's graph is made to stop before and after a kernel. A position counts a graph's kernels from 0."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from interpose.model.graph_node import GraphNode
from interpose.runtimes.shim import Call, Entry, Upcall


class SteppedLaunch(ABC):
    """One launch of a graph, which we make in the application's place. Once it has begun, `finish` must follow."""

    #: The positions, of those asked for, at which it stops.
    stops: Sequence[int]
    #: The first error of a launch call, which the application is to get.
    status = 0

    @abstractmethod
    def begin(self) -> None: ...

    @abstractmethod
    def run_up_to(self, position: int) -> None:
        """Let all that comes before this kernel run."""

    @abstractmethod
    def run_kernel(self, position: int) -> None: ...

    def editable_call(self, captured: Call) -> Call | None:
        """A call for an editor to change and `run_changed` to take, or None if the kernel is fixed."""
        return None

    def run_changed(self, position: int, call: Call | None) -> None:
        """In place of `run_kernel`. With no call, the kernel is left out."""
        raise NotImplementedError

    @abstractmethod
    def wait(self, timeout: float) -> None:
        """Until all that may run so far has finished."""

    @abstractmethod
    def finish(self) -> None:
        """Let the rest run."""


class GraphStepper(ABC):
    @abstractmethod
    def follow(self, entry: Entry, upcall: Upcall) -> None:
        """The application has built, changed or destroyed a graph."""

    def before_capture(self, upcall: Upcall) -> None:  # noqa: B027
        """A kernel at which we may want to stop is about to be captured."""

    def after_capture(self, upcall: Upcall) -> None:  # noqa: B027
        """That call has returned."""

    def nodes(self, upcall: Upcall) -> Sequence[GraphNode] | None:
        """Of the graph that is being launched, if the runtime tells."""
        return None

    @abstractmethod
    def prepare(self, upcall: Upcall, positions: Sequence[int], wait: Callable[[], None]) -> SteppedLaunch:
        """`wait` waits for the stream. Raises Unavailable, with the reason, if this graph can only run as a whole."""
