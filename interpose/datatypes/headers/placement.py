"""Puts members at their offsets. cffi knows the platform's rules; we add alignments above 8, which it lacks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cffi

from interpose.datatypes.layouts import MAX_SIZE, Field, Layout, size_of
from interpose.errors import InputError

_WIDEST = 8


@dataclass(frozen=True)
class Type:
    element: str | Layout
    alignment: int
    shape: tuple[int, ...] = ()
    is_pointer: bool = False
    pointee: str | None = None
    points_to_const: bool = False

    @staticmethod
    def of(element: str | Layout) -> "Type":
        return Type(element, element.alignment if isinstance(element, Layout) else size_of(element))

    @staticmethod
    def pointer(pointee: str | None, to_const: bool = False) -> "Type":
        return Type("uint64", 8, is_pointer=True, pointee=pointee, points_to_const=to_const)

    @property
    def size(self) -> int:
        return size_of(self.element) * math.prod(self.shape)


@dataclass(frozen=True)
class Member:
    name: str | None  # None for a base class, an anonymous struct or union, and a padding bit-field
    type: Type
    alignment: int
    width: int | None = None


def place(name: str, members: Sequence[Member], is_union: bool, least_alignment: int) -> Layout:
    if any(member.type.size > MAX_SIZE for member in members):
        raise InputError(f"{name} is past the limit of {MAX_SIZE >> 20} MiB")
    lines: list[str] = []
    settled, settled_size = 0, 0  # lines that need not be laid out again, and their bytes
    for index, member in enumerate(members):
        natural = math.gcd(member.alignment, member.type.size, _WIDEST)
        if member.alignment > natural and lines and not is_union:
            end = _lay_out([f"char start[{settled_size}];", *lines[settled:], "char end;"], False)[1]["end"].offset
            lines.append(f"char padding{index}[{-end % member.alignment}];")
            settled, settled_size = len(lines), end + -end % member.alignment
        if member.width is None:
            lines.append(f"uint{natural * 8}_t m{index}[{member.type.size // natural}];")
        else:
            lines.append(f"uint{member.type.size * 8}_t {f'm{index}' if member.name else ''} : {member.width};")
    size, places = _lay_out(lines, is_union) if lines else (1, {})
    alignments = [member.alignment for member in members if member.name or member.width is None]
    alignment = max([least_alignment, *alignments])
    fields = [field for index, member in enumerate(members) for field in _fields(member, places.get(f"m{index}"))]
    return Layout(name, size + -size % alignment, alignment, tuple(fields))


def _lay_out(lines: list[str], is_union: bool) -> tuple[int, dict[str, Any]]:
    kind = "union" if is_union else "struct"
    ffi = cffi.FFI()
    ffi.cdef(f"{kind} record {{ {' '.join(lines)} }};")
    record: Any = ffi.typeof(f"{kind} record")
    return ffi.sizeof(record), dict(record.fields)


def _fields(member: Member, placed: Any) -> list[Field]:
    kind = member.type
    if member.name is None:
        inner = kind.element.fields if isinstance(kind.element, Layout) else ()
        return [replace(field, offset=placed.offset + field.offset) for field in inner]
    bits = (placed.bitshift, member.width) if member.width else None
    field = Field(member.name, placed.offset, kind.element, kind.shape, kind.is_pointer, bits)
    return [replace(field, pointee=kind.pointee, points_to_const=kind.points_to_const)] if kind.size else []
