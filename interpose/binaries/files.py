"""Finds the device code in files, folders and wheels."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from interpose.binaries.bundles import BUNDLE_MAGIC, CONTAINER_MAGICS, containers
from interpose.binaries.code import Binary
from interpose.binaries.elf import ELF64_LITTLE, EM_ASCEND, Elf
from interpose.binaries.hosts import ARCHIVE_MAGIC, DEVICE_MACHINES, archive_members, host_binaries
from interpose.binaries.kpack import KPACK_MAGIC, archived_binaries
from interpose.binaries.loading import code_object
from interpose.binaries.operators import description_beside
from interpose.binaries.span import Span
from interpose.errors import InputError

_STARTS = (ELF64_LITTLE, ARCHIVE_MAGIC, KPACK_MAGIC, *CONTAINER_MAGICS)
_WHEEL_SUFFIXES = (".whl", ".zip")

OnError = Callable[[InputError], None]


class File(NamedTuple):
    """A file on disk or in a wheel, which may hold device code."""

    path: Path
    open: Callable[[], Span]
    open_description: Callable[[], Span | None]

    def binaries(self) -> Iterator[Binary]:
        span = self.open()
        if span.head(len(ARCHIVE_MAGIC)) == ARCHIVE_MAGIC:
            for member in archive_members(span):  # an archive inside it is passed over, as linkers do
                yield from _binaries(member, lambda: None)
        else:
            yield from _binaries(span, self.open_description)


def inspect(path: str | os.PathLike[str], *, on_error: OnError | None = None) -> list[Binary]:
    """The device code in a file, a wheel, or a folder at any depth. Files without any are passed over.

    A file that cannot be read raises InputError, unless on_error is given: then it is told, and the rest are read.
    """

    def fail(error: InputError) -> None:
        raise error

    binaries: list[Binary] = []
    for file in find_files(Path(path), on_error or fail):
        try:
            binaries.extend(file.binaries())
        except (InputError, OSError) as error:
            (on_error or fail)(as_input_error(file.path, error))
    return binaries


def find_files(path: Path, on_error: OnError) -> Iterator[File]:
    for found in _walk(path, on_error) if os.path.isdir(path) else [path]:
        try:
            if not found.is_file():
                found.stat()
                raise InputError(f"{found}: not a regular file; copy it to one first")
            if found.suffix in _WHEEL_SUFFIXES:
                from interpose.binaries.wheels import Wheel

                wheel = Wheel(found)
                for name in wheel.names:
                    yield File(
                        wheel.path_of(name), partial(wheel.open, name, _STARTS), partial(wheel.description, name)
                    )
            else:
                yield File(found, partial(Span.of_file, found), partial(description_beside, found))
        except (InputError, OSError) as error:
            on_error(as_input_error(found, error))


def as_input_error(path: Path, error: InputError | OSError) -> InputError:
    return error if isinstance(error, InputError) else InputError(f"{error.filename or path}: {error.strerror}")


def _walk(folder: Path, on_error: OnError) -> Iterator[Path]:
    """Each regular file once, under its own name rather than a link's. Links to folders are not followed."""
    paths = []
    for parent, folders, names in os.walk(folder, onerror=lambda error: on_error(as_input_error(folder, error))):
        folders.sort()
        paths += [path for name in sorted(names) if os.path.isfile(path := Path(parent, name))]
    links = {path for path in paths if path.is_symlink()}
    root = folder.resolve()
    seen = set()
    for path in paths:
        if path in links:
            real = path.resolve()
            if real.is_relative_to(root) or real in seen:
                continue
            seen.add(real)
        yield path


def _binaries(span: Span, open_description: Callable[[], Span | None]) -> Iterator[Binary]:
    start = span.head(len(BUNDLE_MAGIC))
    if start.startswith(ELF64_LITTLE):
        elf = Elf(span)
        if elf.machine in DEVICE_MACHINES:
            elf.size()  # a truncated file is refused even if its metadata survived
            yield code_object(elf, open_description() if elf.machine == EM_ASCEND else None)
        else:
            yield from host_binaries(elf)
    elif start.startswith(KPACK_MAGIC):
        yield from archived_binaries(span)
    elif start.startswith(CONTAINER_MAGICS):
        yield from containers(span)
