"""What an operation reads and writes, as far as that is known, and who it is."""

from __future__ import annotations

import fnmatch
import math
import re
from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum
from functools import lru_cache
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import interpose
from interpose import Check, Launch, Region, Stream, Use

_MOST_REMEMBERED = 1 << 13
_REPEATS_LOOKED_UP_ANEW = 1000
_WORD = 8


class Mode(IntEnum):
    READS = 0
    MAY_READ_OR_WRITE = 1  # nothing says which of the kernel's pointers are its outputs
    MAY_WRITE = 2
    WRITES = 3
    FREES = 4

    @property
    def verb(self) -> str:
        return self.name.lower().replace("_", " ")


_MODES = {
    **dict.fromkeys(("read", "read_only", "input", "tiling"), Mode.READS),
    **dict.fromkeys(("write", "write_only", "output"), Mode.WRITES),
    **dict.fromkeys(("read_write", "workspace"), Mode.MAY_WRITE),
    "free": Mode.FREES,
}


class Access(NamedTuple):
    """Without an exact size, only the first byte counts as touched."""

    start: int
    end: int
    mode: Mode
    kind: Hashable  # the same for one argument of one kernel, or for one side of one copying call
    name: str
    allocation: interpose.Allocation
    may_be_part: bool = False  # the kernel may use only a part that its other arguments choose
    may_be_padding: bool = False
    tensor: str = ""


class Work(NamedTuple):
    """What is the same each time that a kernel, copy or fill gets the same memory on the same stream."""

    name: str
    accesses: tuple[Access, ...]
    stream: Stream | None
    stack: tuple[Any, ...]
    origin: str = ""
    is_excluded: bool = False
    not_integers: tuple[slice, ...] = ()  # the parts of the argument block that cannot be an offset or a count

    def integers(self, arguments: bytes) -> bytearray:
        left = bytearray(arguments)
        for part in self.not_integers:
            left[part] = bytes(len(left[part]))
        return left


class WorkCache:
    """Sizes and call stacks cost far more than the check itself, so they are looked up once."""

    def __init__(self, excluded: Sequence[str], *, exact_stacks: bool) -> None:
        self._excluded = re.compile("|".join(map(fnmatch.translate, excluded)))
        self._look_ups_left = math.inf if exact_stacks else _REPEATS_LOOKED_UP_ANEW
        self._known: dict[Hashable, Work] = {}
        self._stacks: dict[tuple[Any, ...], tuple[Any, ...]] = {}
        self._deciding: dict[Hashable, Callable[[bytes], Hashable]] = {}  # by kernel: what decides its accesses
        self._counted: set[Hashable] = set()

    def forget(self) -> None:
        self._known.clear()
        self._stacks.clear()

    def of_call(self, event: Any, name: str, stream: Stream | None, regions: Sequence[Region]) -> tuple[Work, bool]:
        """Also says whether it was looked up for this call. If not, it describes an earlier one."""
        key = (name, stream, regions)
        if work := self._recall(key):
            return work, False
        accesses = tuple(
            Access(address, address + size, _MODES[access], (name, side), side, allocation)
            for side, access, address, size, allocation in regions
            if size
        )
        return self._remember(key, Work(name, accesses, stream, self._stack(event))), True

    def of_launch(self, launch: Launch, stream: Stream | None, arguments: bytes) -> tuple[Work, bool]:
        kernel = launch.kernel
        identity = (kernel.symbol, kernel.code_hash)
        deciding = self._deciding.get(identity)
        if deciding and (work := self._recall((identity, stream, deciding, deciding(arguments)))):
            return work, False
        is_excluded = any(map(self._excluded.match, kernel.names))
        uses = [] if is_excluded else Check.uses(launch)
        if kernel.problem and not uses and not is_excluded:
            self._count_once(launch, identity, "kernels that races could not check, since their code was not read")
        accesses = tuple(self._access(launch, use, uses) for use in uses if use.buffer.size)
        others = _not_integers(launch, uses)
        work = Work(kernel.label, accesses, stream, self._stack(launch), _origin(launch), is_excluded, others)
        deciding = self._deciding[identity] = _deciding(launch, uses)
        return self._remember((identity, stream, deciding, deciding(arguments)), work), True

    def _recall(self, key: Hashable) -> Work | None:
        work = self._known.get(key)
        if work and self._look_ups_left > 0:
            self._look_ups_left -= 1
            return None
        return work

    def _access(self, launch: Launch, use: Use, all_uses: Sequence[Use]) -> Access:
        buffer, kind = use.buffer, (launch.kernel.symbol, use.name)
        is_exact = buffer.exact and buffer.size_source != "block" and not _has_gaps(buffer)
        if not is_exact:
            self._count_once(launch, kind, "arguments of unknown size, whose first byte alone races checked")
        is_loose_word = use.slot.size > _WORD and use.slot.layout is None and use.slot.is_pointer is not True
        tensor = f"{buffer.dtype or ''}[{', '.join(map(str, buffer.shape))}]" if buffer.shape is not None else ""
        end, mode = buffer.address + (buffer.size if is_exact else 1), _mode(launch, use, all_uses)
        may_be_padding = is_loose_word and (not buffer.exact or buffer.size_source == "block")
        may_be_part = not is_exact or buffer.size_source not in ("tensor", "expression", "shape")
        return Access(buffer.address, end, mode, kind, use.name, buffer.allocation, may_be_part, may_be_padding, tensor)

    def _count_once(self, launch: Launch, key: Hashable, what: str) -> None:
        if key not in self._counted:
            self._counted.add(key)
            launch.count(what)

    def _stack(self, event: Any) -> tuple[Any, ...]:
        stack: tuple[Any, ...] = event.stack
        return self._stacks.setdefault(stack, stack)

    def _remember(self, key: Hashable, work: Work) -> Work:
        self._known[key] = work
        if len(self._known) > _MOST_REMEMBERED:
            self.forget()
        return work


def regions_of(written: range | None, read: range | None, memory: interpose.Memory) -> tuple[Region, ...]:
    sides: tuple[tuple[str, Literal["read", "write"], range | None], ...]
    sides = (("its destination", "write", written), ("its source", "read", read))
    return tuple(
        Region(name, access, addresses.start, len(addresses), allocation)
        for name, access, addresses in sides
        if addresses and (allocation := memory.find(addresses.start))
    )


def _deciding(launch: Launch, uses: Sequence[Use]) -> Callable[[bytes], Hashable]:
    """Picks the arguments that decide what a kernel touches. Known sizes may depend on any of them."""
    block = launch.argument_block
    if block.patches or any(use.buffer.exact for use in uses):
        return bytes
    offsets = {use.buffer.pointer_offset or 0 for use in uses}
    for slot in (argument.slot for argument in launch.args):
        words = range(slot.offset, slot.end - _WORD + 1, _WORD) if slot.is_pointer or not slot.dtype else ()
        offsets.update(at for at in words if slot.is_pointer or not any(block.data[at : at + _WORD]))
    return _words_at(*sorted(offsets))


@lru_cache(_MOST_REMEMBERED)
def _words_at(*offsets: int) -> Callable[[bytes], Hashable]:
    return itemgetter(slice(0), *(slice(at, at + _WORD) for at in offsets))


def _not_integers(launch: Launch, uses: Sequence[Use]) -> tuple[slice, ...]:
    pointers = (use.buffer.pointer_offset or 0 for use in uses)
    slots = (each.slot for each in launch.args if each.slot.is_pointer or "float" in (each.slot.dtype or ""))
    return (*(slice(at, at + _WORD) for at in pointers), *(slice(slot.offset, slot.end) for slot in slots))


def _origin(launch: Launch) -> str:
    return ", ".join(filter(None, (launch.operator, launch.module and f"in {launch.module}")))


def _mode(launch: Launch, use: Use, all_uses: Sequence[Use]) -> Mode:
    if use.is_read_only:
        return Mode.READS
    parameters = (launch.kernel.code and launch.kernel.code.parameters) or ()
    access = next((each.access for each in parameters if each.offset == use.slot.offset), None)
    for said in access, use.buffer.role, use.slot.kind:
        if said in _MODES:
            return _MODES[said]
    # A kernel writes something. An author who marks some inputs as const has probably marked them all.
    marks_inputs = any(other.is_read_only and not other.buffer.role for other in all_uses)
    is_only_buffer = len(all_uses) == 1
    return Mode.MAY_WRITE if marks_inputs or is_only_buffer else Mode.MAY_READ_OR_WRITE


def _has_gaps(buffer: interpose.Buffer) -> bool:
    """Two such views can take turns in one range of bytes."""
    if not buffer.strides or not buffer.shape:
        return False
    last = sum((length - 1) * stride for length, stride in zip(buffer.shape, buffer.strides, strict=True))
    return last >= math.prod(buffer.shape)
