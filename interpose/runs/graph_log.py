"""Reads which kernels a graph had at one of its launches. See native/record/log_format.h."""

from __future__ import annotations

import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from interpose.model.record import LAUNCH, LaunchRecord
from interpose.runs.lanes import decode_launch

_HEADER = struct.Struct("<8sIIQ")
_HEADER_SIZE = 4096
_REFERENCE = struct.Struct("<QQIIQ")
_ENTRY = struct.Struct("<II")
_LONGEST_LISTING = 256 << 20
_GRAPHS_REMEMBERED = 64


class Reference(NamedTuple):
    """What a graph launch's record has in the place of arguments."""

    start: int
    end: int
    graph: int
    kernel_count: int
    running: int

    @classmethod
    def of(cls, launch: LaunchRecord) -> Reference | None:
        data = launch.arguments.data
        return cls(*_REFERENCE.unpack_from(data)) if len(data) >= _REFERENCE.size else None


class GraphLog:
    def __init__(self, folder: Path) -> None:
        self._ring, self._older = folder / "graphs.ring", folder / "graphs.older"
        # Launches are mostly read in order, so each graph's latest version is a short way from the next.
        self._latest: dict[int, tuple[Reference, dict[int, LaunchRecord]]] = {}

    def kernels(self, wanted: Reference) -> list[LaunchRecord]:
        """None of them if the log no longer has them all."""
        last, kernels = self._latest.pop(wanted.graph, (None, {}))
        position = wanted.start
        if last and last.start == wanted.start and last.end <= wanted.end:
            position = last.end
        else:
            kernels = {}
        data = self._read(position, wanted.end)
        if len(data) != wanted.end - position or not _apply(data, wanted.graph, kernels):
            return []
        self._latest[wanted.graph] = wanted, kernels
        if len(self._latest) > _GRAPHS_REMEMBERED:
            del self._latest[next(iter(self._latest))]
        return list(kernels.values()) if len(kernels) == wanted.kernel_count else []

    def _read(self, start: int, end: int) -> bytes:
        """The ring comes first: whatever leaves it meanwhile then stands in the other file."""
        if not 0 < end - start <= _LONGEST_LISTING or end >> 62:
            return b""
        latest = self._read_ring(start, end)
        if len(latest) < end - start and self._older.is_file():
            with self._older.open("rb") as file:
                return os.pread(file.fileno(), end - start - len(latest), start) + latest
        return latest

    def _read_ring(self, start: int, end: int) -> bytes:
        """As much of the end of the range as it still has."""
        with suppress(OSError, struct.error):
            if not self._ring.is_file():
                return b""
            with self._ring.open("rb", buffering=0) as file:
                magic, _, size, written = _HEADER.unpack(os.pread(file.fileno(), _HEADER.size, 0))
                if magic != b"IPOSGRPH" or not size or not written - size < end <= written:
                    return b""
                start = max(start, written - size)
                first = min(end - start, size - start % size)
                data = os.pread(file.fileno(), first, _HEADER_SIZE + start % size)
                data += os.pread(file.fileno(), end - start - first, _HEADER_SIZE)
                written = _HEADER.unpack(os.pread(file.fileno(), _HEADER.size, 0))[-1]
                return data[max(written - size - start, 0) :] if len(data) == end - start else b""
        return b""


def _apply(data: bytes, graph: int, kernels: dict[int, LaunchRecord]) -> bool:
    """A graph is first written whole and in order, so the dictionary stays in that order. False for damaged data."""
    latest: dict[int, slice] = {}
    offset = 0
    while offset + _ENTRY.size + LAUNCH.size <= len(data):
        owner, position = _ENTRY.unpack_from(data, offset)
        start = offset + _ENTRY.size
        offset = start + max(8 * int.from_bytes(data[start : start + 2], "little"), LAUNCH.size)
        if owner == graph:
            latest[position] = slice(start, offset)
    for position, place in latest.items():
        if (kernel := decode_launch(data[place])) is None:
            return False
        kernels[position] = kernel
    return offset == len(data)
