"""Which launches a hook wants. The file, the flags and the decorators share this one grammar."""

import operator
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import accumulate
from typing import Any, Literal

from interpose.errors import InputError
from interpose.expressions import Expression
from interpose.suggestions import suggestion

MAX_RANK = (1 << 20) - 1
_CLOSERS = {"(": ")", "<": ">", "{": "}", "[": "]"}


@dataclass(frozen=True)
class Selectors:
    """None means unset. The fields are in the order in which they apply."""

    rank: frozenset[int] | None = None
    kernel: tuple[str, ...] | None = None
    code_hash: str | None = None
    operator: tuple[str, ...] | None = None
    module: tuple[str, ...] | None = None
    when: Expression | None = None
    unique: bool | None = None
    skip: int | None = None
    count: int | Literal["all"] | None = None

    @classmethod
    def parse(cls, /, **keywords: object) -> "Selectors":
        """Check selectors as users give them. A keyword that is None stays unset."""
        values = {}
        for key, value in keywords.items():
            if key not in PARSERS:
                raise InputError(f"unknown selector {key!r}{suggestion(key, PARSERS)}")
            try:
                values[key] = None if value is None else PARSERS[key](value)
            except InputError as error:
                raise InputError(f"{key}: {error}") from None
        return cls(**values)

    def keywords(self) -> dict[str, Any]:
        """The selectors that are set, as plain data that parse takes."""
        plain = {
            **vars(self),
            "rank": self.rank and sorted(self.rank),
            **{key: list(globs) for key, globs in vars(self).items() if isinstance(globs, tuple)},
            "when": self.when and self.when.source,
        }
        return {key: value for key, value in plain.items() if value is not None}

    def override(self, other: "Selectors") -> "Selectors":
        return replace(self, **{key: value for key, value in vars(other).items() if value is not None})

    @property
    def names_one_kernel(self) -> bool:
        globs = self.kernel or ()
        return self.code_hash is not None or (len(globs) == 1 and not {"*", "?"} & set(globs[0]))

    @property
    def picks_among_launches(self) -> bool:
        return bool(self.when or self.unique or self.skip) or isinstance(self.count, int)

    def accepts_rank(self, rank: int | None) -> bool:
        return self.rank is None or (rank or 0) in self.rank

    def accepts_kernel(self, names: Iterable[str], code_hash: str | None) -> bool:
        if self.code_hash is not None and not (code_hash or "").startswith(self.code_hash):
            return False
        return self.kernel is None or matches(self.kernel, names)

    def accepts_origin(self, operator: str | None, module: str | None) -> bool:
        """An operator also goes by its name without the namespace. A module holds the launches of its children."""
        operators = (operator, operator.rpartition("::")[2]) if operator else ()
        modules = accumulate(module.split("."), "{}.{}".format) if module else ()
        return (self.operator is None or matches(self.operator, operators)) and (
            self.module is None or matches(self.module, modules)
        )


def matches(globs: Iterable[str], names: Iterable[str]) -> bool:
    """Whether any glob fits any name. Demangled names hold brackets, so these are also tried as themselves."""
    readings = {reading for glob in globs for reading in (glob, glob.replace("[", "[[]"))}
    return any(fnmatchcase(name, glob) for name in names for glob in readings)


def spellings(symbol: str, name: str, demangled: str | None) -> tuple[str, ...]:
    """Every name by which a user may select a kernel."""
    names = [symbol, name]
    if demangled:
        declaration = demangled.partition(" [clone ")[0]
        outline = _outline(declaration)
        end = outline.rfind("(") if outline.endswith(")") else len(outline)
        start = outline.rfind(" ", 0, end) + 1
        template = outline.rfind("<", start, end) if outline[:end].endswith(">") else end
        names += [demangled, declaration, declaration[start:], declaration[:end]]
        names += [declaration[start:end], declaration[start:template]]
    return tuple(dict.fromkeys(filter(None, names)))


def _outline(declaration: str) -> str:
    """The same text with everything inside brackets blanked out."""
    awaited: list[str] = []
    outline = []
    for char in declaration:
        if awaited and char == awaited[-1]:
            awaited.pop()
        outline.append("_" if awaited else char)
        if char in _CLOSERS and not (char == "<" and ")" in awaited):  # in parentheses it may be an operator
            awaited.append(_CLOSERS[char])
    return "".join(outline)


def parse_integer(value: object, least: int = 0, most: int = (1 << 63) - 1) -> int:
    if isinstance(value, str) and re.fullmatch(r"\s*[0-9]{1,19}\s*", value):
        value = int(value)
    elif hasattr(value, "__index__") and not isinstance(value, bool):
        with suppress(TypeError):  # a numpy array has that method too
            value = operator.index(value)
    if type(value) is not int or not least <= value <= most:
        bounds = f"of at least {least}" if most >> 62 else f"from {least} to {most}"
        raise InputError(f"expected a whole number {bounds}, not {value!r}")
    return value


def parse_uint32(value: object) -> int:
    """A number of bytes, or of blocks, that a launch call can take."""
    return parse_integer(value, 0, (1 << 32) - 1)


def parse_dimensions(value: object) -> tuple[int, int, int]:
    """One to three numbers, in a sequence or as "X,Y,Z". Those left out are 1."""
    given = re.split("[,x]", value) if isinstance(value, str) else value if isinstance(value, list | tuple) else [value]
    with suppress(InputError):
        if 1 <= len(given) <= 3 and 0 not in (sizes := [*map(parse_uint32, given), 1, 1]):
            return sizes[0], sizes[1], sizes[2]
    raise InputError(f"expected one to three whole numbers from 1 to {(1 << 32) - 1}, such as 64,2,1, not {value!r}")


def parse_switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"expected true or false without quotes, not {value!r}")
    return value


def parse_globs(value: object) -> tuple[str, ...]:
    globs = value if isinstance(value, list | tuple) else [value]
    if not globs or not all(isinstance(glob, str) and glob.strip() for glob in globs):
        raise InputError(f'expected a glob such as "Add*" or a list of globs, not {value!r}')
    return tuple(str(glob).strip() for glob in globs)


def _parse_ranks(value: object) -> frozenset[int]:
    spans: list[tuple[int, int]] = []
    try:
        for item in value if isinstance(value, list | tuple | set | frozenset | range) else [value]:
            for span in item.split(",") if isinstance(item, str) else [item]:
                ends = span.split("-", 1) if isinstance(span, str) else [span]
                first = parse_integer(ends[0], 0, MAX_RANK)
                spans.append((first, parse_integer(ends[-1], first, MAX_RANK) + 1))
    except InputError:
        spans.clear()
    if not spans:
        raise InputError(f'expected ranks from 0 to {MAX_RANK}, such as 3, [0, 1] or "0,2-4", not {value!r}')
    ranks: list[int] = []
    for first, end in sorted(spans):  # each rank once, however often it was given
        ranks += range(max(first, ranks[-1] + 1 if ranks else 0), end)
    return frozenset(ranks)


def _parse_code_hash(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"(0x)?[0-9a-f]+", value.strip().lower()):
        raise InputError(f'expected the first hexadecimal digits of a hash in quotes, such as "9f3a", not {value!r}')
    return value.strip().lower().removeprefix("0x")


def _parse_condition(value: Any) -> Expression:
    return value if isinstance(value, Expression) else Expression(value)


def _parse_count(value: object) -> int | str:
    if isinstance(value, str) and value.strip().lower() == "all":
        return "all"
    try:
        return parse_integer(value, 1)
    except InputError:
        raise InputError(f'expected a whole number of at least 1, or "all", not {value!r}') from None


PARSERS: dict[str, Callable[[object], Any]] = {
    "rank": _parse_ranks,
    "kernel": parse_globs,
    "code_hash": _parse_code_hash,
    "operator": parse_globs,
    "module": parse_globs,
    "when": _parse_condition,
    "unique": parse_switch,
    "skip": parse_integer,
    "count": _parse_count,
}
