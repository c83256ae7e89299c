"""Reads one lane of a launch log, which may be cut short or still being written. See native/record/log_format.h."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from interpose.errors import InputError
from interpose.model import record
from interpose.model.record import HEAD, LAUNCH, LaunchRecord
from interpose.runs.writer import FORMAT

_HEADER = struct.Struct("<8sIIII")
_HEADER_SIZE = 4096
_CHUNK = struct.Struct("<QII")
_START = struct.Struct("<HB")
_LARGEST_RING = 64 << 20
_WHOLE_DEVICE = 1


class Logged(NamedTuple):
    thread: int
    asked: LaunchRecord
    sent: LaunchRecord | None = None  # what hooks made of it


class Wait(NamedTuple):
    """Work that was on the stream at `time` has finished, or failed with `status`. No stream means the device."""

    thread: int
    call: int
    device: int
    time: int
    stream: int | None
    status: int


def refuse_newer(path: Path, version: int) -> None:
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this release of interpose reads up to format {FORMAT}: upgrade interpose"
        )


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
        self.damaged = False
        self.dropped = False
        with ring.open("rb") as file:
            magic, version, counters, size, count = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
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
        with self.ring.open("rb") as file:
            file.seek(_HEADER_SIZE)
            data = file.read(self._counters_size).rstrip(b"\0")
        counters = memoryview(data + bytes(-len(data) % 8)).cast("Q")
        return {kernel: count for kernel, count in enumerate(counters) if count}

    def lacks_start(self) -> bool:
        first = next(self._chunks(ring_only=False), None)
        return first is not None and _CHUNK.unpack_from(first)[0] != 1

    def has_failed_call(self) -> bool:
        """Whether a call in the ring returned an error. Much quicker than `records`."""
        statuses = {HEAD.unpack_from(data)[-2] for _, _, data in self._raw_records(ring_only=True)}
        return bool(statuses - {0, record.NOT_RETURNED})

    def records(self, *, ring_only: bool = False) -> Iterator[Logged | Wait]:
        """Oldest first. A launch is held back until it is clear whether hooks changed it."""
        held: Logged | None = None
        for kind, thread, data in self._raw_records(ring_only):
            if kind == record.WAIT:
                _, _, flags, call, device, time, stream, status, _ = HEAD.unpack_from(data)
                if status and held:  # a wait for an event has the event's time, but its failure showed only now
                    time = max(time, held.asked.time)
                yield Wait(thread, call, device, time, None if flags & _WHOLE_DEVICE else stream, status)
            elif (launch := decode_launch(data)) is None:
                self.damaged = True
            elif kind == record.LAUNCHED:
                if held:
                    yield held
                held = Logged(thread, launch)
            elif held and held.asked.launch_index == launch.launch_index:
                held = held._replace(sent=launch)
        if held:
            yield held

    def _raw_records(self, ring_only: bool) -> Iterator[tuple[int, int, bytes]]:
        expected, self.dropped = 1, False
        for chunk in self._chunks(ring_only):
            sequence, used, thread = _CHUNK.unpack_from(chunk)
            self.dropped |= sequence != expected
            expected = sequence + 1
            position, end = _CHUNK.size, min(used, len(chunk))
            while position + HEAD.size <= end:
                words, kind = _START.unpack_from(chunk, position)
                size = 8 * words
                if (
                    size < (LAUNCH.size if kind in (record.LAUNCHED, record.SENT) else HEAD.size)
                    or position + size > end
                ):
                    break
                if kind == record.THREAD:
                    thread = HEAD.unpack_from(chunk, position)[-1]
                elif kind in (record.LAUNCHED, record.SENT, record.WAIT):
                    yield kind, thread, chunk[position : position + size]
                position += size
            self.damaged |= position < used

    def _chunks(self, ring_only: bool) -> Iterator[bytes]:
        # The ring comes first: whatever leaves it meanwhile then stands in the other file.
        latest = self._ring_chunks()
        older = self.ring.with_suffix(".older")
        if not ring_only and self._chunk_count and older.is_file():
            first_in_ring = min(latest, default=1 << 64)
            with older.open("rb") as file:
                while len(chunk := file.read(self._chunk_size)) >= _CHUNK.size:
                    if not 0 < _CHUNK.unpack_from(chunk)[0] < first_in_ring:
                        break
                    yield chunk
        yield from (latest[sequence] for sequence in sorted(latest))

    def _ring_chunks(self) -> dict[int, bytes]:
        with self.ring.open("rb", buffering=0) as file:
            starts = (_HEADER_SIZE + self._counters_size + self._chunk_size * n for n in range(self._chunk_count))
            chunks = [self._steady_chunk(file, start) for start in starts]
        return {_CHUNK.unpack_from(chunk)[0]: chunk for chunk in chunks if chunk}

    def _steady_chunk(self, file: BinaryIO, start: int) -> bytes | None:
        """None if the chunk is unused, or the writer began to reuse it while we read."""
        file.seek(start)
        header = file.read(_CHUNK.size)
        if len(header) < _CHUNK.size:
            return None
        sequence, used, _ = _CHUNK.unpack(header)
        body = file.read(max(min(used, self._chunk_size) - _CHUNK.size, 0))
        file.seek(start)
        return header + body if sequence and file.read(8) == header[:8] else None
