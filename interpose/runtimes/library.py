"""Loads a vendor's runtime into our own process, for commands that use a device."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from interpose.errors import InputError
from interpose.runtimes.device import as_word


class Installation(NamedTuple):
    """Where a runtime's library is found."""

    title: str
    names: tuple[str, ...]
    home_variable: str
    default_home: str
    subfolder: str
    python_packages: tuple[str, ...]  # those that bring a copy
    device_file: str
    how_to_get: str


class Library:
    """A `Caller`. Every parameter of the calls that we make is an integer or a pointer, so each goes as a word."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._library = ctypes.CDLL(name, ctypes.RTLD_GLOBAL)

    def has(self, name: str) -> bool:
        return hasattr(self._library, name)

    def without_deadline(self) -> Library:
        return self

    def __call__(self, name: str, *arguments: Any) -> int:
        if not self.has(name):
            raise InputError(f"{self._name} has no {name}: it is too old, or some other library of that name")
        return int(getattr(self._library, name)(*(ctypes.c_uint64(as_word(argument)) for argument in arguments)))


def load(installation: Installation) -> Library:
    problems = []
    for candidate in candidates(installation):
        try:
            return Library(candidate)
        except OSError as error:
            problems.append(error)
    raise InputError(f"cannot load the {installation.title} runtime ({problems[0]}): {installation.how_to_get}")


def candidates(installation: Installation) -> Iterator[str]:
    """What the user's variables name comes first, whatever its version; then the system's; then the usual places."""
    chosen = [Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    if home := os.environ.get(installation.home_variable):
        chosen.append(Path(home, installation.subfolder))
    usual = [Path(installation.default_home, installation.subfolder)]
    # Not the working directory, which `python -m` puts first: it may be a dump from someone else.
    installed = (entry for entry in sys.path if entry.endswith("-packages"))
    usual += [Path(entry, package, "lib") for entry in installed for package in installation.python_packages]

    def found_in(folders: list[Path]) -> Iterator[str]:
        paths = (folder.absolute() / name for folder in folders for name in installation.names)
        return (str(path) for path in paths if os.path.exists(path))

    yield from found_in(chosen)
    yield from installation.names
    yield from found_in(usual)
