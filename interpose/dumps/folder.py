"""Reads the files of a dump, which may come from anyone: nothing outside the folder, nothing damaged."""

from __future__ import annotations

import copy
import os
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path

import xxhash

from interpose import binaries
from interpose.errors import InputError
from interpose.files import file_inside
from interpose.model.manifest import Manifest, Region, only_image
from interpose.model.memory import CHUNK_SIZE


class DumpFolder:
    def __init__(self, path: Path, manifest: Manifest, *, trusted: bool = False) -> None:
        """With `trusted`, hashes are not checked: the files are our own and fresh, or their format has none."""
        self.path = path
        self.manifest = manifest
        self._trusted = trusted
        self._checked: dict[str, Path] = {}
        self._regions = sorted((region for region in manifest.buffers if region.size), key=lambda region: region.end)

    def with_manifest(self, manifest: Manifest) -> DumpFolder:
        """The same files and buffers, described otherwise."""
        other = copy.copy(self)
        other.manifest = manifest
        return other

    def file(self, name: str) -> Path:
        if name not in self._checked:
            path = file_inside(self.path, name)
            if not self._trusted and _hash(path) != self.manifest.files.get(name):
                raise InputError(f"{self.path / name} is damaged: its hash is not the manifest's; copy the dump again")
            self._checked[name] = path
        return self._checked[name]

    def check_files(self) -> None:
        for name in self.manifest.files:
            self.file(name)

    def image(self) -> binaries.Image:
        if self.manifest.code is None:
            raise InputError(f"the dump {self.path} is incomplete; it lacks {'; '.join(self.manifest.left_out)}")
        return only_image(self.file(self.manifest.code).read_bytes())

    def saved_size(self, address: int, size: int, moment: str) -> int:
        """How much of a range was saved, "before" or "after" the kernel, from its start on."""
        return sum(length for _, _, length in self._pieces(address, size, moment))

    def read(self, address: int, size: int, moment: str) -> bytes:
        """The saved part of a range."""
        parts = []
        for region, offset, length in self._pieces(address, size, moment):
            name = getattr(region, moment)
            with open(self.file(name), "rb") as file:
                if (found := os.fstat(file.fileno()).st_size) < region.size:
                    raise InputError(f"{self.path / name} is damaged: it has {found} bytes instead of {region.size}")
                file.seek(offset)
                parts.append(file.read(length))
        return b"".join(parts)

    def chunks(self, address: int, size: int, moment: str) -> Iterator[bytes]:
        size = self.saved_size(address, size, moment)
        for offset in range(0, size, CHUNK_SIZE):
            yield self.read(address + offset, min(CHUNK_SIZE, size - offset), moment)

    def _pieces(self, address: int, size: int, moment: str) -> Iterator[tuple[Region, int, int]]:
        end = address + size
        for position in range(bisect_right(self._regions, address, key=lambda region: region.end), len(self._regions)):
            region = self._regions[position]
            if address >= end or region.address > address or getattr(region, moment) is None:
                return
            yield region, address - region.address, min(end, region.end) - address
            address = region.end


def _hash(path: Path) -> str:
    hasher = xxhash.xxh3_128()
    with open(path, "rb") as file:
        while chunk := file.read(CHUNK_SIZE):
            hasher.update(chunk)
    return hasher.hexdigest()
