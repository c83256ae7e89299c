"""The one interface to a framework. A framework is a module here with a FRAMEWORK, and a name in `registry.py`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from interpose.model.origin import UNKNOWN_ORIGIN, Origin

if TYPE_CHECKING:
    from interpose.model.kernel import Kernel
    from interpose.model.manifest import SideFile
    from interpose.model.memory import Block
    from interpose.model.slots import Slot
    from interpose.model.tensors import Source
    from interpose.runtimes.shim import Shim, Upcall


class LaunchFacts(NamedTuple):
    """It holds copies only, since a graph's node keeps it from its capture."""

    origin: Origin = UNKNOWN_ORIGIN
    #: Links of the chain in model/tensors.py.
    sources: tuple[Source, ...] = ()


NO_FACTS = LaunchFacts()


class Framework:
    """Each process that has a hook for launches makes one of each, also if the application does not use it.

    A method that raises switches the whole framework off, with one message. `warn` is for a part that is off.
    """

    name: str

    def __init__(self, shim: Shim, warn: Callable[[str], None]) -> None:
        self.shim = shim
        self.warn = warn

    def launch(self, kernel: Kernel, upcall: Upcall, arguments: bytes) -> LaunchFacts:
        """Asked at most once for a launch, during its call, and only if a hook needs it or it is captured."""
        return NO_FACTS

    def block(self, address: int) -> Block | None:
        """The piece of the framework's memory pool around an address."""
        return None

    def slots(self, kernel: Kernel, slots: tuple[Slot, ...]) -> tuple[Slot, ...]:
        """The kernel's parameters with names and dtypes added. What the user declares is applied afterwards."""
        return slots

    def side_files(self, kernel: Kernel) -> Iterable[SideFile]:
        """Files for a dump of this kernel."""
        return ()

    def instrumented_code(self, kernel: Kernel, invocation: str | None) -> bytes | None:
        """None if the kernel is not this framework's. Raising Unavailable leaves the framework on."""
        return None
