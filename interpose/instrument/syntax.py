"""The smallest parts of LLVM's text: lists, words, types and typed values.

No library reads the IR of every compiler from clang 15 to Triton's own LLVM. These functions know only brackets and
quotes, so they pass over the attributes and flags that each release adds.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from interpose.errors import InputError

NAME = r'(?:[-\w$.]+|"[^"]*")'
FLAT, GLOBAL, LDS, CONSTANT, PRIVATE, BUFFER = 0, 1, 3, 4, 5, 8  # AMD's address spaces

_MARK = re.compile(r'"[^"]*"|[][(){}<>,; "]')
_CLOSING = {"(": ")", "[": "]", "{": "}", "<": ">"}
_POINTER = re.compile(r"ptr(?: addrspace\((\d+)\))?")
_EXPRESSIONS = {"getelementptr", "addrspacecast", "bitcast", "inttoptr", "ptrtoint", "ptrtoaddr", "splat", "trunc"}
_EXPRESSIONS |= {"add", "sub", "mul", "shl", "lshr", "and", "or", "xor", "zext", "sext", "select", "icmp"}
_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64, "fp128": 128}
_POINTER_BITS = {2: 32, LDS: 32, PRIVATE: 32, 6: 32, BUFFER: 128}


def _outer_marks(text: str) -> Iterator[tuple[str, int]]:
    """The commas and spaces outside all brackets and quotes, and last ";" where a comment starts or the text ends."""
    expected: list[str] = []
    for match in _MARK.finditer(text):
        mark = match[0]
        if mark in _CLOSING:
            expected.append(_CLOSING[mark])
        elif mark == '"' or (mark in ")]}>" and (not expected or expected.pop() != mark)):
            raise InputError(f"a {mark} has no partner")
        elif not expected and mark in ",; ":
            yield mark, match.start()
            if mark == ";":
                return
    if expected:
        raise InputError(f"a {expected[-1]} is missing")
    yield ";", len(text)


def _split(text: str, separator: str) -> list[str]:
    parts, start = [], 0
    for mark, position in _outer_marks(text):
        if mark in (separator, ";"):
            parts.append(text[start:position].strip())
            start = position + 1
    return [part for part in parts if part]


def items(text: str) -> list[str]:
    return _split(text, ",")


def words(text: str) -> list[str]:
    """A bracket and all within it stay in one word."""
    return _split(text, " ")


def unescaped(quoted: str) -> str:
    data = re.sub(rb"\\(\\|[0-9A-Fa-f]{2})", _escaped_byte, quoted.strip('"').encode(errors="surrogateescape"))
    return data.decode(errors="backslashreplace")


def _escaped_byte(escape: re.Match[bytes]) -> bytes:
    return b"\\" if escape[1] == b"\\" else bytes.fromhex(escape[1].decode())


class Typed(NamedTuple):
    """An operand or a parameter, such as `ptr addrspace(1) noundef %5`."""

    type: str
    value: str
    attributes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " ".join((self.type, *self.attributes, self.value))

    @property
    def plain(self) -> str:
        return f"{self.type} {self.value}"

    @property
    def space(self) -> int | None:
        return address_space(self.type)


def take_type(parts: list[str]) -> tuple[str, list[str]]:
    """The type that a list of words starts with, and the words after it."""
    length = 2 if parts[1:] and parts[1].startswith("addrspace(") else 1
    kind = " ".join(parts[:length])
    if not kind or "*" in re.sub('"[^"]*"', "", kind):
        raise InputError(f"{kind} is a typed pointer; use clang 15 or later" if kind else "a type is missing")
    return kind, parts[length:]


def typed(parts: list[str]) -> Typed:
    kind, rest = take_type(parts)
    if not rest:
        raise InputError(f"a value is missing after {kind}")
    starts = (position for position, word in enumerate(rest) if word in _EXPRESSIONS)
    start = next(starts, len(rest) - 1)
    return Typed(kind, " ".join(rest[start:]), tuple(rest[:start]))


def address_space(kind: str) -> int | None:
    """None if the type is no pointer."""
    pointer = _POINTER.fullmatch(kind)
    return int(pointer[1] or FLAT) if pointer else None


def elements(kind: str) -> tuple[int, str]:
    """The length of a vector or an array, and the type of its elements."""
    length, _, element = kind[1:-1].partition(" x ")
    return int(length), element


def stored_size(kind: str, structs: Mapping[str, str]) -> int:
    """The bytes that a load or a store of this type touches."""
    if kind.startswith(("%", "[", "{", "<{")):
        return layout(kind, structs)[0]
    length, element = elements(kind) if kind.startswith("<") else (1, kind)
    if (space := address_space(element)) is not None:
        bits = _POINTER_BITS.get(space, 64)
    elif re.fullmatch(r"i\d+", element):
        bits = int(element[1:])
    elif element in _FLOAT_BITS:
        bits = _FLOAT_BITS[element]
    else:
        raise InputError(f"the size of the type {element} is unknown")
    return (length * bits + 7) // 8


def layout(kind: str, structs: Mapping[str, str]) -> tuple[int, int]:
    """The size of a variable of this type on AMD's devices, and its alignment."""
    if kind.startswith("%"):
        return layout(structs.get(kind, "opaque"), structs)
    if kind.startswith("["):
        length, element = elements(kind)
        size, alignment = layout(element, structs)
        return length * size, alignment
    if kind.startswith(("{", "<{")):
        is_packed, end, widest = kind.startswith("<"), 0, 1
        for field in items(kind[2:-2] if is_packed else kind[1:-1]):
            size, alignment = layout(field, structs)
            alignment = 1 if is_packed else alignment
            end, widest = end + -end % alignment + size, max(widest, alignment)
        return end + -end % widest, widest
    size = 1 << (stored_size(kind, structs) - 1).bit_length()
    return size, min(size, 8) if kind.startswith("i") else size
