"""Finds the entry of Triton's cache that a code object came from, and reads what it says of the kernel."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from interpose.binaries import Image
from interpose.instrument.syntax import unescaped

_DTYPES = {"i1": "bool", "bf16": "bfloat16"}
_DTYPES |= {f"{mlir}{bits}": f"{ours}{bits}" for mlir, ours in (("i", "int"), ("f", "float")) for bits in (16, 32, 64)}
_DTYPES |= {f"f8{form}": f"float8_{form.lower()}" for form in ("E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ")}
_DTYPES |= {"i8": "int8"}
_QUOTED = r'"((?:[^"\\]|\\.)*)"'
_KERNEL = re.compile(r"^ *tt\.func public @.*", re.MULTILINE)
_PARAMETER = re.compile(r"[( ]%[-\w$.]+: (?:!tt\.ptr<(\w+)|([!\w.]+))")


class TritonParameter(NamedTuple):
    """Triton's IR does not tell unsigned integers from signed ones."""

    name: str | None
    is_pointer: bool
    dtype: str | None


class Signature(NamedTuple):
    parameters: tuple[TritonParameter, ...] = ()
    source_line: str | None = None


def read_signature(ir: str) -> Signature:
    """From a .ttgir file. Arguments that became constants are not in it, nor in the code object."""
    kernel = _KERNEL.search(ir)
    _, *parts = _PARAMETER.split(kernel[0] if kernel else "")
    parameters = []
    for pointee, scalar, rest in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        named = re.search(rf"loc\({_QUOTED}[()]", rest)  # older releases have only a place here
        parameters.append(TritonParameter(named and named[1], bool(pointee), _DTYPES.get(pointee or scalar)))
    place = re.search(rf"^#loc = loc\({_QUOTED}:(\d+)", ir, re.MULTILINE)
    return Signature(tuple(parameters), place and f"{unescaped(place[1])}:{place[2]}")


def cache_folders(getenv: Callable[[str], str | None]) -> Iterator[Path]:
    """torch.compile has a cache for each device. It sets these variables while the application runs."""
    if given := getenv("TRITON_CACHE_DIR"):
        yield Path(given)
    yield Path(getenv("TRITON_HOME") or os.path.expanduser("~"), ".triton/cache")
    if inductor := getenv("TORCHINDUCTOR_CACHE_DIR"):
        yield from Path(inductor).glob("triton/*")


@lru_cache(maxsize=64)
def dtypes_of_build(image: Image, symbol: str) -> tuple[str | None, ...]:
    """Of another build's parameters, as far as the .ttgir beside its file or Triton's cache says."""
    kernel = image.kernel(symbol)
    if not (kernel and kernel.by_triton):
        return ()
    beside = image.path if image.path and image.path.with_suffix(".ttgir").is_file() else None
    if file := beside or _index_of_other_builds().find(image.data, cache_folders(os.environ.get)):
        with suppress(OSError):
            signature = read_signature(file.with_suffix(".ttgir").read_text("utf-8", "replace"))
            return tuple(parameter.dtype for parameter in signature.parameters)
    return ()


@cache
def _index_of_other_builds() -> CacheIndex:
    return CacheIndex()


class CacheIndex:
    """A cache can have many thousand entries, so each is listed once. Their names do not tell which code they hold."""

    def __init__(self) -> None:
        self._folders: dict[Path, set[str]] = {}  # with the entries that are listed
        self._by_size: defaultdict[int, list[str]] = defaultdict(list)

    def find(self, code: bytes, folders: Iterable[Path]) -> Path | None:
        """The .hsaco file with these bytes."""
        if found := self._among_listed(code):
            return found
        for folder in folders:
            self._folders.setdefault(folder.absolute(), set())
        for folder, listed in list(self._folders.items()):
            with suppress(OSError):
                for name in set(os.listdir(folder)) - listed:
                    if self._list(os.path.join(folder, name)):
                        listed.add(name)
        return self._among_listed(code)

    def _list(self, entry: str) -> bool:
        """False for one that has no code object yet."""
        with suppress(OSError), os.scandir(entry) as files:
            for file in files:
                if file.name.endswith(".hsaco"):
                    self._by_size[file.stat().st_size].append(file.path)
                    return True
        return False

    def _among_listed(self, code: bytes) -> Path | None:
        for file in map(Path, self._by_size.get(len(code), ())):
            with suppress(OSError):
                if file.read_bytes() == code:
                    return file
        return None
