"""Structs and kernel signatures, from C and C++ as users write them."""

from dataclasses import dataclass
from pathlib import Path

from interpose.datatypes.layouts import Field, Layout
from interpose.errors import InputError

__all__ = ["Declared", "Field", "Layout", "parse_signature", "struct_layout"]


@dataclass(frozen=True)
class Declared:
    """One parameter of a signature."""

    name: str | None
    offset: int
    size: int
    type_name: str
    is_pointer: bool
    dtype: str | None  # of a scalar, or of the elements that a pointer leads to
    layout: Layout | None  # of a struct passed by value


def struct_layout(header: Path, name: str) -> Layout:
    from interpose.datatypes.headers import Header

    try:
        return Header(header).struct(name)
    except RecursionError:
        raise InputError(f"{header}: {name} refers to itself, or is nested too deeply") from None


def parse_signature(text: str, header: Path | None = None, minimum_alignment: int = 1) -> tuple[Declared, ...]:
    """The parameters of a function, laid out in order. Ascend C's launch stubs align each to at least 4 bytes."""
    from interpose.datatypes.headers import Header

    try:
        parameters = Header(header).parameters(text)
    except RecursionError:
        raise InputError("a type in the signature refers to itself, or is nested too deeply") from None
    declared = []
    offset = 0
    for name, type_name, kind in parameters:
        offset += -offset % max(kind.alignment, minimum_alignment)
        layout = kind.element if isinstance(kind.element, Layout) else None
        dtype = kind.pointee if kind.is_pointer else kind.element if isinstance(kind.element, str) else None
        declared.append(Declared(name, offset, kind.size, type_name, kind.is_pointer, dtype, layout))
        offset += kind.size
    return tuple(declared)
