"""kpack: ROCm's archives of code objects that were moved out of their libraries, and the references left behind."""

import os
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from interpose.binaries.amdgpu import AmdgpuImage
from interpose.binaries.code import Binary, Image
from interpose.binaries.compression import ZSTD, decompressed
from interpose.binaries.span import MAX_METADATA_SIZE, MAX_RECORDS, Read, Span
from interpose.binaries.targets import amdgpu_target

KPACK_MAGIC = b"KPAK"
REFERENCE_SECTION = ".rocm_kpack_ref"
_ANY_TARGET = "@GFXARCH@"
_MAX_REFERENCE_SIZE = 1 << 16
_BAD_SHAPE = (KeyError, IndexError, TypeError, ValueError, AttributeError)


class Archive:
    def __init__(self, span: Span) -> None:
        magic, version, self._toc_at = span.unpack("<4sIQ", 0, "a kpack archive's header")
        if magic != KPACK_MAGIC:
            raise span.error(0, f"not a kpack archive: it starts {magic!r}")
        if version != 1:
            raise span.error(4, f"the kpack archive has version {version}; this release reads 1")
        self._span = span
        toc = span.rest(self._toc_at)
        toc.limit(0, "the size of the table of contents", toc.size, MAX_METADATA_SIZE)
        self._toc = _first_object(toc, toc.size)
        if not isinstance(self._toc, dict) or not isinstance(self._toc.get("toc"), dict):
            raise toc.error(0, "corrupt kpack archive: it has no table of contents")
        self.keys: list[str] = [key for key in self._toc["toc"] if isinstance(key, str)]
        self._frames: list[Span] = []

    def images(self, key: str) -> list[Image]:
        try:
            entries = self._toc["toc"].get(key, {})
            return [AmdgpuImage(self._contents(entry), amdgpu_target(target)) for target, entry in entries.items()]
        except _BAD_SHAPE as error:
            raise self._span.error(self._toc_at, f"corrupt kpack table of contents at {key}: {error!r}") from None

    def _contents(self, entry: dict[str, Any]) -> Span:
        scheme = self._toc.get("compression_scheme", "none")
        if scheme == "none":
            blob = self._toc["blobs"][entry["ordinal"]]
            return self._span.part(int(blob["offset"]), int(blob["size"]), "a code object")
        if scheme != "zstd-per-kernel":
            raise self._span.error(self._toc_at, f"this release does not read the compression scheme {scheme!r}")
        self._frames = self._frames or list(self._read_frames(int(self._toc["zstd_offset"])))
        return decompressed(self._frames[entry["ordinal"]], ZSTD, int(entry["original_size"]))

    def _read_frames(self, at: int) -> Iterator[Span]:
        (count,) = self._span.unpack("<I", at, "the count of code objects")
        self._span.limit(at, "the count of code objects", count, MAX_RECORDS)
        at += 4
        for _ in range(count):
            (size,) = self._span.unpack("<I", at, "a code object's size")
            yield self._span.part(at + 4, size, "a compressed code object")
            at += 4 + size


def parse_kpack(read: Read, library_path: str | os.PathLike[str], bundle_index: int) -> Binary:
    """Follow the reference that a HIPK wrapper points at. read(offset, size) is never asked for bytes past its end."""
    span = Span.of_pointer(read, Path(library_path))
    name, patterns = _reference(span, piece_size=1)
    return Binary(span, "hip", "kpack reference", lambda: _images(_archives(span, patterns), f"{name}#{bundle_index}"))


def archived_binaries(span: Span) -> list[Binary]:
    archive = Archive(span)
    return [Binary(span, "hip", "kpack archive", partial(archive.images, key)) for key in archive.keys]


def referenced_binaries(section: Span) -> list[Binary]:
    """Every bundle that the archives hold for the library with this reference."""
    name, patterns = _reference(section, piece_size=section.size)
    archives = _archives(section, patterns)
    keys = dict.fromkeys(key for archive in archives for key in archive.keys if key.partition("#")[0] == name)
    if not keys:
        raise section.error(0, f"its device code was moved to kpack archives, but none of those found holds {name}")
    return [Binary(section, "hip", "kpack reference", partial(_images, archives, key)) for key in keys]


def _images(archives: list[Archive], key: str) -> list[Image]:
    """As in the runtime, the first archive that has a target wins."""
    images: dict[str, Image] = {}
    for archive in archives:
        for image in archive.images(key):
            images.setdefault(image.target, image)
    return sorted(images.values(), key=lambda image: -image.target.count(":"))  # most features first


def _reference(span: Span, piece_size: int) -> tuple[str, list[str]]:
    reference = _first_object(span.part(0, min(span.size, _MAX_REFERENCE_SIZE), "the reference"), piece_size)
    fields = reference if isinstance(reference, dict) else {}
    name, patterns = fields.get("kernel_name"), fields.get("kpack_search_paths")
    if not isinstance(patterns, list) or not all(
        isinstance(word, str) and "\0" not in word for word in [name, *patterns]
    ):
        raise span.error(0, "corrupt kpack reference: it needs a kernel_name and kpack_search_paths")
    return str(name), patterns


def _archives(reference: Span, patterns: list[str]) -> list[Archive]:
    import glob

    def listed(variable: str) -> list[str]:
        return [path for path in os.environ.get(variable, "").split(":") if path]

    folder = os.path.dirname(os.path.realpath(reference.path or "."))
    patterns = listed("ROCM_KPACK_PATH") or listed("ROCM_KPACK_PATH_PREFIX") + [
        os.path.normpath(os.path.join(folder, pattern)) for pattern in patterns
    ]
    found = [
        path
        for pattern in patterns
        for path in sorted(glob.glob(glob.escape(pattern).replace(_ANY_TARGET, "gfx*")))
        if os.path.isfile(path)
    ]
    if not found:
        raise reference.error(
            0,
            f"its device code was moved to kpack archives, and none is at {' or '.join(patterns) or 'any path'}; "
            "install the device package for your GPU, or name the archives in ROCM_KPACK_PATH",
        )
    return [_open_archive(path, os.stat(path).st_mtime_ns) for path in dict.fromkeys(found)]


@lru_cache(maxsize=32)
def _open_archive(path: str, modified: int) -> Archive:
    return Archive(Span.of_file(Path(path)))


def _first_object(span: Span, piece_size: int) -> Any:
    import msgpack

    unpacker = msgpack.Unpacker(max_buffer_size=span.size + 1)
    try:
        for at in range(0, span.size, max(1, piece_size)):
            unpacker.feed(span.rest(at).head(piece_size))
            for value in unpacker:
                return value
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise span.error(0, f"corrupt kpack data: {str(error) or 'it is not msgpack'}") from None
    raise span.error(0, "truncated or corrupt kpack data: its msgpack does not end")
