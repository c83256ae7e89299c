"""Stores the files of a process's dumps: each content once, and no more bytes than max_size."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import xxhash

from interpose.files import writing
from interpose.model.manifest import Read
from interpose.model.memory import PIECE_SIZE

# Looking into other processes' dumps costs a file look-up for each, so it is bounded.
_WORTH_SHARING_BETWEEN_PROCESSES = 64 << 10
_BYTES_WORTH_A_LOOK_UP = 8 << 10
_MOST_FOREIGN_DUMPS = 2000
_LINKS_TRIED = 3
_FALLOC_FL_KEEP_SIZE = 1


class NoRoom(Exception):
    pass


@dataclass(eq=False)
class Content:
    size: int
    beginnings: list[str]  # the hash of the first chunk, of the first two, and so on
    links: dict[Path, None] = field(default_factory=dict)  # oldest first; a list would be slow to search

    @property
    def hash(self) -> str:
        return self.beginnings[-1]

    def newest_links(self) -> list[Path]:
        with suppress(RuntimeError):  # another thread changed them just now
            return list(islice(reversed(self.links), _LINKS_TRIED))
        return []


class Contents:
    """Threads share this without a lock. At worst two of them write the same content at once, and both keep it."""

    def __init__(self, process: Path, max_size: int) -> None:
        self._process = process
        self.max_size = max_size
        self.used = 0
        self._stored: dict[Content, bool] = {}
        self._by_beginning: dict[tuple[int, str], dict[Content, None]] = {}

    def store(self, read: Read, size: int, dump: Path, name: str, make_room: Callable[[], bool]) -> tuple[Content, str]:
        """Put `size` bytes into a dump under `name`, where {} stands for their hash.

        `read(offset, size)` may be asked for a chunk twice. `make_room` frees some space, or says that it cannot.
        """
        known = self._recognise(read, size)
        if known and self._link(known, dump / name.format(known.hash)):
            return known, name.format(known.hash)
        self.reserve(size, make_room)
        partial = dump / ".partial"
        try:
            content = Content(size, _write(read, size, partial))
            name = name.format(content.hash)
            if not self._borrow(content, dump, name):
                partial.replace(dump / name)
        except BaseException:
            self.used -= size
            raise
        finally:
            partial.unlink(missing_ok=True)
        content.links[dump / name] = None
        self._stored[content] = True
        for beginning in content.beginnings:
            self._by_beginning.setdefault((size, beginning), {})[content] = None
        return content, name

    def reserve(self, size: int, make_room: Callable[[], bool]) -> None:
        while self.used + size > self.max_size:
            if size > self.max_size or not make_room():
                raise NoRoom
        self.used += size

    def release(self, content: Content, path: Path) -> None:
        content.links.pop(path, None)
        # A dump may hold a content twice, and another thread may have linked to it just as it went.
        if content.links or not self._stored.pop(content, False):
            return
        self.used -= content.size
        for beginning in content.beginnings:
            alike = self._by_beginning.get((content.size, beginning), {})
            alike.pop(content, None)
            if not alike:
                self._by_beginning.pop((content.size, beginning), None)

    def _recognise(self, read: Read, size: int) -> Content | None:
        """Read on, writing nothing, for as long as the bytes are those of some stored content."""
        hasher = xxhash.xxh3_128()
        alike: dict[Content, None] = {}
        for offset in range(0, size or 1, PIECE_SIZE):
            hasher.update(read(offset, min(PIECE_SIZE, size - offset)))
            alike = self._by_beginning.get((size, hasher.hexdigest()), {})
            if not alike:
                return None
        return next(reversed(list(alike)), None)  # these are equal in all their bytes, so there are few

    @staticmethod
    def _link(content: Content, path: Path) -> bool:
        """Fails where the user deleted the earlier dumps, or the file system has no hard links or no more."""
        for source in content.newest_links():
            with suppress(OSError):
                if path not in content.links:
                    os.link(source, path)
                if not content.links:  # another thread released it meanwhile
                    return False
                content.links[path] = None
                return True
        return False

    def _borrow(self, content: Content, dump: Path, name: str) -> bool:
        """Link to the copy that another process of the run holds. Ranks often have the same weights."""
        if content.size < _WORTH_SHARING_BETWEEN_PROCESSES or content.hash not in name:
            return False
        look_ups = min(content.size // _BYTES_WORTH_A_LOOK_UP, _MOST_FOREIGN_DUMPS)
        with suppress(OSError), closing(self._foreign_dumps(dump.name, look_ups)) as others:
            for other in islice(others, 2 * look_ups):
                with suppress(FileNotFoundError):
                    os.link(f"{other}/{name}", dump / name)
                    return True
        return False

    def _foreign_dumps(self, likeliest: str, most_processes: int) -> Generator[str, None, None]:
        """First those of the same launch. Folders are listed only as far as needed."""
        with os.scandir(self._process.parent) as entries:
            others = (f"{entry.path}/dumps" for entry in entries if entry.name != self._process.name)
            folders = list(islice(others, most_processes))
        yield from (f"{folder}/{likeliest}" for folder in folders)
        for folder in folders:
            with suppress(OSError), os.scandir(folder) as dumps:
                yield from (dump.path for dump in dumps)


def _write(read: Read, size: int, path: Path) -> list[str]:
    hasher = xxhash.xxh3_128()
    beginnings = []
    for offset in range(0, size or 1, PIECE_SIZE):
        chunk = read(offset, min(PIECE_SIZE, size - offset))
        hasher.update(chunk)
        beginnings.append(hasher.hexdigest())
        # Opened for each chunk: while we wait for the device, the application may close or inherit descriptors.
        with writing(path, "ab") as file:
            if offset == 0 and size > PIECE_SIZE:
                _claim_space(file.fileno(), size)
            file.write(chunk)
    path.chmod(0o400)  # other dumps will share it
    return beginnings


def _claim_space(file: int, size: int) -> None:
    """Only to make the writes quicker, so it may fail. posix_fallocate would then write to every block instead."""
    ctypes.CDLL(None).fallocate(file, _FALLOC_FL_KEEP_SIZE, ctypes.c_int64(0), ctypes.c_int64(size))
