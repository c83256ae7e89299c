"""Where a struct keeps its fields, as plain data that a dump can store."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from interpose.caching import cached_property
from interpose.datatypes import dtypes
from interpose.errors import InputError

MAX_VALUES = 1 << 20
MAX_SIZE = 1 << 24
MAX_DEPTH = 32


@dataclass(frozen=True)
class Field:
    name: str
    offset: int
    element: "str | Layout"  # a dtype or a nested struct
    shape: tuple[int, ...] = ()
    is_pointer: bool = False
    bits: tuple[int, int] | None = None  # a bit-field's first bit, counted from offset, and its width
    pointee: str | None = None  # the dtype of the elements that a pointer leads to
    points_to_const: bool = False

    @property
    def size(self) -> int:
        if self.bits:
            return (sum(self.bits) + 7) // 8
        return size_of(self.element) * math.prod(self.shape)


@dataclass(frozen=True)
class Layout:
    name: str
    size: int
    alignment: int
    fields: tuple[Field, ...]

    def __post_init__(self) -> None:
        if self.size > MAX_SIZE or self._value_count > MAX_VALUES:
            raise InputError(f"{self.name} is past the limit of {MAX_SIZE >> 20} MiB or {MAX_VALUES:,} values")
        if self._depth > MAX_DEPTH:
            raise InputError(f"{self.name} nests structs and arrays more than {MAX_DEPTH} deep")
        for field in self.fields:
            if field.offset + field.size > self.size:
                raise InputError(f"the field {field.name} ends past the {self.size} bytes of {self.name}")

    @cached_property
    def _value_count(self) -> int:
        counts = (
            math.prod(field.shape) * (field.element._value_count if isinstance(field.element, Layout) else 1)
            for field in self.fields
        )
        return max(sum(counts), 1)

    @cached_property
    def _depth(self) -> int:
        depths = (
            len(field.shape) + (field.element._depth if isinstance(field.element, Layout) else 0)
            for field in self.fields
        )
        return 1 + max(depths, default=0)

    def decode(self, data: bytes) -> dict[str, Any]:
        """Nested dicts and lists of numbers. What lies beyond the end of data is left out."""
        return self._decode(bytes(data), 0)

    def _decode(self, data: bytes, start: int) -> dict[str, Any]:
        values = {field.name: _value(field, field.shape, data, start + field.offset) for field in self.fields}
        return {name: value for name, value in values.items() if value is not None}

    def to_json(self) -> dict[str, Any]:
        """Plain data for json.dumps."""
        fields = [_field_to_json(field) for field in self.fields]
        return {"name": self.name, "size": self.size, "alignment": self.alignment, "fields": fields}

    @staticmethod
    def from_json(stored: object) -> "Layout":
        try:
            return _layout_from_json(stored, 1)
        except InputError as error:
            raise InputError(f"cannot read a stored struct layout: {error}") from None


def size_of(element: str | Layout) -> int:
    return element.size if isinstance(element, Layout) else dtypes.item_size(element)


def may_hold_address(layout: Layout, offset: int) -> bool:
    """Whether the 8 bytes at an offset are one value or raw storage, and not small fields and their padding."""
    return any(field.is_pointer or field.element in dtypes.ADDRESS_HOLDERS for field in _fields_at(layout, offset))


def pointee_at(layout: Layout, offset: int) -> str | None:
    """The dtype that the pointer at an offset leads to. None also where the members of a union disagree."""
    pointees = {field.pointee for field in _fields_at(layout, offset) if field.is_pointer}
    return pointees.pop() if len(pointees) == 1 else None


def is_pointer_at(layout: Layout, offset: int) -> bool:
    """False also where a union may hold a number there."""
    return {field.is_pointer for field in _fields_at(layout, offset)} == {True}


def points_to_const(layout: Layout, offset: int) -> bool:
    return {field.points_to_const for field in _fields_at(layout, offset)} == {True}


def _fields_at(layout: Layout, offset: int) -> Iterator[Field]:
    """The innermost fields that hold all 8 bytes at an offset. A union can have several."""
    for field in layout.fields:
        if field.offset <= offset and offset + 8 <= field.offset + field.size:
            if isinstance(field.element, Layout):
                yield from _fields_at(field.element, (offset - field.offset) % field.element.size)
            else:
                yield field


def _value(field: Field, shape: Sequence[int], data: bytes, start: int) -> Any:
    element = field.element
    if start >= len(data):
        return None
    if shape:
        stride = size_of(element) * math.prod(shape[1:])
        starts = range(start, min(start + stride * shape[0], len(data)), stride)
        return [item for at in starts if (item := _value(field, shape[1:], data, at)) is not None] or None
    if isinstance(element, Layout):
        return element._decode(data, start) or (None if element.fields else {})
    end = start + (field.size if field.bits else size_of(element))
    if end > len(data):
        return None
    if not field.bits:
        return dtypes.decode_scalar(data[start:end], element)
    first, width = field.bits
    value = int.from_bytes(data[start:end], "little") >> first & (1 << width) - 1
    return value - (1 << width) if element.startswith("int") and value >> width - 1 else value


def _field_to_json(field: Field) -> dict[str, Any]:
    element = field.element.to_json() if isinstance(field.element, Layout) else field.element
    extras = {"shape": list(field.shape), "pointer": field.is_pointer, "bits": list(field.bits or ())}
    extras |= {"pointee": field.pointee, "const": field.points_to_const}
    return {"name": field.name, "offset": field.offset, "type": element} | {
        key: value for key, value in extras.items() if value
    }


def _layout_from_json(stored: object, depth: int) -> Layout:
    if depth > MAX_DEPTH:
        raise InputError(f"structs are nested more than {MAX_DEPTH} deep")
    fields = tuple(_field_from_json(field, depth) for field in _member(stored, "fields", list))
    size, alignment = (_whole(_member(stored, key, int), key, 1) for key in ("size", "alignment"))
    return Layout(_member(stored, "name", str), size, alignment, fields)


def _field_from_json(stored: object, depth: int) -> Field:
    name = _member(stored, "name", str)
    if not name.replace("$", "_").isidentifier():
        raise InputError(f"{name!r} is not a field's name")
    kind = _member(stored, "type", str, dict)
    element = dtypes.canonical(kind) if isinstance(kind, str) else _layout_from_json(kind, depth + 1)
    shape = tuple(_whole(length, "shape", 1) for length in _member(stored, "shape", list, default=[]))
    if len(shape) > MAX_DEPTH:
        raise InputError(f"{name} has more than {MAX_DEPTH} dimensions")
    bits = None
    if listed := _member(stored, "bits", list, default=[]):
        if len(listed) != 2 or shape or isinstance(element, Layout):
            raise InputError(f"{name} is not a valid bit-field")
        bits = (_whole(listed[0], "bits", 0, 63), _whole(listed[1], "bits", 1, 64))
    offset = _whole(_member(stored, "offset", int), "offset", 0)
    is_pointer, is_const = (_member(stored, key, bool, default=False) for key in ("pointer", "const"))
    pointee = _member(stored, "pointee", str, default="")
    return Field(
        name, offset, element, shape, is_pointer, bits, dtypes.canonical(pointee) if pointee else None, is_const
    )


def _member(stored: object, key: str, *kinds: type, default: object = None) -> Any:
    value = stored.get(key, default) if isinstance(stored, dict) else None
    if type(value) not in kinds:
        raise InputError(f"{key!r} is missing or of the wrong type")
    return value


def _whole(value: object, key: str, least: int, most: int = MAX_SIZE) -> int:
    if type(value) is not int or not least <= value <= most:
        raise InputError(f"{key!r} must be from {least} to {most}")
    return value
