"""The files of one dump that is being written, and the room that they take."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from interpose.dumps.contents import Content, Contents
from interpose.dumps.manifest_json import MANIFEST, to_json
from interpose.files import write_private
from interpose.model.manifest import Manifest, Read


class DumpFiles:
    def __init__(self, path: Path, manifest: Manifest, contents: Contents, make_room: Callable[[], bool]) -> None:
        self.path = path
        self.manifest = manifest
        self.max_size = contents.max_size
        self._contents = contents
        self._make_room = make_room
        self._held: list[tuple[Content, str]] = []
        self._manifest_size = 0

    def store(self, name: str, size: int, read: Read) -> str:
        """Returns the name, in which {} has become the hash. Raises NoRoom."""
        content, name = self._contents.store(read, size, self.path, name, self._make_room)
        self._held.append((content, name))
        self.manifest.files[name] = content.hash
        return name

    def reserve_manifest(self) -> None:
        size = len(json.dumps(to_json(self.manifest)))
        self._contents.reserve(size, self._make_room)
        self._manifest_size = size

    def write_manifest(self) -> None:
        data = json.dumps(to_json(self.manifest)).encode()
        write_private(self.path / MANIFEST, data)
        self._contents.used += len(data) - self._manifest_size
        self._manifest_size = len(data)

    def remove(self) -> None:
        with suppress(OSError):
            (self.path / MANIFEST).unlink()  # first, so that what a kill leaves is not taken for a dump
        held, self._held = self._held, []
        for content, name in held:
            self._contents.release(content, self.path / name)
        self._contents.used -= self._manifest_size
        self._manifest_size = 0
        shutil.rmtree(self.path, ignore_errors=True)
