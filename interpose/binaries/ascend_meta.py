"""The .ascend.meta sections: what the compiler records about an Ascend kernel and its argument slots."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from interpose.binaries.code import Parameter
from interpose.binaries.span import MAX_ENTRIES, Span

SLOT_SIZE = 8
_MAX_SECTION_SIZE = 1 << 20

_KERNEL_TYPE, _CROSS_CORE_SYNC, _TASK_RATIO, _SLOTS, _IS_TIK, _SHARED_MEMORY, _STACK_SIZE = 1, 2, 3, 4, 6, 7, 8
_ENTRY, _PARAMETER_SUMMARY, _PARAMETER = 14, 16, 17
_IMPLICIT_ADDRESS, _SYNC_ADDRESS = 4, 2  # in the section of the whole file, whose numbering is its own
_SLOT_RECORD = 5
_UNKNOWN = (1 << 64) - 1

_KERNEL_TYPES = dict(enumerate(["aicore", "aic", "aiv", "mix_aic", "mix_aiv", "aic_fallback", "aiv_fallback"], 1))
_ROLE_NAMES = "tensor input output workspace log mc2 tiling l1 l2 overflow ffts shape"
_ROLES = dict(enumerate(_ROLE_NAMES.split(), 1))
_INDIRECTIONS = {1: "direct", 2: "array", 3: "list"}


@dataclass
class KernelMeta:
    kernel_type: str | None = None
    cross_core_sync: bool = False
    task_ratio: tuple[int, int] | None = None
    is_tik: bool = False
    shared_memory: int | None = None
    stack_size: int | None = None
    tiling_key: int | None = None
    argument_size: int | None = None
    slots: list[Parameter] = field(default_factory=list)  # by role, for framework operators
    declared: list[Parameter] = field(default_factory=list)  # by offset and size, from newer compilers


def read_kernel_meta(section: Span, meta: KernelMeta, *, sizes_in_bits: bool) -> None:
    """Fill in what one section says. A mix kernel has one section for each half."""
    declared = {}
    for kind, value in _entries(section):
        if kind == _KERNEL_TYPE:
            meta.kernel_type = _KERNEL_TYPES.get(_number(value))
        elif kind == _CROSS_CORE_SYNC:
            meta.cross_core_sync = _number(value) == 1
        elif kind == _TASK_RATIO:
            meta.task_ratio = value.unpack("<HH", 0, "the task ratio")
        elif kind == _SLOTS:
            meta.slots = _slots(value, sizes_in_bits)
        elif kind == _IS_TIK:
            meta.is_tik = _number(value) == 1
        elif kind == _SHARED_MEMORY:
            meta.shared_memory = _number(value)
        elif kind == _STACK_SIZE:
            meta.stack_size = _number(value)
        elif kind == _ENTRY:
            disabled, key = value.unpack("<B3xQ", 0, "the tiling key")
            meta.tiling_key = None if disabled else key
        elif kind == _PARAMETER_SUMMARY:
            (meta.argument_size,) = value.unpack("<4xQ", 0, "the parameter summary")
        elif kind == _PARAMETER:
            ordinal, offset, size = value.unpack("<4xIII", 0, "a parameter")
            declared[ordinal] = Parameter(offset, size, "by_value")
    section.limit(0, "a kernel's parameter count", max(len(declared), len(meta.slots)), MAX_ENTRIES)
    meta.declared = [declared[ordinal] for ordinal in sorted(declared)] or meta.declared


def has_sync_address_variable(section: Span) -> bool:
    """Whether the loader writes the cross-core sync address into a variable, so that no slot carries it."""
    return any(kind == _IMPLICIT_ADDRESS and _number(value) == _SYNC_ADDRESS for kind, value in _entries(section))


def _entries(section: Span) -> Iterator[tuple[int, Span]]:
    section.limit(0, "the size of a .ascend.meta section", section.size, _MAX_SECTION_SIZE)
    data = section.whole()
    at = 0
    while at + 4 <= len(data):
        kind, length = struct.unpack_from("<HH", data, at)
        if length:
            yield kind, section.part(at + 4, length, f"a .ascend.meta entry of type {kind}")
        at += 4 + length


def _number(value: Span) -> int:
    return int.from_bytes(value.head(4), "little")


def _slots(value: Span, sizes_in_bits: bool) -> list[Parameter]:
    """Unlike the entry around them, these records are big-endian, and their lengths count words."""
    data = value.whole()
    slots: list[Parameter] = []
    at = 0
    while at + 4 <= len(data):
        kind, count = struct.unpack_from(">HH", data, at)
        value.part(at + 4, 8 * count, "an argument's record")
        if kind == _SLOT_RECORD and count:
            slots.append(_slot(SLOT_SIZE * len(slots), struct.unpack_from(f">{count}Q", data, at + 4), sizes_in_bits))
        at += 4 + 8 * count
    return slots


def _slot(offset: int, words: tuple[int, ...], sizes_in_bits: bool) -> Parameter:
    role = _ROLES.get(words[0] & 0xFFFF, "word")
    indirection = _INDIRECTIONS.get(words[0] >> 16 & 0xFFFF)
    size = words[1] if len(words) > 1 and words[1] != _UNKNOWN else None
    shape = element_size = None
    if len(words) > 2 and indirection == "list":
        element_size = (words[2] // 8 if sizes_in_bits else words[2]) or None
    elif len(words) > 2 and size is not None and words[2] == len(words) - 3:
        shape = words[3:]
    return Parameter(
        offset, SLOT_SIZE, role, indirection=indirection, buffer_size=size, shape=shape, element_size=element_size
    )
