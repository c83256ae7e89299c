"""What the agent needs from a vendor's runtime inside an application. Vendor differences end in the subclasses."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from interpose.datatypes import dtypes
from interpose.errors import Refused
from interpose.model.record import ArgumentBlock
from interpose.model.slots import WORD, Slot
from interpose.runtimes.callers import OwnThread
from interpose.runtimes.device import Device, as_word
from interpose.runtimes.shim import Call, Entry, NativeBinary, Shim, Upcall

if TYPE_CHECKING:
    from interpose.binaries import Binary, Image, KernelCode
    from interpose.runtimes.cann.sizes import SlotSize


class Replacement(NamedTuple):
    """A kernel from another code object, loaded and ready to launch."""

    image: Image
    code: KernelCode
    module: int
    function: int
    wants_pointer: bool


class Edits(NamedTuple):
    """A launch as hooks have left it. It is immutable, so a failed hook's edits are undone by keeping the old one."""

    block: ArgumentBlock
    slots: tuple[Slot, ...]
    replacement: Replacement | None = None
    appended: bool = False
    skipped: bool = False


class Context(NamedTuple):
    """What an editor may use of its launch."""

    code: KernelCode | None
    original: ArgumentBlock
    captured: bool
    device_address: int | None  # of the arguments
    upload: Callable[[bytes], int]  # into memory that lasts as long as the kernel needs it
    wait: Callable[[], None]
    warn: Callable[[str], None]


class Editor(ABC):
    """Changes one call. What it gives the runtime lives as long as it does."""

    def __init__(self, adapter: Adapter, upcall: Upcall, context: Context) -> None:
        self.adapter = adapter
        self.upcall = upcall
        self.call: Call = upcall.call.contents
        self.entry = adapter.shim.entry_of(self.call)
        self.context = context
        self._kept: list[object] = []

    def keep(self, value: object) -> int:
        self._kept.append(value)
        return as_word(value)

    def pointer_array(self, edits: Edits) -> int:
        """The arguments as one pointer per parameter."""
        start = self.keep(bytearray(edits.block.data + bytes(1)))
        return self.keep((ctypes.c_uint64 * (len(edits.slots) + 1))(*(start + slot.offset for slot in edits.slots)))

    def fill_declared_pointer(self, edits: Edits, supplied: int, pointer: int, offset: int | None) -> tuple[Edits, int]:
        """For calls that deliver only what the kernel declares. The application gave `supplied` bytes."""
        code = edits.replacement.code if edits.replacement else self.context.code
        last = code.parameters[-1] if code and code.parameters else None
        if edits.appended:
            raise Refused("a pointer has already been appended to this launch, and its kernel takes only one")
        if last is None or last.offset < supplied or last.size != WORD:
            raise Refused(
                f"{self.entry.name} silently drops an argument that the kernel does not declare: "
                "swap in a build that declares one more trailing pointer (meminfo's option `code`)"
            )
        if offset not in (None, last.offset):
            raise Refused(f"the kernel declares its last pointer at offset {last.offset}, not {offset}")
        data = edits.block.data[: last.offset].ljust(last.offset, b"\0") + pointer.to_bytes(WORD, "little")
        slots = (*(slot for slot in edits.slots if slot.end <= last.offset), appended_slot(last.offset))
        return edits._replace(block=edits.block._replace(data=data), slots=slots, appended=True), last.offset

    @abstractmethod
    def check_assignment(self, edits: Edits, offset: int, size: int) -> None: ...

    @abstractmethod
    def check_skip(self) -> None: ...

    @abstractmethod
    def append(self, edits: Edits, pointer: int, offset: int | None) -> tuple[Edits, int]: ...

    @abstractmethod
    def replace(self, image: Image) -> Replacement:
        """Load the kernel that stands for ours in another image."""

    @abstractmethod
    def send(self, edits: Edits) -> None:
        """Rewrite the call. If this raises, the call is as it was."""

    @abstractmethod
    def finish(self, status: int) -> None:
        """After the real call."""


class Adapter(ABC):
    name: str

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

    @abstractmethod
    def editor(self, upcall: Upcall, context: Context) -> Editor: ...

    def note_load(self, upcall: Upcall) -> None:  # noqa: B027
        """An explicit load is about to be made."""

    def latest_task(self) -> tuple[int, int]:
        """The ids, of the task and its stream, by which a fault would name this thread's latest launch."""
        return 0, 0

    def sizes(self, code: KernelCode | None, upcall: Upcall) -> KnownSizes:
        return lambda tiling: ("allocation", {})

    def variables(self, image: Image, call: Call, number: int) -> dict[str, tuple[int, int]]:
        """(address, size) of each device variable."""
        return {}

    def graph_nodes(self, graph: int, device: int) -> list[int]:
        """HIP: all of a graph's nodes, in the order in which they run."""
        return []

    def child_graph(self, node: int, device: int) -> int:
        """HIP: the copy of its child graph that a node holds."""
        return 0

    def show_function(self, node_parameters: int, function: int) -> None:  # noqa: B027
        """HIP: name a kernel in the parameters that the application has just read from a node."""

    def machine_targets(self) -> list[str]:
        """HIP: the targets of all devices, found without entering the runtime."""
        return []


# From the tiling data, which only some sources need: the source's name, and the sizes by 8-byte slot.
KnownSizes = Callable[[Callable[[], "bytes | None"]], tuple[str, Mapping[int, "SlotSize"]]]


def appended_slot(offset: int) -> Slot:
    return Slot(offset, WORD, "pointer", is_pointer=True, name="meminfo")


def typed_slot(slot: Slot, type_name: str | None) -> Slot:
    dtype = dtypes.of_c_type(type_name) if type_name else None
    if dtype and not slot.is_pointer and dtypes.item_size(dtype) != slot.size:  # a vector by value
        dtype = None
    return slot._replace(type_name=type_name, dtype=dtype, dtype_source=dtype and "mangled name")


def only_candidate(candidates: Sequence[KernelCode], name: str, image: Image) -> KernelCode:
    if len(candidates) == 1:
        return candidates[0]
    shown = ", ".join(kernel.demangled if image.runtime == "hip" else kernel.symbol for kernel in candidates[:4])
    if candidates:
        raise Refused(f"{name} fits {len(candidates)} kernels in the new code ({shown}): build it with only one")
    raise Refused(f"the new code has no kernel named {name}; it has {', '.join(image.symbols[:4]) or 'none'}")
