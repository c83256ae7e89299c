"""What every vendor's way of changing a launch has in common."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from interpose.errors import Refused
from interpose.model.record import ArgumentBlock, Geometry
from interpose.model.slots import WORD, Slot
from interpose.runtimes.adapter import Adapter
from interpose.runtimes.device import as_word
from interpose.runtimes.shim import Call, Passing, Upcall

if TYPE_CHECKING:
    from interpose.binaries import Image, KernelCode
    from interpose.runtimes.other_build import OtherBuild


class Replacement(NamedTuple):
    """A kernel from another code object, loaded and ready to launch."""

    build: OtherBuild
    function: int


class Edits(NamedTuple):
    """A launch as hooks have left it. It is immutable, so a failed hook's edits are undone by keeping the old one."""

    block: ArgumentBlock
    slots: tuple[Slot, ...]
    replacement: Replacement | None = None
    appended: bool = False
    skipped: bool = False
    geometry: Geometry | None = None
    guess: str | None = None  # what to say of shared memory that no one has given


class Context(NamedTuple):
    """What an editor may use of its launch."""

    image: Image | None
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
        code = edits.replacement.build.code if edits.replacement else self.context.code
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

    @property
    def must_match_other_devices(self) -> bool:
        """Whether the call launches on several devices, and fails unless all get the same kernel and geometry."""
        return False

    def check_geometry(self, old: Geometry, new: Geometry) -> None:
        if self.entry.variety == Passing.STAGED:
            raise Refused(f"the geometry of {self.entry.name} was given by an earlier call, and cannot be changed")
        if max(new.work_items or new.grid) >> 32:
            raise Refused(f"{self.entry.name} counts the grid in work-items, and takes fewer than 2^32")

    def send_geometry(self, geometry: Geometry) -> None:
        call = self.call
        call.grid[:], call.block[:] = geometry.work_items or geometry.grid, geometry.block
        call.shared_memory = geometry.shared_memory

    @abstractmethod
    def check_assignment(self, edits: Edits, offset: int, size: int) -> None: ...

    @abstractmethod
    def check_skip(self) -> None: ...

    @abstractmethod
    def append(self, edits: Edits, pointer: int, offset: int | None) -> tuple[Edits, int]: ...

    @abstractmethod
    def load(self, build: OtherBuild) -> int:
        """What the call takes for the new kernel. Raises CallFailed if the runtime does not take its code."""

    @abstractmethod
    def send(self, edits: Edits) -> None:
        """Rewrite the call. If this raises, the call is as it was."""

    @abstractmethod
    def finish(self, status: int) -> None:
        """After the real call."""


def appended_slot(offset: int) -> Slot:
    return Slot(offset, WORD, "pointer", is_pointer=True, name="meminfo")
