"""Clang's containers: offload bundles, plain and compressed, and LLVM offload binaries."""

import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from interpose.binaries.amdgpu import AmdgpuImage
from interpose.binaries.code import Binary, Image
from interpose.binaries.compression import ZLIB, ZSTD, decompressed, stream_length
from interpose.binaries.span import MAX_ENTRIES, Span, text
from interpose.binaries.targets import amdgpu_target

BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_COMPRESSED_MAGIC = b"CCOB"
_OFFLOAD_MAGIC = b"\x10\xff\x10\xad"
CONTAINER_MAGICS = (BUNDLE_MAGIC, _COMPRESSED_MAGIC, _OFFLOAD_MAGIC)
CONTAINER_STARTS = [magic[:4] for magic in CONTAINER_MAGICS]

_HIP_KINDS = ("hip-", "hipv4-", "hcc-")
_COMPRESSED_FIELDS = {1: "<I8s", 2: "<II8s", 3: "<QQ8s"}  # [total size,] decompressed size, hash
_MAX_ID_LENGTH = 1024
_PAGE = 4096


class Container(NamedTuple):
    binary: Binary
    size: int


def container(span: Span, *, verify: bool = False) -> Container:
    """The container that starts the span. No byte after it is read.

    The runtime does not check a compressed bundle's hash, so that is done only if verify is set.
    """
    start = span.head(4)
    if start == _COMPRESSED_MAGIC:
        return _compressed_bundle(span, verify)
    if start == _OFFLOAD_MAGIC:
        return _offload_binary(span)
    entries, size = _bundle_entries(span)
    return Container(Binary(span, "hip", "bundle", lambda: hip_images(entries)), size)


def containers(span: Span) -> Iterator[Binary]:
    """Containers laid end to end with zeros between. A search for the magic would also hit their contents."""
    at = 0
    while at < span.size:
        page = span.rest(at).head(_PAGE)
        zeros = len(page) - len(page.lstrip(b"\0"))
        at += zeros
        if zeros < len(page):
            binary, size = container(span.rest(at), verify=True)
            yield binary
            at += size


def hip_images(entries: list[tuple[str, Span]]) -> list[Image]:
    """The entries that the HIP runtime looks at, given each one's id and contents."""
    return [
        AmdgpuImage(contents, target)
        for identifier, contents in entries
        if contents.size and identifier.startswith(_HIP_KINDS) and (target := amdgpu_target(identifier))
    ]


def _bundle_entries(span: Span) -> tuple[list[tuple[str, Span]], int]:
    if span.read(0, len(BUNDLE_MAGIC), "an offload bundle's header") != BUNDLE_MAGIC:
        raise span.error(0, f"no offload bundle starts here: found {span.head(8)!r}")
    at = len(BUNDLE_MAGIC)
    (count,) = span.unpack("<Q", at, "the bundle's entry count")
    span.limit(at, "the bundle's entry count", count, MAX_ENTRIES)
    at += 8
    entries = []
    end = 0
    for _ in range(count):
        offset, size, id_length = span.unpack("<QQQ", at, "a bundle entry")
        span.limit(at + 16, "the length of an entry's id", id_length, _MAX_ID_LENGTH)
        identifier = text(span.read(at + 24, id_length, "an entry's id").rstrip(b"\0"))
        at += 24 + id_length
        if size:
            entries.append((identifier, span.part(offset, size, f"the entry {identifier}")))
            end = max(end, offset + size)
    return entries, max(at, end)


def _compressed_bundle(span: Span, verify: bool) -> Container:
    version, method = span.unpack("<HH", 4, "a compressed bundle's header")
    if version not in _COMPRESSED_FIELDS:
        raise span.error(4, f"the compressed bundle has version {version}; this release reads 1 to 3")
    if method not in (ZLIB, ZSTD):
        raise span.error(6, f"the bundle is compressed by method {method}; this release reads zlib (0) and zstd (1)")
    *total, size, md5_prefix = span.unpack(_COMPRESSED_FIELDS[version], 8, "a compressed bundle's header")
    header_size = 8 + struct.calcsize(_COMPRESSED_FIELDS[version])
    length = total[0] - header_size if total else stream_length(span.rest(header_size), method, size)
    stream = span.part(header_size, length, "the compressed bundle")
    plain = decompressed(stream, method, size, md5_prefix if verify else b"")
    binary = Binary(span, "hip", "compressed bundle", lambda: hip_images(_bundle_entries(plain)[0]))
    return Container(binary, header_size + length)


def _offload_binary(span: Span) -> Container:
    version, size, entries_at, count = span.unpack("<4xIQQQ", 0, "an offload binary's header")
    if version not in (1, 2):
        raise span.error(4, f"the offload binary has version {version}; this release reads 1 and 2")
    if version == 1:  # one entry, and the field is its size
        count = 1
    span.limit(24, "the offload binary's entry count", count, MAX_ENTRIES)
    span = span.part(0, max(size, 32), "the offload binary")

    def images() -> Iterator[Image]:
        for index in range(count):
            strings_at, strings, offset, length = span.unpack("<8xQQQQ", entries_at + 40 * index, "an offload entry")
            fields = _offload_strings(span, strings_at, strings, row_size=16 if version == 1 else 24)
            triple = fields.get("triple", "")
            if "-amd-" in triple and length:  # the same container also holds CUDA and host code
                target = amdgpu_target(f"{triple}-{fields.get('arch', '')}") or "gfx-unknown"
                yield AmdgpuImage(span.part(offset, length, f"the image for {target}"), target)

    return Container(Binary(span, "hip", "offload binary", images), span.size)


def _offload_strings(span: Span, at: int, count: int, row_size: int) -> dict[str, str]:
    span.limit(at, "an offload entry's string count", count, 64)
    pairs = [span.unpack("<QQ", at + row_size * index, "an offload entry's strings") for index in range(count)]

    def string(offset: int) -> str:
        return text(span.rest(offset).head(_MAX_ID_LENGTH).partition(b"\0")[0])

    return {string(key): string(value) for key, value in pairs}


def write_bundle(codes: Mapping[str, bytes]) -> bytes:
    """A plain bundle of code objects by target. Targets that have the same code share it."""
    names = {target: f"hipv4-amdgcn-amd-amdhsa--{target}".encode() for target in codes}
    end = len(BUNDLE_MAGIC) + 8 + sum(24 + len(name) for name in names.values())
    offsets = {}
    for code in dict.fromkeys(codes.values()):
        offsets[code] = end + -end % _PAGE
        end = offsets[code] + len(code)
    bundle = BUNDLE_MAGIC + struct.pack("<Q", len(codes))
    for target, code in codes.items():
        bundle += struct.pack("<3Q", offsets[code], len(code), len(names[target])) + names[target]
    for code, offset in offsets.items():
        bundle = bundle.ljust(offset, b"\0") + code
    return bundle
