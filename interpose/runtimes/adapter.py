"""What the agent needs from a vendor's runtime inside an application. Vendor differences end in the subclasses."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from interpose.datatypes import dtypes
from interpose.model.record import ArgumentBlock, LaunchRecord
from interpose.model.slots import Slot
from interpose.runtimes.callers import OwnThread
from interpose.runtimes.device import Device
from interpose.runtimes.shim import Call, Entry, NativeBinary, Shim, Upcall

if TYPE_CHECKING:
    from interpose.binaries import Binary, Image, KernelCode
    from interpose.model.tensors import Source


class Adapter(ABC):
    name: str
    #: Kernels write whole blocks of this many bytes, and the runtime rounds an allocation up to that.
    block_size = 1

    def __init__(self, shim: Shim, timeout: float) -> None:
        self.shim = shim
        self.timeout = timeout
        self.here = OwnThread(shim)

    @abstractmethod
    def device(self, number: int) -> Device:
        """The calling thread's device."""

    @abstractmethod
    def target(self, number: int) -> str | None: ...

    @abstractmethod
    def reset(self) -> None:
        """Forget whatever belongs to a device, which may be about to go."""

    @abstractmethod
    def reader(self, binary: NativeBinary, library: str | None) -> Callable[[], Binary]:
        """Take what the application may free after its call, and leave the decoding for later."""

    @abstractmethod
    def choose_image(self, binary: Binary, target: str | None) -> Image:
        """The code that will run. Raises InputError, which names what there is, if none will."""

    @abstractmethod
    def ask_name(self, entry: Entry, function: int, device: int) -> str | None:
        """For a handle that we did not see being made."""

    @abstractmethod
    def slots(
        self, code: KernelCode | None, block: ArgumentBlock, entry: Entry, upcall: Upcall
    ) -> tuple[Slot, ...]: ...

    def note_load(self, upcall: Upcall) -> None:  # noqa: B027
        """An explicit load is about to be made."""

    @abstractmethod
    def argument_size(self, call: Call, logged: LaunchRecord) -> int | None:
        """See Launch.argument_size."""

    def cores_for(self, code: KernelCode, attributes: Mapping[str, int], device: int) -> int | None:
        """See Limits.cores."""
        return None

    def page_size(self, call: Call, size: int) -> int:
        """The alignment that an allocation of this size must keep, so that the application can share it."""
        return 1

    def tensor_sources(self, code: KernelCode | None, upcall: Upcall) -> list[Source]:
        """What the runtime was told of this launch's tensors. The sources outlive the call."""
        return []

    def missing_code(self, binary: Binary, target: str) -> str | None:
        """What to say of a binary that has no code for a device."""
        return None

    def is_per_thread(self, stream: int) -> bool:
        """Whether this handle means another stream on each thread."""
        return False

    def was_captured(self, call: Call) -> bool:
        """After a launch on a stream that is being captured: whether it became a node, instead of running at once."""
        return True

    def variables(self, image: Image, call: Call, number: int) -> dict[str, tuple[int, int]]:
        """(address, size) of each device variable."""
        return {}

    def show_function(self, node_parameters: int, function: int) -> None:  # noqa: B027
        """Name a kernel in the parameters that the application has just read from a node."""

    def machine_targets(self) -> list[str] | None:
        """The targets of all devices, found without entering the runtime, where it may abort for lack of code."""
        return None


def typed_slot(slot: Slot, type_name: str | None, stated: str | None = None) -> Slot:
    """`stated` is the dtype in the code object's metadata. It serves where there is no C++ type."""
    dtype, source = (dtypes.of_c_type(type_name), "mangled name") if type_name else (stated, "metadata")
    if dtype and not slot.is_pointer and dtypes.item_size(dtype) != slot.size:  # a vector by value
        dtype = None
    return slot._replace(type_name=type_name, dtype=dtype, dtype_source=dtype and source)
