"""zlib and zstd streams: their contents, and their length where no header gives it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from interpose.binaries.span import MAX_DECOMPRESSED_SIZE, Span

ZLIB, ZSTD = 0, 1
_CHUNK = 1 << 24
_MAX_ZLIB_RATIO = 1100  # deflate cannot do better than 1032 to 1
_ZSTD_MAGIC = 0xFD2FB528
_ZSTD_RUN_BLOCK = 1


@dataclass(frozen=True, eq=False)
class _Stream:
    span: Span
    method: int
    size: int
    md5_prefix: bytes


def decompressed(span: Span, method: int, size: int, md5_prefix: bytes = b"") -> Span:
    """The stream's contents, which are decompressed when they are read."""
    span.limit(0, "the decompressed size", size, MAX_DECOMPRESSED_SIZE)
    stream = _Stream(span, method, size, md5_prefix)
    inside = f"the data decompressed from offset {span.start:#x}"
    return Span(lambda at, count: bytes(_contents(stream)[at : at + count]), size, span.path, inside=inside)


def stream_length(span: Span, method: int, size: int) -> int:
    """The length of the stream that starts the span and holds size bytes. No byte after it is read."""
    span.limit(0, "the decompressed size", size, MAX_DECOMPRESSED_SIZE)
    return _zlib_length(span, size) if method == ZLIB else _zstd_length(span)


@lru_cache(maxsize=1)  # only the latest: an application uses one target of each of hundreds of bundles
def _contents(stream: _Stream) -> memoryview:
    data = _inflate(stream) if stream.method == ZLIB else _unzstd(stream)
    if len(data) != stream.size:
        found = "more" if len(data) > stream.size else f"{len(data):,}"
        raise stream.span.error(0, f"corrupt compressed data: {stream.size:,} bytes are promised, and it holds {found}")
    if stream.md5_prefix:
        import hashlib

        if not hashlib.md5(data, usedforsecurity=False).digest().startswith(stream.md5_prefix):
            raise stream.span.error(0, "corrupt compressed data: its hash is not the one in its header")
    return memoryview(data)


def _inflate(stream: _Stream) -> bytes:
    import zlib

    try:
        return zlib.decompressobj().decompress(stream.span.whole(), stream.size + 1)
    except zlib.error as error:
        raise stream.span.error(0, f"corrupt zlib data: {error}") from None


def _unzstd(stream: _Stream) -> bytearray:
    import zstandard

    data = bytearray()
    try:
        # In pieces, so that memory follows what is there and not what a header promises.
        reader = zstandard.ZstdDecompressor(max_window_size=1 << 31).stream_reader(stream.span.whole())
        while len(data) <= stream.size and (piece := reader.read(min(_CHUNK, stream.size + 1 - len(data)))):
            data += piece
    except zstandard.ZstdError as error:
        raise stream.span.error(0, f"corrupt zstd data: {error}") from None
    return data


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
