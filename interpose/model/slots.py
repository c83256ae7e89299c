"""Where each parameter lies in an argument block, and what is known about it."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from interpose.datatypes import dtypes
from interpose.model.record import HAS_TILING, PLACEHOLDERS, ArgumentBlock
from interpose.text import printable

if TYPE_CHECKING:
    from interpose.datatypes.declarations import Layout

WORD = 8


class Slot(NamedTuple):
    """One parameter.

    `kind` is "word" where nothing is known, "value" for a scalar or struct, "pointer", or on CANN the slot's role:
    "input", "output", "tensor", "workspace", "tiling", "ffts", "overflow", "log" and so on. "scratch" is a pointer that
    Triton adds after the author's parameters.
    `dtype` is a scalar's type or a pointer's element type. `layout` is a struct's, passed by value or pointed to.
    """

    offset: int
    size: int
    kind: str = "word"
    is_pointer: bool | None = None
    hidden: bool = False
    name: str | None = None
    type_name: str | None = None
    dtype: str | None = None
    dtype_source: str | None = None
    layout: Layout | None = None

    @property
    def end(self) -> int:
        return self.offset + self.size

    @property
    def is_runtime_address(self) -> bool:
        """Whether it holds an address of the runtime's own, which differs in every process."""
        return self.kind in ("ffts", "overflow") and self.size == WORD

    def typed(self, raw: bytes) -> Any:
        """A number for a scalar, a dict for a struct, bytes for an unknown struct, else the unsigned value."""
        if not self.is_pointer:
            if self.layout is not None:
                return self.layout.decode(raw)
            if self.dtype and self.is_pointer is False and dtypes.item_size(self.dtype) == len(raw):
                return dtypes.decode_scalar(raw, self.dtype)
        return int.from_bytes(raw, "little") if len(raw) <= WORD else raw

    def pointee(self, offset: int) -> tuple[str | None, str | None]:
        """The dtype behind the pointer at an offset within a struct, and where that is known from."""
        if self.dtype_source == "configuration":
            return self.dtype, self.dtype_source
        if self.layout is None or self.is_pointer:
            return None, None
        from interpose.datatypes.layouts import pointee_at

        dtype = pointee_at(self.layout, offset)
        return dtype, dtype and "signature"

    def to_json(self) -> dict[str, Any]:
        fields = {**self._asdict(), "layout": self.layout and self.layout.to_json()}
        return {key: value for key, value in fields.items() if value is not None}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Slot:
        known = {key: fields[key] for key in cls._fields if key in fields}
        if "layout" in known:
            from interpose.datatypes.declarations import Layout

            known["layout"] = Layout.from_json(known["layout"])
        return cls(**known)


def fit(slots: Sequence[Slot], size: int) -> tuple[Slot, ...]:
    """The slots that lie within `size` bytes of parameters, then words for any bytes after them.

    Words after declared parameters are hidden: the kernel's author did not write them.
    """
    inside = [slot for slot in slots if slot.end <= size]
    declared = any(slot.kind != "word" and not slot.hidden for slot in slots)
    end = max((slot.end for slot in inside), default=0)
    starts = range(end + -end % WORD, size, WORD)
    return (*inside, *(Slot(start, min(WORD, size - start), hidden=declared) for start in starts))


def labelled(slots: Sequence[Slot]) -> Iterator[tuple[str, Slot]]:
    """Each slot with its name or, failing that, its position in `launch.args`."""
    position = 0
    for slot in slots:
        if slot.hidden:
            yield printable(slot.name or (f"hidden@{slot.offset}" if slot.kind == "word" else slot.kind)), slot
        else:
            yield printable(slot.name or f"arg{position}"), slot
            position += 1


def slot_names(slots: Sequence[Slot]) -> list[str]:
    """The names that traces print, with no two the same."""
    names: dict[str, None] = {}
    for name, slot in labelled(slots):
        names[f"{name}@{slot.offset}@{len(names)}" if name in names else name] = None
    return list(names)


def tiling_slot(slots: Sequence[Slot], block: ArgumentBlock) -> Slot | None:
    """The parameter that holds the tiling data or leads to it."""
    declared = next((slot for slot in slots if slot.kind == "tiling"), None)
    if block.flags & HAS_TILING:
        offset = block.patches[0][0]
    elif declared is None and block.flags & PLACEHOLDERS and block.patches:
        offset = max(block.patches)[0]  # tiling comes after every tensor
    else:
        return declared
    return next((slot for slot in slots if slot.offset == offset), Slot(offset, WORD))


def decode_tiling(data: bytes, layout: Layout | None) -> dict[str, Any] | tuple[int, ...]:
    """Named fields or, without a declaration, 32-bit words, which most tiling fields are."""
    if layout is not None:
        return layout.decode(data)
    padded = data + bytes(-len(data) % 4)
    return struct.unpack(f"<{len(padded) // 4}I", padded)
