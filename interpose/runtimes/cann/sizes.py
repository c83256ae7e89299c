"""The exact buffer sizes that frameworks hand to CANN for its exception dumps, by 8-byte argument slot."""

import struct
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from interpose.errors import InputError
from interpose.model.slots import WORD

if TYPE_CHECKING:
    from interpose.binaries import Parameter

MOST_SIZE_WORDS = 1000  # with the two that come first
_TYPE_SHIFT = 56
_LOW_HALF = (1 << 32) - 1
_SIZED_ROLES = {0: "tensor", 3: "tiling", 4: "workspace"}
_LIST_ROLES = {1: "array", 2: "list"}
_TENSOR_KINDS = ("tensor", "input", "output", "shape")


class SlotSize(NamedTuple):
    size: int | None  # bytes behind the slot; None for a slot that leads to pointers
    role: str  # a parameter's kind; size words tell only "tensor", "tiling", "workspace", "array" and "list"
    shape: tuple[int, ...] | None = None
    members: tuple[int, ...] = ()  # the bytes behind each pointer of an array or list


class ListMember(NamedTuple):
    pointer_offset: int  # from the start of the list
    address: int
    shape: tuple[int, ...]


def from_size_words(words: Sequence[int]) -> dict[int, SlotSize]:
    """Decode what rtSetExceptionExtInfo points to, from its first word (the index) on."""
    if len(words) < 2 or len(words) - 2 < words[1] & _LOW_HALF:
        raise InputError(f"the size information ends early, after {len(words)} words")
    slot, end = words[1] >> 32, 2 + (words[1] & _LOW_HALF)
    sizes = {}
    position = 2
    while position < end:
        word = words[position] % (1 << 64)
        kind, value = divmod(word, 1 << _TYPE_SHIFT)
        position += 1
        if kind in _SIZED_ROLES:
            sizes[slot] = SlotSize(value, _SIZED_ROLES[kind])
        elif kind in _LIST_ROLES or word >> 63:
            count = value if kind in _LIST_ROLES else (1 << 64) - word
            if position + count > end:
                raise InputError(f"size word {position - 1} starts a list of {count}, which runs past the end")
            if kind in _LIST_ROLES:  # the runtime itself only steps over the older, negative form
                sizes[slot] = SlotSize(None, _LIST_ROLES[kind], members=tuple(words[position : position + count]))
            position += count
        else:
            raise InputError(f"size word {position - 1} has the unknown type {kind}")
        slot += 1
    return sizes


def from_dfx_ring(parameters: Sequence["Parameter"], words: Sequence[int]) -> dict[int, SlotSize]:
    """Combine a kernel's DFX records with the words that the launch's caller wrote to the ring.

    A kernel without a tiling record has static shapes and needs no words.
    """
    is_dynamic = any(parameter.kind == "tiling" for parameter in parameters)
    ring = iter(words)
    sizes = {}
    shaped = []
    for slot, parameter in enumerate(parameters):
        kind = parameter.kind
        if kind == "tiling" or not is_dynamic:
            if parameter.buffer_size is not None:
                sizes[slot] = SlotSize(parameter.buffer_size, kind, parameter.shape)
        elif kind in ("workspace", "mc2") or (kind in _TENSOR_KINDS and parameter.indirection != "array"):
            size = next(ring, None)
            if size is None:
                raise InputError(f"the ring's {len(words)} words end before the size of slot {slot}")
            if kind == "mc2":  # its word is no size that the runtime uses
                continue
            sizes[slot] = SlotSize(None if parameter.indirection == "list" else size, kind)
            if size and parameter.indirection == "direct" and kind not in ("workspace", "shape"):
                shaped.append(slot)
    for slot, shape in zip(shaped, _shapes(ring, len(words)), strict=False):
        sizes[slot] = sizes[slot]._replace(shape=shape)
    return sizes


def _shapes(ring: Iterator[int], most: int) -> Iterator[tuple[int, ...]]:
    """Running out is normal: TBE kernels record their workspace as a tensor, and it is given no shape."""
    for rank in ring:
        shape = tuple(islice(ring, min(rank, most)))
        if len(shape) < rank:
            return
        yield shape


def tensor_list(data: bytes) -> list[ListMember]:
    """The tensors of a list with shapes. data starts at the list and may run on past its end."""
    words: tuple[int, ...] = struct.unpack_from(f"<{len(data) // WORD}Q", data)
    if not words or words[0] % WORD or not 1 <= words[0] // WORD <= len(words):
        raise InputError(f"a tensor list of {len(data)} bytes does not start with the offset of its pointers")
    first_pointer = words[0] // WORD
    members: list[ListMember] = []
    position = 1
    while position < first_pointer and words[position]:
        count, rank = divmod(words[position], 1 << 32)
        start = first_pointer + len(members)
        if position + rank >= first_pointer or start + count > len(words):
            raise InputError(f"the tensor list's descriptor at byte {position * WORD} runs past the end")
        shape = words[position + 1 : position + 1 + rank]
        members += [ListMember(index * WORD, words[index], shape) for index in range(start, start + count)]
        position += 1 + rank
    return members
