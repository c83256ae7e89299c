"""Reads one lane of a launch log, which may be cut short or still being written. See native/record/log_format.h.

No file stays open between two records, since a large job has more lanes than a process may have open files.
"""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from interpose.errors import InputError
from interpose.model import record
from interpose.model.record import HEAD, LAUNCH, LaunchRecord
from interpose.runs.writer import FORMAT

_HEADER = struct.Struct("<8sIIIIBBB253s")
_HEADER_SIZE = 4096
_CHUNK = struct.Struct("<QII")
_START = struct.Struct("<HB")
_LARGEST_RING = 64 << 20
_LEAST_SIZES = [LAUNCH.size if kind in (record.LAUNCHED, record.SENT) else HEAD.size for kind in range(256)]
_UNUSED_COUNTERS = bytes(4096)
_WHOLE_DEVICE = 1
WHOLE_CHUNKS = _LARGEST_RING


class Wait(NamedTuple):
    """Work that was on the stream at `time` has finished, or failed with `status`. No stream means the device."""

    thread: int
    call: int
    device: int
    time: int
    stream: int | None
    status: int


class _Chunk(NamedTuple):
    sequence: int
    used: int
    thread: int
    path: Path
    start: int
    first_records: bytes


def refuse_newer(path: Path, version: int) -> None:
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this release of interpose reads up to format {FORMAT}: upgrade interpose"
        )


def decode_wait(thread: int, data: bytes) -> Wait:
    _, _, flags, call, device, time, stream, status, _ = HEAD.unpack_from(data)
    return Wait(thread, call, device, time, None if flags & _WHOLE_DEVICE else stream, status)


def decode_launch(data: bytes) -> LaunchRecord | None:
    """None unless the bytes hold a whole launch record."""
    try:
        launch = record.decode(data)
    except struct.error:
        return None
    kept = 0 if launch.flags & record.ARGUMENTS_UNKNOWN else min(launch.argument_size, record.ARGUMENT_LIMIT)
    if len(launch.arguments.data) < kept or (launch.flags & record.HAS_TILING and not launch.arguments.patches):
        return None
    return launch


class Lane:
    """`damaged` and `dropped` are final once `records` has been read to its end."""

    def __init__(self, ring: Path) -> None:
        self.ring = ring
        self._older = ring.with_suffix(".older")
        self.damaged = False
        self.dropped = False
        with ring.open("rb", buffering=0) as file:
            header = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
        magic, version, counters, size, count, has_notes, call_failed, holds_launch, hook = header
        self._had_no_failure = bool(has_notes and not call_failed)
        self.holds_launch = bool(holds_launch)  # whether the latest launch is still with its hooks
        self.hook: str = hook.partition(b"\0")[0].decode(errors="replace")  # the one that is running
        if magic == b"IPOSLANE":
            refuse_newer(ring, version)
        if magic != b"IPOSLANE" or size < _CHUNK.size or 8 * counters + size * count > _LARGEST_RING:
            self.damaged = True
            counters, size, count = 0, _CHUNK.size, 0
        self._counters_size: int = 8 * counters
        self._chunk_size: int = size
        self._chunk_count: int = count
        self.damaged |= ring.stat().st_size < _HEADER_SIZE + 8 * counters + size * count

    def counts(self) -> dict[int, int]:
        """Launches by kernel id, those that the ring has dropped included."""
        with self.ring.open("rb", buffering=0) as file:
            data = os.pread(file.fileno(), self._counters_size, _HEADER_SIZE)
        counts: dict[int, int] = {}
        for start in range(0, len(data), len(_UNUSED_COUNTERS)):
            if not data.startswith(_UNUSED_COUNTERS, start):
                page = data[start : start + len(_UNUSED_COUNTERS)].rstrip(b"\0")
                counters = memoryview(page + bytes(-len(page) % 8)).cast("Q")
                counts.update((kernel, count) for kernel, count in enumerate(counters, start // 8) if count)
        return counts

    def is_whole(self) -> bool:
        """Whether every chunk is still there. A full disk can leave a gap in the middle."""
        return all(chunk.sequence == expected for expected, chunk in enumerate(self._chunks(False, 0), 1))

    def has_failed_call(self) -> bool:
        """Whether a call in the ring returned an error."""
        if self._had_no_failure:
            return False
        statuses = {HEAD.unpack_from(data)[-2] for _, _, data in self.records(ring_only=True)}
        return bool(statuses - {0, record.NOT_RETURNED})

    def records(self, *, ring_only: bool = False, read_size: int = WHOLE_CHUNKS) -> Iterator[tuple[int, int, bytes]]:
        """(kind, thread, bytes), oldest first. It holds about `read_size` bytes of each chunk in the ring."""
        expected, self.dropped = 1, False
        read_start, head_size, new_thread = _START.unpack_from, HEAD.size, record.THREAD
        for chunk in self._chunks(ring_only, read_size):
            self.dropped |= chunk.sequence != expected
            expected, thread = chunk.sequence + 1, chunk.thread
            offset, data = _CHUNK.size, chunk.first_records
            while offset < chunk.used:
                position, size, end = 0, 0, len(data)
                while position + head_size <= end:
                    words, kind = read_start(data, position)
                    size = 8 * words
                    if size < _LEAST_SIZES[kind] or (following := position + size) > end:
                        break
                    if kind == new_thread:
                        thread = HEAD.unpack_from(data, position)[-1]
                    else:
                        yield kind, thread, data[position:following]
                    position = following
                offset += position
                if offset < chunk.used:
                    more = self._read_on(chunk, offset, max(read_size, size, head_size))
                    if more is None or len(more) <= end - position:
                        self.dropped |= more is None
                        self.damaged |= more is not None
                        break
                    data = more

    def _chunks(self, ring_only: bool, read_size: int) -> Iterator[_Chunk]:
        # The ring comes first: whatever leaves it meanwhile then stands in the other file.
        starts = (_HEADER_SIZE + self._counters_size + self._chunk_size * n for n in range(self._chunk_count))
        latest = {chunk.sequence: chunk for start in starts if (chunk := self._chunk(self.ring, start, read_size))}
        if not ring_only and self._chunk_count and self._older.is_file():
            first_in_ring = min(latest, default=1 << 64)
            for start in range(0, self._older.stat().st_size, self._chunk_size):
                if not (chunk := self._chunk(self._older, start, read_size)) or chunk.sequence >= first_in_ring:
                    break
                yield chunk
        yield from (latest.pop(sequence) for sequence in sorted(latest))

    def _chunk(self, path: Path, start: int, read_size: int) -> _Chunk | None:
        """None if the chunk is unused, or the writer began to reuse it while we read."""
        with path.open("rb", buffering=0) as file:
            header = os.pread(file.fileno(), _CHUNK.size, start)
            sequence, used, thread = _CHUNK.unpack(header) if len(header) == _CHUNK.size else (0, 0, 0)
            size = min(used - _CHUNK.size, self._chunk_size - _CHUNK.size, read_size)
            data = _steady_read(file.fileno(), start, sequence, _CHUNK.size, size) if sequence else None
        return None if data is None else _Chunk(sequence, used, thread, path, start, data)

    def _read_on(self, chunk: _Chunk, offset: int, size: int) -> bytes | None:
        """None if the writer has reused the chunk since, and kept no copy."""
        size = min(size, chunk.used - offset, self._chunk_size - offset)
        for path, start in (chunk.path, chunk.start), (self._older, (chunk.sequence - 1) * self._chunk_size):
            if path.is_file() and start < path.stat().st_size:
                with path.open("rb", buffering=0) as file:
                    if (data := _steady_read(file.fileno(), start, chunk.sequence, offset, size)) is not None:
                        return data
        return None


def _steady_read(file: int, start: int, sequence: int, offset: int, size: int) -> bytes | None:
    """Bytes of the chunk at `start`, if it still has that sequence number afterwards."""
    data = os.pread(file, max(size, 0), start + offset)
    return data if os.pread(file, 8, start) == sequence.to_bytes(8, "little") else None
