"""What a dump holds: a launch, and the device memory that it could reach. docs/dump-format.md has the stored form."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NewType, Protocol

from interpose import binaries
from interpose.errors import InputError
from interpose.model.description import LaunchDescription

Hex = NewType("Hex", int)  # a "0x..." string in JSON
Read = Callable[[int, int], bytes | bytearray | memoryview]  # takes an offset and a size


@dataclass
class Region:
    """An entry of "buffers": saved device memory. No two overlap, so aliased pointers lead into the same one."""

    address: Hex
    size: int
    size_source: str
    allocation_address: Hex
    allocation_size: int
    truncated: bool = False
    variable: str | None = None
    dtype: str | None = field(default=None, metadata={"stored": False})  # a variable's, from --dtype
    before: str | None = None
    after: str | None = None
    allocation_serial: int = 0  # as the run numbers it; 0 where it has no number

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def allocation_end(self) -> int:
        return self.allocation_address + self.allocation_size


@dataclass
class Pointer:
    """A word that holds a device address: at `offset` in the buffer `holder`, or with none in the argument block."""

    holder: int | None
    offset: int
    address: Hex
    size: int
    size_source: str
    slot: int | None = None  # the offset of the parameter that it belongs to
    buffer: int = 0
    buffer_offset: int = 0
    dtype: str | None = None
    dtype_source: str | None = None
    shape: tuple[int, ...] | None = None
    strides: tuple[int, ...] | None = None
    role: str | None = None


@dataclass
class Manifest:
    """`finished` says whether the writer saw the launch call return. Dumps of the first release do not say."""

    launch: LaunchDescription = field(metadata={"stored": False})
    pid: int | None = None
    rank: int | None = None
    target: str | None = None
    code: str | None = None
    magic: Hex | None = None
    has_inputs: bool = False
    has_outputs: bool = False
    finished: bool | None = None
    status: int | None = None
    pointers: list[Pointer] = field(default_factory=list)
    buffers: list[Region] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    launcher_warnings: list[str] = field(default_factory=list)
    stack: list[dict[str, Any]] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)

    @property
    def lacks(self) -> list[str]:
        """`left_out`, and what the writer did not live to say."""
        if not self.has_inputs or self.finished or self.status is not None:
            return self.left_out
        if self.finished is None:
            return [*self.left_out, "the outputs: the launch was not seen to finish"]
        return [*self.left_out, "the outputs: the process ended during this launch, or is still in it"]

    @property
    def crashed(self) -> bool:
        return self.pid is not None and not self.has_outputs  # other tools' dumps record neither

    @property
    def argument_pointers(self) -> list[Pointer]:
        return [pointer for pointer in self.pointers if pointer.holder is None]

    @property
    def runtime_slots(self) -> dict[int, str]:
        """The kind of each slot that another process must fill with its own address, by offset."""
        saved = {pointer.offset for pointer in self.argument_pointers}  # these are relocated like any pointer
        slots = self.launch.slots
        return {slot.offset: slot.kind for slot in slots if slot.is_runtime_address and slot.offset not in saved}


class SavedLaunch(Protocol):
    """A manifest with its files. A `moment` is "before" or "after" the kernel."""

    manifest: Manifest

    def image(self) -> binaries.Image: ...

    def saved_size(self, address: int, size: int, moment: str) -> int: ...

    def read(self, address: int, size: int, moment: str) -> bytes: ...


class SideFile(NamedTuple):
    """A file that a vendor's own tools want in a dump."""

    name: str
    size: int
    read: Read

    @classmethod
    def of(cls, name: str, data: bytes) -> SideFile:
        return cls(name, len(data), lambda offset, size: data[offset : offset + size])


@dataclass
class Export:
    """A dump in another form: the contents of each file, produced as it is written, and what the user should know."""

    usage: str
    files: dict[str, Iterable[bytes | bytearray]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def only_image(code: bytes) -> binaries.Image:
    try:
        images = binaries.parse(code).images
    except InputError as error:
        raise InputError(f"cannot read the dump's code: {error}") from None
    if len(images) != 1:
        raise InputError(f"the dump's code holds {len(images)} images instead of one")
    return images[0]
