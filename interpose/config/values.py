"""Checks single values of a configuration, and keeps track of the key that an error belongs to."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from interpose.errors import InputError
from interpose.suggestions import suggestion

Keys = tuple[str | int, ...]
Value = TypeVar("Value")


_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?)\s*(ms|s|min)?")
_SECONDS = {"ms": 0.001, "s": 1, "min": 60}
_LONGEST_WAIT = 10**6
MAX_DEPTH = 32
_MAX_INTEGER_BITS = 1024
TOO_DEEP = f"keys, tables and lists are nested past the limit of {MAX_DEPTH} levels"


class WrongValue(InputError):
    """An error at a known place in the configuration."""

    def __init__(self, keys: Keys, cause: str) -> None:
        place = ".".join(key for key in keys if isinstance(key, str))
        super().__init__(f"{place}: {cause}")
        self.keys = keys
        self.cause = cause


@contextmanager
def under(*keys: str | int) -> Iterator[None]:
    """Attribute the errors raised inside to these keys."""
    try:
        yield
    except WrongValue as error:
        raise WrongValue((*keys, *error.keys), error.cause) from None
    except InputError as error:
        raise WrongValue(keys, str(error)) from None


def check_limits(value: object, keys: Keys = ()) -> None:
    """Run first: Python can neither print nor copy what is past these limits."""
    if len(keys) > MAX_DEPTH:
        raise WrongValue(keys[:3], TOO_DEEP)
    if isinstance(value, int) and value.bit_length() > _MAX_INTEGER_BITS:
        raise WrongValue(keys, f"the number is past the limit of {_MAX_INTEGER_BITS:,} bits")
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            check_limits(item, (*keys, key))


def optional(table: Mapping[str, Any], key: str, parse: Callable[[Any], Value]) -> Value | None:
    with under(key):
        return parse(table[key]) if key in table else None


def parse_table(
    value: object, known: Collection[str] | None = None, misplaced: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """A table with only known keys. misplaced says where the keys go that belong elsewhere."""
    if not isinstance(value, dict):
        raise InputError(f"expected a table such as {{ key = value }}, not {value!r}")
    for key in value:
        if known is not None and key not in known:
            hint = f"; {misplaced[key]}" if misplaced and key in misplaced else suggestion(key, known)
            raise WrongValue((key,), f"unknown key{hint}")
    return value


def parse_text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"expected text in quotes, not {value!r}")
    return value.strip()


def parse_path(value: object, folder: Path) -> Path:
    text = parse_text(value)
    # In double quotes, TOML has already turned the \t of "src\tiling.h" into a tab.
    # A path from the root may have a backslash: domain users' homes are named like /home/CORP\me.
    if re.search(r"[\x00-\x1f]|^[A-Za-z]:/|^(?!/).*\\", text):
        raise InputError(f"{text!r} looks like a Windows path; write this machine's path, with forward slashes")
    return folder / os.path.expanduser(text)


def parse_seconds(value: object) -> float:
    if isinstance(value, str) and (match := _DURATION.fullmatch(value.strip().lower())):
        value = float(match[1]) * _SECONDS[match[2] or "s"]
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= _LONGEST_WAIT:
        raise InputError(f"expected seconds, above 0 and at most {_LONGEST_WAIT:,}, not {value!r}")
    return float(value)
