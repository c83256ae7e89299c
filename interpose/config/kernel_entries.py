"""One [[kernel]] table: what the user knows about a kernel and its binary does not."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from interpose.caching import cached_property
from interpose.config.settings import BELONG_AT_THE_TOP
from interpose.config.values import WrongValue, optional, parse_path, parse_table, parse_text, under
from interpose.datatypes import dtypes
from interpose.errors import InputError
from interpose.expressions import Expression
from interpose.model.selectors import PARSERS, Selectors, parse_globs, parse_integer

if TYPE_CHECKING:
    from interpose.datatypes.declarations import Declared, Layout

_KEYS = ("match", "code_hash", "signature", "header", "tiling", "args", "symbols")
_MISPLACED = {**BELONG_AT_THE_TOP, "kernel": "[[kernel]] selects with 'match'"}
_LAUNCH_NAMES = ("blocks", "grid", "block", "args", "tiling", "tiling_key", "shapes")
_NAME = re.compile(r"[A-Za-z_$][\w$]*", re.ASCII)
_INNER_POINTER = re.compile(r"([A-Za-z_$][\w$]*|\d+)((?:\[\d+\]|\+\d+)+)", re.ASCII)


@dataclass(frozen=True)
class ArgumentEntry:
    dtype: str | None = None
    size: Expression | None = None  # in bytes
    shape: tuple[Expression, ...] | None = None
    struct: str | None = None

    @classmethod
    def from_table(cls, value: object) -> "ArgumentEntry":
        table = parse_table(value, ("dtype", "size", "shape", "struct"))
        return cls(
            optional(table, "dtype", lambda name: dtypes.canonical(parse_text(name))),
            optional(table, "size", Expression),
            optional(table, "shape", _parse_shape),
            optional(table, "struct", parse_text),
        )

    def to_table(self) -> dict[str, Any]:
        shape = None if self.shape is None else [length.source for length in self.shape]
        return _without_unset(dtype=self.dtype, size=self.size and self.size.source, shape=shape, struct=self.struct)


@dataclass(frozen=True)
class KernelEntry:
    match: tuple[str, ...]
    signature: str | None = None
    header: Path | None = None
    tiling_struct: str | None = None
    args: Mapping[str | int, ArgumentEntry] = field(default_factory=dict)
    symbols: Mapping[str, int] = field(default_factory=dict)
    tiling_header: Path | None = None  # set only where it is not header
    code_hash: str | None = None

    def matches(self, names: Iterable[str], code_hash: str | None) -> bool:
        return Selectors(kernel=self.match, code_hash=self.code_hash).accepts_kernel(names, code_hash)

    @cached_property
    def tiling_layout(self) -> "Layout | None":
        return self._layout(self.tiling_header or self.header, self.tiling_struct) if self.tiling_struct else None

    def struct_layout(self, name: str) -> "Layout":
        if name not in self._layouts:
            self._layouts[name] = self._layout(self.header, name)
        return self._layouts[name]

    def declared(self, minimum_alignment: int = 1) -> "tuple[Declared, ...] | None":
        """The parameters that the signature gives, or None without one."""
        if self.signature is not None and minimum_alignment not in self._parameters:
            from interpose.datatypes.declarations import parse_signature

            self._parameters[minimum_alignment] = parse_signature(self.signature, self.header, minimum_alignment)
        return self._parameters.get(minimum_alignment)

    @cached_property
    def _layouts(self) -> "dict[str, Layout]":
        return {}

    @cached_property
    def _parameters(self) -> "dict[int, tuple[Declared, ...]]":
        return {}

    @staticmethod
    def _layout(header: Path | None, name: str) -> "Layout":
        from interpose.datatypes.declarations import struct_layout

        if header is None:
            raise InputError(f'no header declares {name}; add header = "FILE.h" to this [[kernel]]')
        return struct_layout(header, name)

    @classmethod
    def from_table(cls, value: object, folder: Path) -> "KernelEntry":
        table = parse_table(value, _KEYS, _MISPLACED)
        code_hash = optional(table, "code_hash", PARSERS["code_hash"])
        match = optional(table, "match", parse_globs) or (("*",) if code_hash else None)
        if match is None:
            raise InputError("'match' is missing; give a glob for the kernel's name")
        tiling_header, tiling_struct = optional(table, "tiling", partial(_parse_tiling, folder=folder)) or (None, None)
        header = optional(table, "header", partial(parse_path, folder=folder)) or tiling_header
        return cls(
            match,
            optional(table, "signature", parse_text),
            header,
            tiling_struct,
            optional(table, "args", _parse_arguments) or {},
            optional(table, "symbols", _parse_symbols) or {},
            None if tiling_header == header else tiling_header,
            code_hash,
        )

    def to_table(self) -> dict[str, Any]:
        tiling = _without_unset(header=self.tiling_header and str(self.tiling_header), struct=self.tiling_struct)
        return _without_unset(
            match=list(self.match),
            code_hash=self.code_hash,
            signature=self.signature,
            header=self.header and str(self.header),
            tiling=tiling or None,
            args={str(key): argument.to_table() for key, argument in self.args.items()},
            symbols=dict(self.symbols),
        )


def parse_argument_key(text: str) -> str | int:
    """A parameter's name or index, or a pointer inside it as reports print that: job+8, list[2]."""
    if _NAME.fullmatch(text) or _INNER_POINTER.fullmatch(text):
        return text
    try:
        return parse_integer(text)
    except InputError:
        raise InputError(
            f"{text!r} is not a parameter's name, an index from 0, NAME+OFFSET or NAME[POSITION]"
        ) from None


def split_argument_key(key: str | int) -> tuple[str | int, str]:
    """The parameter, and what follows it in the key of an inner pointer."""
    inner = _INNER_POINTER.fullmatch(str(key))
    return (parse_argument_key(inner[1]), inner[2]) if inner else (key, "")


def _without_unset(**values: object) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _parse_tiling(value: object, folder: Path) -> tuple[Path | None, str]:
    table = parse_table(value, ("header", "struct"))
    struct = optional(table, "struct", parse_text)
    if struct is None:
        raise InputError("'struct' is missing; name the tiling struct")
    return optional(table, "header", partial(parse_path, folder=folder)), struct


def _parse_shape(value: object) -> tuple[Expression, ...]:
    if not isinstance(value, list):
        raise InputError(f'expected a list such as [8, "tiling.length"], not {value!r}')
    return tuple(Expression(length) for length in value)


def _parse_arguments(value: object) -> dict[str | int, ArgumentEntry]:
    arguments = {}
    for key, table in parse_table(value).items():
        with under(key):
            arguments[parse_argument_key(key)] = entry = ArgumentEntry.from_table(table)
            if entry.struct and split_argument_key(key)[1]:
                raise InputError("'struct' is the type of a whole parameter, and this key names a pointer inside one")
    return arguments


def _parse_symbols(value: object) -> dict[str, int]:
    symbols = parse_table(value)
    for name, number in symbols.items():
        if name in _LAUNCH_NAMES:
            raise WrongValue((name,), "expressions take this name from the launch; choose another")
        if not _NAME.fullmatch(name):
            raise WrongValue((name,), "a symbol's name is made of letters, digits and underscores")
        if type(number) is not int or not -(1 << 63) <= number < 1 << 64:
            raise WrongValue((name,), f"expected a 64-bit integer without quotes, not {number!r}")
    return symbols
