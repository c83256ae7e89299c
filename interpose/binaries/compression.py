"""zlib and zstd streams: their contents, and their length where no header gives it."""

from _thread import allocate_lock
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from interpose.binaries.span import MAX_IMAGE_SIZE, Span

ZLIB, ZSTD = 0, 1
_CHUNK_SIZE = 16 << 20
_CHUNKS_KEPT = 8
_MAX_ZLIB_RATIO = 1100  # deflate cannot do better than 1032 to 1
_ZSTD_MAGIC = 0xFD2FB528
_ZSTD_RUN_BLOCK = 1


class _Stream(NamedTuple):
    span: Span
    method: int
    size: int
    md5_prefix: bytes


class _Window:
    """The latest chunks of a stream. Bundles can hold gigabytes, and are read mostly from front to back."""

    def __init__(self, stream: _Stream) -> None:
        self._stream = stream
        self._lock = allocate_lock()  # the decompressors release the GIL
        self._kept: dict[int, bytes] = {}
        self._source = enumerate(_checked_chunks(stream))

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            starts = range(offset - offset % _CHUNK_SIZE, offset + size, _CHUNK_SIZE)
            return b"".join(self._chunk(at // _CHUNK_SIZE)[max(0, offset - at) : offset + size - at] for at in starts)

    def _chunk(self, wanted: int) -> bytes:
        while wanted not in self._kept:
            step = next(self._source, None) if wanted > max(self._kept, default=-1) else None
            if step is None:  # it lies behind us, or an earlier read failed
                self._kept = {}
                self._source = enumerate(_checked_chunks(self._stream))
                continue
            index, chunk = step
            self._kept[index] = chunk
            self._kept.pop(index - _CHUNKS_KEPT, None)
        return self._kept[wanted]


_window = lru_cache(maxsize=1)(_Window)  # only the latest: an application uses one target of hundreds of bundles


def decompressed(span: Span, method: int, size: int, md5_prefix: bytes = b"") -> Span:
    """The stream's contents, which are decompressed when they are read."""
    span.limit(0, "the decompressed size", size, MAX_IMAGE_SIZE)
    stream = _Stream(span, method, size, md5_prefix)
    inside = f"the data decompressed from offset {span.start:#x}"
    return Span(lambda offset, count: _window(stream).read(offset, count), size, span.path, inside=inside)


def stream_length(span: Span, method: int, size: int) -> int:
    """The length of the stream that starts the span and holds size bytes. No byte after it is read."""
    span.limit(0, "the decompressed size", size, MAX_IMAGE_SIZE)
    return _zlib_length(span, size) if method == ZLIB else _zstd_length(span)


def _checked_chunks(stream: _Stream) -> Iterator[bytes]:
    """The last chunk, which is usually the only one, comes only if size and hash are right."""
    digest = None
    if stream.md5_prefix:
        import hashlib

        digest = hashlib.md5(usedforsecurity=False)
    next_chunk = _zlib_reader(stream.span) if stream.method == ZLIB else _zstd_reader(stream.span)
    for start in range(0, stream.size, _CHUNK_SIZE):
        chunk = next_chunk()
        end = start + len(chunk)
        if end != min(start + _CHUNK_SIZE, stream.size) or (end == stream.size and next_chunk()):
            found = "more" if end >= stream.size else f"{end:,}"
            raise stream.span.error(
                0, f"corrupt compressed data: {stream.size:,} bytes are promised, and it has {found}"
            )
        if digest:
            digest.update(chunk)
            if end == stream.size and not digest.digest().startswith(stream.md5_prefix):
                raise stream.span.error(0, "corrupt compressed data: its hash is not the one in its header")
        yield chunk


def _zlib_reader(span: Span) -> Callable[[], bytes]:
    import zlib

    inflater = zlib.decompressobj()
    unread = span.whole()

    def next_chunk() -> bytes:
        nonlocal unread
        try:
            chunk = inflater.decompress(unread, _CHUNK_SIZE)
        except zlib.error as error:
            raise span.error(0, f"corrupt zlib data: {error}") from None
        unread = inflater.unconsumed_tail
        return chunk

    return next_chunk


def _zstd_reader(span: Span) -> Callable[[], bytes]:
    import zstandard

    reader = zstandard.ZstdDecompressor(max_window_size=1 << 31).stream_reader(span.whole())

    def next_chunk() -> bytes:
        try:
            return reader.read(_CHUNK_SIZE)
        except zstandard.ZstdError as error:
            raise span.error(0, f"corrupt zstd data: {error}") from None

    return next_chunk


def _zlib_length(span: Span, size: int) -> int:
    import zlib

    inflater = zlib.decompressobj()
    at = 0
    while not inflater.eof:
        # What is still to come out cannot be packed into fewer bytes than this.
        piece = span.read(at, max(1, min(size // _MAX_ZLIB_RATIO, 1 << 16)), "the zlib stream")
        try:
            size -= len(inflater.decompress(piece))
        except zlib.error as error:
            raise span.error(at, f"corrupt zlib data: {error}") from None
        if size < 0:
            raise span.error(at, "corrupt zlib data: it holds more than its header promises")
        at += len(piece)
    return at - len(inflater.unused_data)


def _zstd_length(span: Span) -> int:
    magic, flags = span.unpack("<IB", 0, "the zstd header")
    if magic != _ZSTD_MAGIC:
        raise span.error(0, "corrupt zstd data: no frame starts here")
    single_segment, has_checksum = flags >> 5 & 1, flags >> 2 & 1
    window, dictionary, content_size = (
        1 - single_segment,
        (0, 1, 2, 4)[flags & 3],
        (single_segment, 2, 4, 8)[flags >> 6],
    )
    at = 5 + window + dictionary + content_size
    while True:
        block = int.from_bytes(span.read(at, 3, "a zstd block"), "little")
        if not block:
            raise span.error(at, "corrupt zstd data: zeros where a block should start")
        at += 3 + (1 if block >> 1 & 3 == _ZSTD_RUN_BLOCK else block >> 3)
        if block & 1:
            return span.part(0, at + 4 * has_checksum, "the zstd stream").size
