"""The files inside a wheel, read without unpacking it."""

import lzma
import mmap
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from interpose.binaries.span import MAX_IMAGE_SIZE, FormatError, Span

_LARGEST_IN_MEMORY = 64 << 20
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError, OSError)


class Wheel:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.absolute_path = os.path.abspath(path)
        with self._reading(0):
            self._members = {member.filename: member for member in _archive(self).infolist() if member.file_size}
        self.names = sorted(self._members)

    def path_of(self, name: str) -> Path:
        """For messages only. It is joined as text, so that an absolute name stays under the wheel."""
        return Path(f"{self._path}/{name}")

    def open(self, name: str, starts: tuple[bytes, ...] = (b"",)) -> Span:
        """The member's contents, or nothing if it starts in none of these ways."""
        member = self._members[name]
        with self._reading(member.header_offset), _archive(self).open(member) as file:
            if not file.read(max(map(len, starts))).startswith(starts):
                return Span.of_bytes(b"")
        span = Span(lambda at, size: _contents(self, name)[at : at + size], member.file_size, self.path_of(name))
        span.limit(0, "the unpacked size", span.size, MAX_IMAGE_SIZE)
        return span

    def description(self, name: str) -> Span | None:
        beside = os.path.splitext(name)[0] + ".json"
        return self.open(beside) if beside in self._members else None

    def unpack(self, name: str) -> bytes | mmap.mmap:
        member = self._members[name]
        with self._reading(member.header_offset), _archive(self).open(member) as source:
            if member.file_size <= _LARGEST_IN_MEMORY:
                return source.read()
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(source, copy)
                copy.flush()
                return mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)

    @contextmanager
    def _reading(self, offset: int) -> Iterator[None]:
        try:
            yield
        except _ZIP_ERRORS as error:
            raise FormatError(self._path, max(0, offset), f"cannot unpack the wheel: {error}") from None


@lru_cache(maxsize=1)  # a folder can hold more wheels than a process may keep open
def _archive(wheel: Wheel) -> zipfile.ZipFile:
    return zipfile.ZipFile(wheel.absolute_path)


@lru_cache(maxsize=2)  # a kernel file and its description
def _contents(wheel: Wheel, name: str) -> bytes | mmap.mmap:
    return wheel.unpack(name)
