"""What hooks receive. These classes are the reference for the hook API; interpose.agent implements them."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from interpose.datatypes.declarations import Layout
    from interpose.expressions import Expression
    from interpose.model.arguments import Arguments
    from interpose.model.frames import Frame
    from interpose.model.graph_node import GraphNode
    from interpose.model.kernel import Kernel
    from interpose.model.limits import Limits
    from interpose.model.memory import Allocation, Buffer, Memory
    from interpose.model.record import ArgumentBlock, Dimensions


class Event(ABC):
    """A runtime call, while its hooks run. Afterwards it has expired, and reaching the device through it fails."""

    __slots__ = ()

    @property
    @abstractmethod
    def runtime(self) -> str:
        """Either "hip" or "cann"."""

    @property
    @abstractmethod
    def call(self) -> str:
        """The name of the function that the application called."""

    @property
    @abstractmethod
    def rank(self) -> int | None:
        """The rank that the job's launcher gave this process."""

    @property
    @abstractmethod
    def device(self) -> int: ...

    @property
    @abstractmethod
    def status(self) -> int | None:
        """The call's return code: None before the `yield`, and for a skipped launch."""

    @property
    @abstractmethod
    def memory(self) -> Memory: ...

    @property
    @abstractmethod
    def stack(self) -> tuple[Frame, ...]:
        """The calling thread's frames, innermost first: native ones, then Python ones where they can be read."""

    @property
    def call_site(self) -> str:
        """The one frame that says best where in the user's code the call came from."""
        from interpose.model.frames import best_places

        return next(iter(best_places([frame._asdict() for frame in self.stack], 1)), "an unknown place")

    @property
    @abstractmethod
    def folder(self) -> Path:
        """This process's folder in the run."""

    @abstractmethod
    def report(self, message: str, *, earlier_stack: Sequence[Frame] = ()) -> None:
        """Print and record a finding. The summary counts it, and `error_exitcode` makes it fail the run.

        `earlier_stack` is the `stack` of an earlier event that the finding is also about.
        """

    @abstractmethod
    def warn(self, message: str) -> None:
        """Print and record, once per process, something that a hook could not do. It is not a finding."""

    @abstractmethod
    def count(self, what: str, amount: int = 1) -> None:
        """Add to a total that the summary prints, such as "buffers left unchecked"."""


class AllocationCall(Event):
    """An allocation, for `on_allocate`, or a free, for `on_free`."""

    __slots__ = ()

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    @abstractmethod
    def kind(self) -> str:
        """One of "device", "managed", "pinned", "mapped" and, when a HIP graph allocated it, "graph"."""

    @property
    @abstractmethod
    def allocation(self) -> Allocation | None:
        """None before an allocation's `yield`, and after one that failed."""

    @abstractmethod
    def guard(self, size: int) -> None:
        """Before an allocation's `yield`: reserve `size` more bytes on each side, a multiple of 4096, which the
        application never sees. Raises `Refused` for calls whose result cannot be shifted, such as mappings."""


class StreamEvent(Event):
    """Work given to a stream."""

    __slots__ = ()

    @property
    @abstractmethod
    def index(self) -> int:
        """Unique in the process, and rising within a thread."""

    @property
    @abstractmethod
    def stream(self) -> int: ...

    @abstractmethod
    def wait(self) -> None:
        """Wait for the stream. Raises `Unavailable` under capture, after a fault, and when `wait_timeout` passes."""

    @abstractmethod
    def annotate(self, name: str, value: Any) -> None:
        """Store any JSON value with this launch in the run."""


class GraphLaunch(StreamEvent):
    __slots__ = ()

    @property
    @abstractmethod
    def launches(self) -> Sequence[Launch]:
        """The graph's kernels, with the indexes they got when captured. They can reach the device, but not change."""

    @property
    @abstractmethod
    def nodes(self) -> Sequence[GraphNode] | None:
        """All its nodes with their edges, where the runtime tells them."""


class Launch(StreamEvent):
    """One kernel launch. A change raises `Refused` after the `yield`, or where it could not reach the kernel."""

    __slots__ = ()

    @property
    @abstractmethod
    def kernel(self) -> Kernel:
        """The kernel that will run, so after `swap` the new one."""

    @property
    @abstractmethod
    def operator(self) -> str | None:
        """The framework's operator that launches the kernel, such as "aten::add". None where unknown."""

    @property
    @abstractmethod
    def module(self) -> str | None:
        """The path of the model's module that the operator works for, such as "layers.3.mlp". None where unknown."""

    @property
    @abstractmethod
    def backward(self) -> bool | None:
        """Whether the operator computes gradients. None where unknown."""

    @property
    @abstractmethod
    def target(self) -> str | None:
        """The device's architecture: a gfx target with its features, or a SoC name."""

    @property
    @abstractmethod
    def grid(self) -> Dimensions:
        """In blocks, rounded up where the application gave work-items. Assign one to three numbers to change it."""

    @grid.setter
    @abstractmethod
    def grid(self, grid: int | Sequence[int]) -> None: ...

    @property
    @abstractmethod
    def work_items(self) -> Dimensions | None:
        """The grid as given, for the calls that take work-items."""

    @property
    @abstractmethod
    def block(self) -> Dimensions: ...

    @block.setter
    @abstractmethod
    def block(self, block: int | Sequence[int]) -> None: ...

    @property
    @abstractmethod
    def shared_memory(self) -> int:
        """Dynamic shared memory, in bytes."""

    @shared_memory.setter
    @abstractmethod
    def shared_memory(self, size: int) -> None: ...

    @property
    @abstractmethod
    def attributes(self) -> Mapping[str, int]:
        """The launch attributes that do not have their default value, such as "cooperative" or "block_offset"."""

    @property
    @abstractmethod
    def limits(self) -> Limits:
        """What the kernel, the device and the runtime allow this launch."""

    @property
    @abstractmethod
    def argument_size(self) -> int | None:
        """The bytes of parameters, where the application passed them in one block of a stated size. None where it
        passed a pointer to each, after a hook's change, and in a graph launch."""

    @property
    @abstractmethod
    def captured(self) -> bool:
        """Whether the launch goes into a graph instead of running."""

    @property
    def graph(self) -> GraphLaunch | None:
        """The graph launch that runs this kernel, if there is one."""
        return None

    @property
    @abstractmethod
    def notes(self) -> dict[Any, Any]:
        """For hooks to fill. Each time that a graph runs the kernel, it has what they put there at its capture."""

    @property
    def spans_graph(self) -> bool:
        """Whether memory shows the state before and after the whole graph, instead of around this kernel alone."""
        return False

    @property
    @abstractmethod
    def args(self) -> Arguments:
        """The declared parameters, or 8-byte words where none are declared. By position or by name."""

    @property
    @abstractmethod
    def hidden(self) -> Arguments:
        """CANN: the slots that the kernel's author did not write, such as "ffts" and "overflow". They read 0 where the
        runtime fills them in later. HIP adds all its hidden arguments later: see `kernel.code.hidden`."""

    @property
    @abstractmethod
    def argument_block(self) -> ArgumentBlock:
        """All argument bytes as they stand, with tiling data and host inputs."""

    @property
    @abstractmethod
    def tiling_key(self) -> int | None: ...

    @property
    @abstractmethod
    def tiling_data(self) -> bytes | None:
        """The tiling bytes, whether inline, behind a placeholder, behind a device pointer or passed by value."""

    @property
    @abstractmethod
    def tiling_layout(self) -> Layout | None: ...

    @property
    @abstractmethod
    def tiling(self) -> dict[str, Any] | tuple[int, ...] | None:
        """The fields by name, as keys or attributes; without a declared struct, 32-bit words."""

    @property
    @abstractmethod
    def variables(self) -> Mapping[str, Buffer]:
        """HIP: the `__device__` and `__constant__` variables of the kernel's code object."""

    @property
    @abstractmethod
    def scratch(self) -> Sequence[Buffer]:
        """What hooks have allocated for this launch."""

    @abstractmethod
    def line(self) -> str:
        """The launch with its arguments on one line, as `trace` prints it."""

    @abstractmethod
    def save(self, folder: str, chunks: Iterable[bytes | bytearray]) -> Path:
        """Write a file that is named after this launch, into a folder of that name in the run."""

    @abstractmethod
    def evaluate(self, expression: Expression | str) -> int: ...

    @abstractmethod
    def allocate(self, size: int) -> Buffer:
        """Zeroed device memory that lives until the kernel has ended or, under capture, as long as the graph."""

    @abstractmethod
    def append_pointer(self, buffer: Buffer | int, offset: int | None = None) -> int:
        """Give the kernel one more argument, and return its offset. Only a kernel built to use it does."""

    @abstractmethod
    def swap(self, code: str | os.PathLike[str] | bytes) -> None:
        """Launch the kernel of the same name from another code object. It may declare one more pointer, which
        `append_pointer` must then supply. Where the build says its block and shared memory, the launch gets those."""

    @abstractmethod
    def instrumented_code(self) -> bytes:
        """The kernel as `interpose instrument` builds it, from the IR in Triton's cache. Else raises `Unavailable`."""

    @abstractmethod
    def skip(self) -> None:
        """Do not launch. The application is told that the call succeeded."""

    @abstractmethod
    def dump(self, *, only_if_reported: bool = False) -> Path | None:
        """Save the launch: inputs now, outputs when the kernel has run. After the `yield`, only outputs are left.

        With `only_if_reported`, the dump is kept only if a hook reports a finding on this launch.
        Returns the folder, or None where `max_size` left no room.
        """
