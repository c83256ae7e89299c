"""One launch, described once. The live call, the log and a dump each produce this, and all else takes it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from interpose.model.kernel import Kernel
from interpose.model.origin import UNKNOWN_ORIGIN, Origin
from interpose.model.record import ArgumentBlock, Geometry
from interpose.model.slots import Slot, decode_tiling, tiling_slot

if TYPE_CHECKING:
    from interpose.datatypes.layouts import Layout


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


class Tiling(NamedTuple):
    offset: int | None  # of the parameter that holds it or leads to it
    data: bytes
    layout: Layout | None = None

    @property
    def values(self) -> dict[str, Any] | tuple[int, ...]:
        return decode_tiling(self.data, self.layout)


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
        return self if data is None else self._replace(tiling=Tiling(slot.offset, data, layout or slot.layout))
