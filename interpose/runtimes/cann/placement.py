"""Where an instrumented kernel reads the pointer that it is given after its own parameters."""

from collections.abc import Sequence
from typing import NamedTuple

from interpose.binaries import KernelCode
from interpose.model.record import ArgumentBlock
from interpose.model.slots import WORD, Slot
from interpose.runtimes.cann.slots import roles_end


def by_builds(original: KernelCode | None, instrumented: KernelCode | None) -> int | None:
    """The offset, if the two builds say how many bytes they take."""
    before, after = (code.argument_size if code else None for code in (original, instrumented))
    return after - WORD if before is not None and after is not None and after > before else None


def by_layout(
    code: KernelCode | None, block: ArgumentBlock, slots: Sequence[Slot], *, from_handle: bool, is_310p: bool
) -> int | None:
    """The offset, if the launch ends with words that are not the kernel's. Only the 310P's read the overflow slot.

    In a generated stub's launch that slot is the kernel's last parameter.
    """
    overflow = next((slot for slot in slots if slot.kind == "overflow"), None)
    if overflow is None:
        return None
    if from_handle:
        return overflow.offset
    if overflow.offset - WORD in dict(block.patches) or overflow.offset == roles_end(code):
        return overflow.end if is_310p else overflow.offset
    return None


class Misfit(NamedTuple):
    text: str
    is_unreadable: bool


def misfit(code: KernelCode | None, slots: Sequence[Slot], offset: int) -> Misfit | None:
    """None if the kernel declares its last word at this offset, or declares nothing."""
    size = code.argument_size if code else None
    if size is None or size == offset + WORD:
        return None
    if size > offset or any(slot.hidden and slot.end == size for slot in slots):
        advice = f"if it is built to read it, set offset = {size - WORD}"
    else:
        advice = f"it cannot read it; give an instrumented build as `code`, or insist with offset = {offset}"
    text = f"the pointer's place is offset {offset}, but the kernel declares {size} argument bytes: {advice}"
    return Misfit(text, size < offset + WORD)
