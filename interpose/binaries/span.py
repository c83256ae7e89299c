"""Bounded reads from memory, files and compressed streams. Every parser reads through a Span."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from interpose.errors import InputError

Read = Callable[[int, int], bytes]  # (offset, size) -> bytes

# Limits, each far above any real file.
MAX_IMAGE_SIZE = 16 << 30  # also after decompression
MAX_METADATA_SIZE = 256 << 20
MAX_ENTRIES = 4096  # entries of one container, notes of one ELF file, or parameters of one kernel
MAX_RECORDS = 1 << 20  # sections, symbols or kernels of one ELF file

_SEARCH_WINDOW = 4 << 20


class FormatError(InputError):
    """Device code or its container is truncated, corrupt or past a limit."""

    def __init__(self, path: Path | None, offset: int, cause: str, inside: str = "") -> None:
        super().__init__(path, offset, cause, inside)
        self.path = path
        self.offset = offset
        self.cause = cause
        self._inside = inside

    def __str__(self) -> str:
        inside = f" of {self._inside}" if self._inside else ""
        return f"{self.path or 'image in memory'}: at offset {self.offset:#x}{inside}: {self.cause}"


class Span:
    """A range of a source that is read only on demand. Offsets given to its methods count from its start."""

    __slots__ = ("_read", "inside", "path", "size", "start")

    def __init__(self, read: Read, size: int, path: Path | None = None, start: int = 0, inside: str = "") -> None:
        self._read = read
        self.size = size
        self.path = path
        self.start = start
        self.inside = inside  # what start counts from, if not the file

    @classmethod
    def of_bytes(cls, data: bytes | bytearray | memoryview, path: Path | None = None) -> Span:
        view = memoryview(data).cast("B")
        return cls(lambda offset, size: bytes(view[offset : offset + size]), len(view), path)

    @classmethod
    def of_file(cls, path: Path) -> Span:
        """No descriptor is kept and nothing is mapped: spans outlive hooks, and files can shrink."""
        absolute = os.path.abspath(path)

        def read(offset: int, size: int) -> bytes:
            with open(absolute, "rb") as file:
                file.seek(offset)
                return file.read(size)

        return cls(read, os.path.getsize(absolute), path)

    @classmethod
    def of_pointer(cls, read: Read, path: Path | None = None) -> Span:
        return cls(read, MAX_IMAGE_SIZE, path)

    def error(self, offset: int, cause: str) -> FormatError:
        return FormatError(self.path, self.start + offset, cause, self.inside)

    def limit(self, offset: int, what: str, value: int, most: int) -> None:
        if value > most:
            raise self.error(offset, f"{what} is {value:,}, over the limit of {most:,}")

    def part(self, offset: int, size: int, what: str) -> Span:
        if offset < 0 or size < 0 or offset + size > self.size:
            left = max(0, self.size - offset)
            raise self.error(offset, f"truncated or corrupt: {what} needs {size:,} bytes, and {left:,} are there")
        return Span(self._read, size, self.path, self.start + offset, self.inside)

    def rest(self, offset: int) -> Span:
        return self.part(offset, max(0, self.size - offset), "the rest")

    def read(self, offset: int, size: int, what: str) -> bytes:
        start = self.part(offset, size, what).start
        data = self._read(start, size) if size else b""
        if len(data) != size:
            raise self.error(offset, f"truncated while in use: only {len(data):,} of {size:,} bytes of {what} came")
        return data

    def head(self, size: int) -> bytes:
        return self.read(0, min(size, self.size), "the start")

    def whole(self) -> bytes:
        return self.head(self.size)

    def find(self, needle: bytes) -> Iterator[int]:
        """Every offset at which the needle starts."""
        for start in range(0, self.size, _SEARCH_WINDOW):
            window = self.rest(start).head(_SEARCH_WINDOW + len(needle) - 1)
            at = -1
            while (at := window.find(needle, at + 1)) >= 0:
                yield start + at

    def unpack(self, layout: str, offset: int, what: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout), what))


def text(raw: bytes) -> str:
    return raw.decode(errors="backslashreplace")


def align(offset: int, alignment: int) -> int:
    return offset + -offset % alignment
