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
from interpose.config.kernel_entries import KernelEntry, split_argument_key
from interpose.config.values import Keys, WrongValue, under
from interpose.errors import InputError
from interpose.files import read_source
from interpose.suggestions import suggestion

CONFIG_VARIABLE = "INTERPOSE_CONFIG"
MAX_FILE_SIZE = 256 << 10
_LONGEST_STATEMENT = 64  # lines searched for the end of a value, when looking for a key's line


def load(path: str | os.PathLike[str]) -> Config:
    path = Path(path)
    text = read_source(path, MAX_FILE_SIZE)
    try:
        table = _parse_toml(text)
    except (ValueError, RecursionError) as error:
        raise _syntax_error(path, text, str(error)) from None
    with _located(path, text):
        return replace(Config.from_table(table, path.absolute().parent), source=path)


def verify(config: Config) -> None:
    """Open every file that the configuration names, so that a mistake shows before the application starts."""
    with _located(config.source):
        for index, hook in enumerate(config.hooks):
            with under("hook", index, "use"):
                if hook.use.endswith(".py") and not os.path.isfile(hook.use):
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
        for length in range(len(error.keys), min(len(error.keys), 2) - 1, -1):
            if number := _line_of(lines, error.keys[:length]):
                raise InputError(f"{path}:{number}: {error}") from None
        raise InputError(error.cause) from None  # the entry came from a flag


def _line_of(lines: list[str], keys: Keys) -> int | None:
    """tomllib keeps no positions, so search for the shortest start of the file that has the key."""

    def has_key(line_count: int) -> bool:
        for end in range(line_count, line_count + _LONGEST_STATEMENT):
            with suppress(ValueError):
                return _holds(_parse_toml("\n".join(lines[:end])), keys)
        return _holds(_parse_toml("\n".join(lines)), keys)

    number = bisect_left(range(len(lines) + 1), True, key=has_key)
    return number if number <= len(lines) else None


def _holds(table: Any, keys: Keys) -> bool:
    try:
        for key in keys:
            table = table[key]
    except (LookupError, TypeError):
        return False
    return True
