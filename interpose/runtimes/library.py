"""Loads a vendor's runtime into our own process, for commands that use a device."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from interpose.errors import InputError
from interpose.runtimes.device import as_word

HOW_TO_GET = {
    "hip": "install ROCm, or put the folder of libamdhip64.so on LD_LIBRARY_PATH",
    "cann": "install the CANN toolkit and source its set_env.sh",
}
_NAMES = {
    "hip": ("libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"),
    "cann": ("libruntime.so",),
}
_HOMES = {
    "hip": ("ROCM_PATH", "/opt/rocm", "lib"),
    "cann": ("ASCEND_HOME_PATH", "/usr/local/Ascend/ascend-toolkit/latest", "lib64"),
}
_PACKAGES_WITH_HIP = ("torch", "_rocm_sdk_core")


class Library:
    """A `Caller`. Every parameter of the calls that we make is an integer or a pointer, so each goes as a word."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._library = ctypes.CDLL(name, ctypes.RTLD_GLOBAL)

    def has(self, name: str) -> bool:
        return hasattr(self._library, name)

    def __call__(self, name: str, *arguments: Any) -> int:
        if not self.has(name):
            raise InputError(f"{self._name} has no {name}: it is too old, or some other library of that name")
        return int(getattr(self._library, name)(*(ctypes.c_uint64(as_word(argument)) for argument in arguments)))


def load(runtime: str) -> Library:
    problems = []
    for candidate in candidates(runtime):
        try:
            return Library(candidate)
        except OSError as error:
            problems.append(error)
    raise InputError(f"cannot load the {runtime.upper()} runtime ({problems[0]}): {HOW_TO_GET[runtime]}")


def candidates(runtime: str) -> Iterator[str]:
    """What the user's variables name comes first, whatever its version; then the system's; then the usual places."""
    variable, default_home, subfolder = _HOMES[runtime]
    chosen = [Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    if home := os.environ.get(variable):
        chosen.append(Path(home, subfolder))
    usual = [Path(default_home, subfolder)]
    if runtime == "hip":
        # Not the working directory, which `python -m` puts first: it may be a dump from someone else.
        installed = (entry for entry in sys.path if entry.endswith("-packages"))
        usual += [Path(entry, package, "lib") for entry in installed for package in _PACKAGES_WITH_HIP]

    def found_in(folders: list[Path]) -> Iterator[str]:
        paths = (folder.absolute() / name for folder in folders for name in _NAMES[runtime])
        return (str(path) for path in paths if os.path.exists(path))

    yield from found_in(chosen)
    yield from _NAMES[runtime]
    yield from found_in(usual)
