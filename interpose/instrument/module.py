"""Reads a module of LLVM IR as LLVM prints it. What it has no need to understand stays text, and is written back."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from interpose.caching import cached_property
from interpose.errors import InputError
from interpose.instrument.syntax import FLAT, NAME, Typed, items, take_type, typed, unescaped, words

MAX_IR_SIZE = 256 << 20

_DEFINITION = re.compile(rf"([%@!$]{NAME}|attributes #\d+) = (.*)")
_INSTRUCTION = re.compile(rf"\s*(?:(%{NAME}) = )?(?:(tail|musttail|notail) )?([a-z_]+)(?: (.*)|,.*)?", re.DOTALL)
_NO_INSTRUCTION = re.compile(rf"\s*(;|#dbg_|{NAME}:|$)")
_CALLEE = re.compile(rf"([@%]{NAME})\((.*)\)")
_FLAG = re.compile(r"volatile|atomic|weak|inbounds|nuw|nusw|inrange\(.*|inalloca|elementwise")
_FAST_MATH = {"fast", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc"}
_ORDERING = re.compile(r"unordered|monotonic|acquire|release|acq_rel|seq_cst|syncscope\(.*")


@contextmanager
def at_line(number: int) -> Iterator[None]:
    try:
        yield
    except (InputError, ValueError, IndexError, RecursionError) as error:
        cause = error if isinstance(error, InputError) else "it is not IR as LLVM prints it"
        raise InputError(f"line {number} of the IR: {cause}") from None


class Signature(NamedTuple):
    """`NAME(LIST)` with the words around it, as in a call and in the first line of a function."""

    before: list[str]
    name: str
    values: list[Typed]
    after: list[str]

    @classmethod
    def find(cls, text: str) -> Signature | None:
        parts = words(text)
        for position, word in enumerate(parts):
            if callee := _CALLEE.fullmatch(word):
                values = [Typed("", each) if each == "..." else typed(words(each)) for each in items(callee[2])]
                return cls(parts[:position], callee[1], values, parts[position + 1 :])
        return None

    def __str__(self) -> str:
        return " ".join([*self.before, f"{self.name}({', '.join(map(str, self.values))})", *self.after])


@dataclass(eq=False)
class Instruction:
    """Or a label or a comment, whose opcode is empty. `before` and `after` are lines that a rewriter adds."""

    line: int
    text: str
    result: str | None = None
    opcode: str = ""
    rest: str = ""
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)

    @cached_property
    def operands(self) -> list[str]:
        """With the alignment and the metadata that follow them."""
        return items(self.rest)

    @cached_property
    def call(self) -> Signature | None:
        """None also for inline assembly."""
        return Signature.find(self.operands[0]) if self.opcode == "call" else None

    @property
    def location(self) -> str | None:
        return next((each.split()[1] for each in self.operands if each.startswith("!dbg ")), None)

    def _around(self, position: int) -> tuple[list[str], list[str], list[str]]:
        """An operand's words: the flags before it, its own, and what follows it."""
        parts = words(self.operands[position])
        start = next(at for at, word in enumerate(parts) if not _FLAG.fullmatch(word) and word not in _FAST_MATH)
        ends = (at for at, word in enumerate(parts) if word == "to" or _ORDERING.fullmatch(word))
        start += self.opcode == "atomicrmw" and position == 0  # the operation
        end = next(ends, len(parts))
        return parts[:start], parts[start:end], parts[end:]

    def operand(self, position: int) -> Typed:
        """For a call, an argument."""
        return self.call.values[position] if self.call else typed(self._around(position)[1])

    @property
    def first_type(self) -> str:
        """What a load, an alloca or a phi is of."""
        return take_type(self._around(0)[1])[0]

    @property
    def incoming(self) -> list[tuple[str, str]]:
        """A phi's values, each with its block."""
        pairs = [items(words(each)[-1][1:-1]) for each in self.operands if not each.startswith("!")]
        return [(value, block) for value, block in pairs]

    def replace(self, position: int, value: str) -> None:
        new = self.operand(position)._replace(value=value)
        if self.call:
            self.call.values[position] = new
        else:
            flags, _, ending = self._around(position)
            self.operands[position] = " ".join([*flags, str(new), *ending])
        self._write()

    def add_arguments(self, more: list[Typed]) -> None:
        assert self.call
        self.call.values.extend(more)
        self._write()

    def _write(self) -> None:
        if self.call:
            self.operands[0] = str(self.call)
        self.text = self.text.removesuffix(self.rest)
        self.rest = ", ".join(self.operands)
        self.text += self.rest


@dataclass(eq=False)
class Function:
    line: int
    head: Signature  # without the brace
    body: list[Instruction] = field(default_factory=list)
    prologue: list[str] = field(default_factory=list)  # lines that a rewriter adds

    @property
    def is_kernel(self) -> bool:
        return "amdgpu_kernel" in self.head.before

    @cached_property
    def definitions(self) -> dict[str, Instruction]:
        return {each.result: each for each in self.body if each.result}

    @cached_property
    def first_users(self) -> dict[str, Instruction]:
        return {name: each for each in reversed(self.body) for name in re.findall(f"%{NAME}", each.rest)}

    def __str__(self) -> str:
        first = next((each for each in self.body if each.opcode), None)
        lines = [f"{self.head} {{"]
        for each in self.body:
            lines += [f"  {line}" for line in (self.prologue if each is first else []) + each.before]
            lines += [each.text, *(f"  {line}" for line in each.after)]
        return "\n".join([*lines, "}"])


class GlobalVariable(NamedTuple):
    type: str
    space: int
    is_external: bool


class Module:
    """`parts` are its functions, and each other line as text."""

    def __init__(self, text: str) -> None:
        self.parts: list[str | Function] = []
        self.functions: dict[str, Function] = {}
        self.definitions: dict[str, str] = {}  # of types, variables, metadata and groups of attributes
        lines = enumerate(text.split("\n"), 1)
        for number, line in lines:
            if line.startswith("define "):
                function = _function(number, line, lines)
                self.functions[function.head.name] = function
                self.parts.append(function)
            else:
                self.parts.append(line)
                if definition := _DEFINITION.fullmatch(line):
                    self.definitions[definition[1]] = definition[2]
        self.structs = {name: body.removeprefix("type ") for name, body in self.definitions.items() if name[0] == "%"}

    def __str__(self) -> str:
        return "\n".join(map(str, self.parts))

    def variable(self, name: str) -> GlobalVariable | None:
        parts = words(items(self.definitions[name])[0]) if name in self.definitions else []
        at = next((position for position, word in enumerate(parts) if word in ("global", "constant")), None)
        if at is None:
            return None
        spaces = (int(word[len("addrspace(") : -1]) for word in parts[:at] if word.startswith("addrspace("))
        kind, initial_value = take_type(parts[at + 1 :])
        return GlobalVariable(kind, next(spaces, FLAT), not initial_value)

    def attribute(self, function: Function, key: str) -> str | None:
        """The value of one such as "target-cpu"="gfx90a"."""
        groups = [self.definitions.get(f"attributes {word}", word) for word in function.head.after]
        found = re.search(rf'"{key}"="([^"]*)"', " ".join(groups))
        return found[1] if found else None

    def fields(self, node: str | None) -> dict[str, str]:
        """Those of a metadata node such as !DILocation(line: 3, scope: !4)."""
        inside = re.fullmatch(r"(?:distinct )?!\w+\((.*)\)", self.definitions.get(node or "", ""))
        return dict(each.partition(": ")[::2] for each in items(inside[1])) if inside else {}

    def places(self, location: str | None) -> tuple[str, ...]:
        """FILE:LINE:COLUMN, and then the same for each call that it was inlined at. Line 0 means that it is lost."""
        places, seen = [], set()
        while location not in seen and (fields := self.fields(location)):
            seen.add(location)
            file = self.fields(self.fields(fields.get("scope")).get("file"))
            name, folder = (unescaped(file.get(key, "")) for key in ("filename", "directory"))
            path = name if name.startswith("/") or not folder else f"{folder}/{name}"
            numbers = [fields[key] for key in ("line", "column") if fields.get(key, "0") != "0"]
            places.append(":".join([path, *numbers]))
            location = fields.get("inlinedAt")
        return tuple(places)


def _function(start: int, first_line: str, lines: Iterator[tuple[int, str]]) -> Function:
    with at_line(start):
        head = Signature.find(first_line.rstrip().removesuffix("{"))
        if head is None:
            raise InputError("a function has no name")
    function = Function(start, head)
    for number, line in lines:
        if line.rstrip() == "}":
            return function
        while line.lstrip().startswith("switch ") and "]" not in line and (more := next(lines, None)):
            line += "\n" + more[1]
        with at_line(number):
            function.body.append(_instruction(number, line))
    raise InputError(f"line {start} of the IR: the function {head.name} does not end")


def _instruction(number: int, line: str) -> Instruction:
    if _NO_INSTRUCTION.match(line):
        return Instruction(number, line)
    if not (parts := _INSTRUCTION.fullmatch(line)):
        raise InputError("an instruction was expected")
    return Instruction(number, line, parts[1], parts[3], parts[4] or "")
