"""Reads a configuration file, and says on which line it is wrong."""

import os
import re
import sys
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from interpose.config.configuration import Config
from interpose.config.hook_entries import is_hook_file
from interpose.config.kernel_entries import KernelEntry, split_argument_key
from interpose.config.values import MAX_DEPTH, TOO_DEEP, Keys, WrongValue, check_limits, under
from interpose.errors import InputError
from interpose.files import read_source
from interpose.suggestions import suggestion

CONFIG_VARIABLE = "INTERPOSE_CONFIG"
MAX_FILE_SIZE = 256 << 10
_LONGEST_STATEMENT = 64  # lines searched for the end of a value, when looking for a key's line
_MOST_SEARCHED = 1 << 20  # characters parsed in that search
_QUOTED = r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'"""
_MULTILINE = r"""(?s:"{3}(?:\\.|[^\\])*?"{3,5}|'{3}.*?'{3,5})"""
# Text and comments match too, so that the dots in them are passed over.
_LONG_KEY = rf"""((?:\.[ \t]*(?:[\w-]+|{_QUOTED})[ \t]*){{{MAX_DEPTH}}})|{_MULTILINE}|{_QUOTED}|["'#].*"""


def load(path: str | os.PathLike[str]) -> Config:
    path = Path(path)
    text = read_source(path, MAX_FILE_SIZE)
    for match in re.finditer(_LONG_KEY, text):  # tomllib's time and memory grow with the square of a key's parts
        if match[1]:
            line = text.count("\n", 0, match.start()) + 1
            raise InputError(f"{path}:{line}: {TOO_DEEP}")
    try:
        table = _parse_toml(text)
    except RecursionError:
        raise InputError(f"{path}: {TOO_DEEP}") from None
    except ValueError as error:
        raise _syntax_error(path, text, str(error)) from None
    with _located(path, text):
        check_limits(table)
        return replace(Config.from_table(table, path.absolute().parent), source=path)


def verify(config: Config) -> None:
    """Open every file that the configuration names, so that a mistake shows before the application starts."""
    with _located(config.source):
        for index, hook in enumerate(config.hooks):
            with under("hook", index, "use"):
                if is_hook_file(hook.use) and not os.path.isfile(hook.use):
                    raise InputError(f"there is no hook file {hook.use}")
        for index, kernel in enumerate(config.kernels):
            with under("kernel", index):
                _verify_kernel(kernel)


def _verify_kernel(kernel: KernelEntry) -> None:
    with under("tiling"):
        _ = kernel.tiling_layout
    with under("header"):
        if kernel.header and not kernel.header.is_file():
            raise InputError(f"there is no header {kernel.header}")
    with under("signature"):
        parameters = kernel.declared()
    names = [parameter.name for parameter in parameters or () if parameter.name]
    for key, argument in kernel.args.items():
        with under("args", str(key)):
            if argument.struct:
                kernel.struct_layout(argument.struct)
            from_a_flag = argument == type(argument)(dtype=argument.dtype)  # --dtype applies to every kernel
            name, _ = split_argument_key(key)
            if parameters is not None and isinstance(name, str) and name not in names and not from_a_flag:
                raise InputError(f"the signature has no such parameter{suggestion(name, names)}")


def _parse_toml(text: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    table: dict[str, Any] = tomllib.loads(text)
    return table


def _syntax_error(path: Path, text: str, message: str) -> InputError:
    lines = text.rstrip().split("\n")
    position = re.search(r" \(at line (\d+), column \d+\)", message)
    number = min(int(position[1]), len(lines)) if position else len(lines)
    line = lines[number - 1].strip()
    hint = ""
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        hint = '; use straight quotes (") instead of curly ones'
    elif re.match(r"[\w.\[]*args\.[\w$]+[+\[]\d", line):
        hint = '; such a key goes in quotes, as in args."job+8"'
    elif re.search("[\u00a0\u200b\u3000\ufeff\uff01-\uff5e]", lines[number - 1]):
        hint = "; the line has an invisible or full-width character, so type it again in ASCII"
    elif "\\" in line:
        hint = "; a backslash starts an escape here, so write Windows paths with forward slashes"
    elif re.search(r"=\s*(True|False|TRUE|FALSE)\b", line):
        hint = "; write true and false in lower case"
    elif re.fullmatch(r"[\w.]+\s*=\s*[^\"'\[{\s].*", line) and "overwrite" not in message:
        hint = "; text, and sizes with a unit, go in quotes"
    cause = message.replace(position[0], "") if position else message
    return InputError(f"{path}:{number}: not valid TOML: {cause}{hint}\n  {line[:200]}")


@contextmanager
def _located(path: Path | None, text: str | None = None) -> Iterator[None]:
    """Put the file and line in front of an error about one of its keys."""
    try:
        yield
    except WrongValue as error:
        if path is None:
            raise
        lines = (read_source(path, MAX_FILE_SIZE) if text is None else text).split("\n")
        try:
            number = _line_of(lines, error.keys)
        except _TooLarge:
            raise InputError(f"{path}: {error}") from None
        if number:
            raise InputError(f"{path}:{number}: {error}") from None
        raise InputError(error.cause) from None  # the entry came from a flag


class _TooLarge(Exception):
    """Finding the line would take too long."""


def _line_of(lines: list[str], keys: Keys) -> int | None:
    """tomllib keeps no positions, so search for the shortest start of the file that has the key."""
    whole, searched = _parse_toml("\n".join(lines)), 0
    while not _holds(whole, keys):
        if len(keys) <= 2:
            return None
        keys = keys[:-1]

    def has_key(line_count: int) -> bool:
        nonlocal searched
        for end in range(line_count, line_count + _LONGEST_STATEMENT):
            text = "\n".join(lines[:end])
            searched += len(text)
            if searched > _MOST_SEARCHED:
                raise _TooLarge
            with suppress(ValueError):
                return _holds(_parse_toml(text), keys)
        return True

    return bisect_left(range(len(lines) + 1), True, key=has_key)


def _holds(table: Any, keys: Keys) -> bool:
    try:
        for key in keys:
            table = table[key]
    except (LookupError, TypeError):
        return False
    return True
