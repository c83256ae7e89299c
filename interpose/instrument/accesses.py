"""Which memory an instruction reads or writes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from interpose.instrument.module import Instruction, Signature
from interpose.instrument.syntax import BUFFER, Typed, elements, stored_size, take_type

_COPY = re.compile(r"llvm\.mem(cpy|move)\.(inline\.)?p")
_FILL = re.compile(r"llvm\.memset\.(inline\.)?p")
_MASKED = re.compile(r"llvm\.masked\.(load|store)\.")
_ATOMIC = re.compile(r"llvm\.amdgcn\.((global\.|flat\.)?atomic\.|ds\.f(add|min|max))")
_TRANSPOSING_LOAD = re.compile(r"llvm\.amdgcn\.(global\.load|ds\.read|ds\.load)\.tr")
_LOAD_TO_LDS = re.compile(r"llvm\.amdgcn\.(global\.load(\.async)?\.lds$|load(\.async)?\.to\.lds\.p)")
_BUFFER_TO_LDS = re.compile(r"llvm\.amdgcn\.raw\.ptr\.buffer\.load(\.async)?\.lds$")
_BUFFER = re.compile(r"llvm\.amdgcn\.raw\.ptr\.buffer\.(load|store|atomic\.\w+)\.\w+$")
# These take a pointer and do not follow it.
_NO_ACCESS = re.compile(
    r"llvm\.(lifetime|invariant|assume|dbg|objectsize|ptrmask|prefetch|stackrestore|is\.constant|(launder|strip)\.inv"
    r"|amdgcn\.(is\.(shared|private)|make\.buffer\.rsrc|read(first)?lane|addrspacecast))"
)
# These reach memory through a descriptor that is made of integers.
_DESCRIPTOR = re.compile(r"llvm\.amdgcn\.(.*\.)?(t?buffer\.(load|store|atomic)|image\.|tensor\.)")
_ASSEMBLY_ACCESS = re.compile(r"load|store|atomic|ds_(read|write)")
_KINDS = {"load": "read", "store": "write"}


class Access(NamedTuple):
    """The numbers other than `size` are positions of operands."""

    kind: str  # "read", "write" or "atomic"
    pointer: int
    size: int | None  # None if `length` has it
    length: int | None = None
    offset: int | None = None  # in a buffer instruction: the lane's offset, which the wave's follows
    mask: int | None = None  # in a masked one, where `size` is that of one element


class Unknown(NamedTuple):
    """An instruction that may reach memory in a way that we do not know."""

    what: str


def accesses(instruction: Instruction, structs: Mapping[str, str]) -> list[Access] | Unknown:
    """Not for a call of a function that the module defines."""
    opcode = instruction.opcode
    if opcode == "load":
        return [Access("read", 1, stored_size(instruction.first_type, structs))]
    if opcode == "store":
        return [Access("write", 1, stored_size(instruction.operand(0).type, structs))]
    if opcode in ("atomicrmw", "cmpxchg"):
        return [Access("atomic", 0, stored_size(instruction.operand(1).type, structs))]
    if opcode in ("invoke", "callbr", "va_arg"):
        return Unknown(opcode)
    if opcode != "call":
        return []
    if instruction.call is None:
        text = instruction.rest
        return Unknown("inline assembly") if _ASSEMBLY_ACCESS.search(text) or re.search(r"\bptr\b", text) else []
    if instruction.call.name.startswith("%"):
        return Unknown("a call through a pointer")
    return _of_call(instruction.call, structs)


def _of_call(call: Signature, structs: Mapping[str, str]) -> list[Access] | Unknown:
    name, values = call.name[1:], call.values

    def result_size() -> int:
        return stored_size(_result_type(call), structs)

    if _COPY.match(name):
        return [_with_length("read", 1, values), _with_length("write", 0, values)]
    if _FILL.match(name):
        return [_with_length("write", 0, values)]
    if masked := _MASKED.match(name):
        is_load = masked[1] == "load"
        size = stored_size(elements(values[-1 if is_load else 0].type)[1], structs)
        return [Access(_KINDS[masked[1]], 0 if is_load else 1, size, mask=len(values) - 1 - is_load)]
    if _ATOMIC.match(name) and values[0].space is not None:
        return [Access("atomic", 0, stored_size(values[1].type, structs))]
    if _TRANSPOSING_LOAD.match(name):
        return [Access("read", 0, result_size())]
    if _LOAD_TO_LDS.match(name) and values[3].value == "0":
        return [Access("read", 0, int(values[2].value))]
    if _BUFFER_TO_LDS.match(name) and values[5].value == "0":
        return [Access("read", 0, int(values[2].value), offset=3)]
    if buffer := _BUFFER.match(name):
        resource = [value.space for value in values].index(BUFFER)
        size = stored_size(values[0].type, structs) if resource else result_size()
        return [Access(_KINDS.get(buffer[1], "atomic"), resource, size, offset=resource + 1)]
    takes_pointer = any(re.search(r"\bptr\b", value.type) for value in values)
    return Unknown(name) if (takes_pointer and not _NO_ACCESS.match(name)) or _DESCRIPTOR.match(name) else []


def _with_length(kind: str, pointer: int, values: list[Typed]) -> Access:
    length = values[2].value
    return Access(kind, pointer, int(length) if length.isdecimal() else None, length=2)


def _result_type(call: Signature) -> str:
    return take_type(call.before[-2 if call.before[-1].startswith("addrspace(") else -1 :])[0]
