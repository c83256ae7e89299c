"""Runs pcpp over a user's header, without the SDK headers that it includes."""

import io
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pcpp
import pcpp.evaluator

from interpose.datatypes.headers.tokens import Token, tokenize
from interpose.errors import InputError
from interpose.files import read_source

MAX_FILE_SIZE = 1 << 20
MAX_FILES = 100
MAX_EXPANSIONS = 100_000
MAX_EXPANDED_SIZE = 4_000_000  # characters that macros produce, counted again at each level of nesting
_TOKEN_SIZE = 12  # what a token counts for besides its characters

# CANN's TilingDef aligns each field to its element's size, and nested structs and the total to 8 bytes, whatever
# #pragma pack says. A header's own definitions of these macros describe the host class, not the bytes, and are ignored.
_FIXED_MACROS = {
    "BEGIN_TILING_DATA_DEF": '(name) _Pragma("pack(push, 8)") struct alignas(8) name {',
    "TILING_DATA_FIELD_DEF": "(type, name) type name;",
    "TILING_DATA_FIELD_DEF_ARR": "(type, length, name) type name[length];",
    "TILING_DATA_FIELD_DEF_STRUCT": "(type, name) struct alignas(8) { type name; };",
    "END_TILING_DATA_DEF": ' }; _Pragma("pack(pop)")',
    "GM_ADDR": " GM_ADDR",
    "__gm__": " __gm__",
}
_FUNCTION_QUALIFIERS = ("__global__", "__aicore__", "__device__", "__host__", "__forceinline__", "__grid_constant__")


def _shift_left(value: Any, count: int, shift: Any = pcpp.evaluator.Value.__lshift__) -> Any:
    if int(count) > 1024:
        raise ValueError(f"a shift by {int(count)} bits")
    return shift(value, count)


# pcpp builds the whole number before it cuts it to 64 bits, and has no hook for `#if` arithmetic.
pcpp.evaluator.Value.__lshift__ = _shift_left


class Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    def __init__(self) -> None:
        self.expansions = self.expanded_size = 0
        self.copies: list[int] = []  # for each expansion in progress, how often its result will be used
        super().__init__()
        self.missing_includes: list[str] = []
        self.files_opened = 0
        self.rewrite_paths: list[object] = []
        self.define("__cplusplus 201703L")
        for name in _FUNCTION_QUALIFIERS:
            self.define(f"{name} ")
        for name, definition in _FIXED_MACROS.items():
            self.define(name + definition)

    def file(self, path: Path) -> list[Token]:
        self.path.extend(map(str, list(path.absolute().parents)[:2]))  # "sdk/a.h" includes "sdk/b.h"
        self.parse(_read(path), str(path))
        return tokenize(self._lines(None))

    def text(self, text: str, place: str) -> list[Token]:
        """A name or signature, with the macros of the files read so far."""
        if len(text) > MAX_FILE_SIZE >> 4:
            raise InputError(f"a signature or name may have at most {MAX_FILE_SIZE >> 4:,} characters")
        self.parse(text + "\n", "signature")
        return tokenize(self._lines(place))

    def _lines(self, fixed_place: str | None) -> Iterator[tuple[str, str]]:
        place, words = "", []
        while token := self._next():
            if not token.value.isspace():
                place = place or f"{token.source}:{token.lineno}"
            words.append(" " if token.type in self.t_COMMENT else token.value)
            if token.type in self.t_WS and "\n" in token.value:
                yield place if fixed_place is None else fixed_place, "".join(words)
                place, words = "", []
        yield place if fixed_place is None else fixed_place, "".join(words)

    def _next(self) -> Any:
        try:
            return self.token() if self.parser else None
        except (LookupError, AttributeError, AssertionError, TypeError, ValueError):  # how pcpp meets broken input
            directive = getattr(self, "lastdirective", None)
            place = f"{directive.source}:{directive.lineno}" if directive else self.source
            raise InputError(f"{place}: cannot preprocess the directive or macro at or after this line") from None

    def expand_macros(self, tokens: list[Any], *arguments: Any, **keywords: Any) -> Any:
        self.expansions += 1
        if self.expansions > MAX_EXPANSIONS:
            raise InputError(f"{self.source} is past the limit of {MAX_EXPANSIONS:,} macro expansions")
        copies = self.copies[-1] if self.copies else 0  # a file's own text has its own limit
        self._count(tokens, min(copies, 1))
        self.copies.append(1)
        expanded = super().expand_macros(tokens, *arguments, **keywords)
        self.copies.pop()
        self._count(expanded, copies)
        return expanded

    def macro_expand_args(self, macro: Any, arguments: list[list[Any]]) -> Any:
        """Copies are counted before pcpp makes them, since one step can multiply the text by thousands."""
        uses = Counter([number for _, number, _ in macro.patch] + [number for number, _ in macro.str_patch])
        for number, copies in uses.items():
            self._count(arguments[number], copies)
        self.copies.append(max(uses.values(), default=1))
        replaced = super().macro_expand_args(macro, arguments)
        self.copies.pop()
        return replaced

    def _count(self, tokens: Iterable[Any], copies: int) -> None:
        if copies:  # pcpp searches `expanded_from`, which grows with every use of a token
            sizes = (_TOKEN_SIZE + len(token.value) + len(getattr(token, "expanded_from", ())) for token in tokens)
            self.expanded_size += copies * sum(sizes)
        if self.expanded_size > MAX_EXPANDED_SIZE:
            raise InputError(
                f"{self.source}: its macros expand past the limit of {MAX_EXPANDED_SIZE:,} characters; "
                "put the struct in a header of its own"
            )

    def on_error(self, file: str, line: int, message: str) -> None:
        raise InputError(f"{file}:{line}: {message}")

    def on_file_open(self, is_system_include: bool, path: str) -> io.StringIO:
        path = path.replace("\\", "/")
        if not os.path.isfile(path):
            raise FileNotFoundError(path)
        self.files_opened += 1
        if self.files_opened > MAX_FILES:
            raise InputError(f"{path}: more than {MAX_FILES} files are included; does one include itself?")
        return io.StringIO(_read(Path(path)))

    def on_include_not_found(self, is_malformed: bool, is_system_include: bool, folder: str, name: str) -> None:
        if not is_system_include:
            self.missing_includes.append(name)
        raise pcpp.OutputDirective(pcpp.Action.IgnoreAndRemove)

    def on_directive_handle(self, directive: Any, tokens: list[Any], *rest: Any) -> Any:
        handled = super().on_directive_handle(directive, tokens, *rest)
        if directive.value in ("define", "undef") and tokens and tokens[0].value in _FIXED_MACROS:
            raise pcpp.OutputDirective(pcpp.Action.IgnoreAndRemove)
        return handled

    def on_directive_unknown(self, directive: Any, tokens: list[Any], *rest: Any) -> bool | None:
        if directive.value == "error":
            self.on_error(directive.source, directive.lineno, "#error " + "".join(token.value for token in tokens))
        return None if directive.value == "pragma" else True  # None passes the line on


def _read(path: Path) -> str:
    # Comments are often in GBK, and nothing that decides a layout is outside ASCII.
    return read_source(path, MAX_FILE_SIZE, errors="replace") + "\n"
