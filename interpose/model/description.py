"""One launch, described once. The live call, the log and a dump each produce this, and all else takes it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from interpose.model.kernel import Kernel
from interpose.model.origin import UNKNOWN_ORIGIN, Origin
from interpose.model.record import ArgumentBlock, Attributes, Geometry
from interpose.model.slots import Slot, decode_tiling, fit, tiling_slot

if TYPE_CHECKING:
    from interpose.datatypes.layouts import Layout

_RING_MARK = b"\xa5" * 4  # the high half of every index


class Conventions(NamedTuple):
    """How one launch call takes a kernel's arguments. Its runtime says."""

    #: The least alignment of a parameter.
    alignment: int = 1
    #: Whether the code object lays out every parameter, so that a signature can only name them.
    exact_metadata: bool = False
    #: Names that mark a parameter as the tiling data, in lower case and without underscores.
    tiling_names: tuple[str, ...] = ()
    #: Whether a launch usually has only a number of blocks.
    counts_blocks: bool = False
    #: The attributes that every launch through this call has.
    attributes: Attributes = ()


class Tiling(NamedTuple):
    offset: int | None  # of the parameter that holds it or leads to it
    data: bytes
    layout: Layout | None = None
    trailer: bytes = b""  # what follows the data: the ring index, which differs on every launch, and padding

    @property
    def as_passed(self) -> bytes:
        """A kernel may copy its whole struct, although the data is shorter."""
        return self.data + self.trailer

    @property
    def values(self) -> dict[str, Any] | tuple[int, ...]:
        return decode_tiling(self.data, self.layout)

    @property
    def problem(self) -> str | None:
        """Why `values` lacks fields of the layout."""
        if self.layout is None or len(self.data) >= self.layout.size:
            return None
        sizes = (
            f"{self.layout.name} has {self.layout.size} bytes, but the launch has {len(self.data)} bytes of tiling data"
        )
        return f"{sizes}, so its last fields are left out; is the header the right one?"


class LaunchDescription(NamedTuple):
    """`tiling` is None also where the data lies on the device and has not been read."""

    runtime: str
    call: str
    conventions: Conventions
    kernel: Kernel
    geometry: Geometry
    arguments: ArgumentBlock
    slots: tuple[Slot, ...]
    launch_index: int = 0
    device: int = 0
    stream: int = 0
    captured: bool = False
    tiling: Tiling | None = None
    origin: Origin = UNKNOWN_ORIGIN
    recorded: Attributes = ()  # with the ring index

    @property
    def attributes(self) -> dict[str, int]:
        return attributes_of(self.conventions, self.recorded)

    graph_launch: int | None = None  # the index of the one that ran it
    spans_graph: bool = False

    @property
    def declared(self) -> list[Slot]:
        """The slots that the kernel's author wrote."""
        return [slot for slot in self.slots if not slot.hidden]

    def raw(self, slot: Slot) -> bytes:
        return self.arguments.data[slot.offset : slot.end]

    def with_tiling(self, layout: Layout | None, from_device: bytes | None = None) -> LaunchDescription:
        """With the tiling data that travels in the arguments or, if none does, with what was read from the device."""
        slot = tiling_slot(self.slots, self.arguments)
        if slot is None:
            return self
        data = self.raw(slot) if slot.is_pointer is False else self.arguments.data_behind(slot.offset)
        data = from_device if data is None else data
        if data is None:
            return self
        end = tiling_length(data, dict(self.recorded).get("ring_index"))
        return self._replace(tiling=Tiling(slot.offset, data[:end], layout or slot.layout, data[end:]))


class SlotDeclarations(Protocol):
    def apply(self, slots: Sequence[Slot], end: int, conventions: Conventions) -> tuple[Slot, ...]: ...


def slot_layout(
    known: tuple[Slot, ...], block: ArgumentBlock, conventions: Conventions, declared: SlotDeclarations | None
) -> tuple[Slot, ...]:
    """For live and stored launches alike: the known slots, fitted to this launch, with the user's declarations."""
    end = min(block.parameters_end, len(block.data))
    if not (conventions.exact_metadata and known) or any(slot.end > end for slot in known):
        known = fit(known, end)
    return declared.apply(known, end, conventions) if declared else known


def attributes_of(conventions: Conventions, recorded: Attributes) -> dict[str, int]:
    """Those that do not have their default value."""
    return {name: value for name, value in conventions.attributes + recorded if name != "ring_index"}


def tiling_length(data: bytes, ring_index: int | None) -> int:
    """aclnn puts the index right after the tiling data, whatever its length. Stale bytes may follow."""
    found = -1 if ring_index is None else data.find(ring_index.to_bytes(4, "little") + _RING_MARK)
    return len(data) if found < 0 else found
