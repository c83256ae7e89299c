"""Adds one pointer to a launch's host arguments.

The arguments are parameters followed by inline data (tiling, host inputs). For each patch the runtime stores the
device address of the data in a parameter slot. Nothing records where the parameters end, so that is inferred here.
"""

from dataclasses import dataclass
from typing import NamedTuple

from interpose.errors import Refused
from interpose.text import byte_count

POINTER_SIZE = 8
MAX_SIZE = 1 << 20  # the most that the runtime has been seen to deliver intact
_MAX_PADDING = 4096


class Patch(NamedTuple):
    address_offset: int
    data_offset: int


@dataclass(frozen=True)
class HostArguments:
    data: bytes
    tiling: Patch | None = None
    host_inputs: tuple[Patch, ...] = ()

    @property
    def patches(self) -> tuple[Patch, ...]:
        return (self.tiling, *self.host_inputs) if self.tiling else self.host_inputs


def expand(
    arguments: HostArguments, pointer: int, offset: int | None = None, *, overflow_slot: bool = False
) -> tuple[HostArguments, int]:
    """The arguments with the pointer inserted, and its offset. Whatever lay at or after that offset moves up.

    The default is the first aligned offset after the parameters, where MindStudio's instrumented kernels look.
    One unpatched word after the tiling pointer is the overflow address. It is a parameter only where overflow_slot
    says so (the 310P); elsewhere the pointer goes in front of it.
    """
    if not 0 < pointer < 1 << 64:
        raise Refused("cannot append a null pointer" if pointer == 0 else f"{pointer:#x} is not a 64-bit address")
    cut = _default_cut(arguments, overflow_slot)
    if offset is None:
        offset = _aligned(cut)
    else:
        cut = _cut_for(arguments, offset)
    inserted = bytes(offset - cut) + pointer.to_bytes(POINTER_SIZE, "little")
    if cut < len(arguments.data):
        inserted += bytes(-len(inserted) % POINTER_SIZE)  # what moves keeps its alignment
    if len(arguments.data) + len(inserted) > MAX_SIZE:
        size = len(arguments.data)
        raise Refused(f"with the pointer, {size:,} bytes of arguments would pass the limit of {byte_count(MAX_SIZE)}")

    def moved(patch: Patch) -> Patch:
        return Patch(*(place + len(inserted) if place >= cut else place for place in patch))

    data = arguments.data[:cut] + inserted + arguments.data[cut:]
    tiling = moved(arguments.tiling) if arguments.tiling else None
    return HostArguments(data, tiling, tuple(map(moved, arguments.host_inputs))), offset


def _aligned(offset: int) -> int:
    return offset + -offset % POINTER_SIZE


def _parameters_end(arguments: HostArguments) -> int:
    size = len(arguments.data)
    for slot, data in arguments.patches:
        if not (0 <= slot <= size - POINTER_SIZE and 0 <= data < size):
            raise Refused(f"a slot at {slot} for data at {data} does not lie within the {size} bytes of arguments")
    if not arguments.patches:
        return size
    # The tiling slot and the first slot are surely parameters. Later ones may lie inside inline data, as in a list.
    slots = [patch.address_offset for patch in arguments.patches]
    last = arguments.tiling.address_offset if arguments.tiling else min(slots)
    end = min((data for _, data in arguments.patches if data > last), default=size)
    _check_whole(arguments, end)
    return end


def _check_whole(arguments: HostArguments, cut: int) -> None:
    for slot, _ in arguments.patches:
        if slot < cut < slot + POINTER_SIZE:
            raise Refused(f"inserting at {cut} would split the pointer that the runtime stores at {slot}")


def _default_cut(arguments: HostArguments, overflow_slot: bool) -> int:
    end = _parameters_end(arguments)
    last_word = end - POINTER_SIZE
    has_unread_overflow_slot = (
        not overflow_slot
        and arguments.tiling is not None
        and arguments.tiling.address_offset + POINTER_SIZE == last_word
        and not any(last_word - POINTER_SIZE < slot < end for slot, _ in arguments.host_inputs)
    )
    return last_word if has_unread_overflow_slot else end


def _cut_for(arguments: HostArguments, offset: int) -> int:
    end = _parameters_end(arguments)
    if offset < 0 or offset % POINTER_SIZE:
        raise Refused(f"the pointer's offset must be a multiple of {POINTER_SIZE} from 0, not {offset}")
    if offset > end + _MAX_PADDING:
        raise Refused(f"offset {offset} is more than {_MAX_PADDING} bytes past the parameters, which end at {end}")
    cut = min(offset, end)
    _check_whole(arguments, cut)
    return cut
