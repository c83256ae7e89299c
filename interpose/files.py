"""Reads the text files that users write, and writes ours so that only their owner can read them."""

import errno
import io
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Literal

from interpose.errors import InputError
from interpose.text import byte_count

# A manifest with all the pointers and buffers that a dump can have takes less than half of each.
MAX_JSON_SIZE = 128 << 20
MAX_JSON_VALUES = 4_000_000
_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def read_source(path: Path, limit: int, errors: str = "strict") -> str:
    """UTF-8 text with Unix line ends."""
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {byte_count(limit)}")
    if b"\0" in data:
        raise InputError(f"{path}:1: the file is UTF-16 or binary; save it as UTF-8")
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: the file is not UTF-8; save it as UTF-8") from None


def read_json(path: Path, limit: int = MAX_JSON_SIZE) -> Any:
    """A file of a run or a dump. Raises ValueError."""
    if path.stat().st_size > limit:
        raise ValueError(f"it is larger than the limit of {byte_count(limit)}")
    data = path.read_bytes().rstrip(b"\0")  # MindStudio ends its files so
    if sum(map(data.count, b",[{")) > MAX_JSON_VALUES:  # each takes up to 30 times its text's size in memory
        raise ValueError(f"it is past the limit of {MAX_JSON_VALUES:,} values")
    try:
        return json.loads(data)
    except RecursionError:
        raise ValueError("its lists and objects are nested too deeply") from None


def make_private_folder(path: Path) -> None:
    """Our files hold weights and prompts, so only their owner may read them."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


@contextmanager
def writing(path: Path, mode: Literal["wb", "ab"]) -> Iterator[BinaryIO]:
    """Opens a private file. A write that finds no room then says which file it was, as a failed open does."""
    try:
        with open(path, mode, opener=private_opener) as file:
            yield file
    except OSError as error:
        if error.errno in _OUT_OF_ROOM and error.filename is None:
            error.filename = str(path)
        raise


def write_private(path: Path, data: bytes | Iterable[bytes | bytearray]) -> None:
    """Write a file that appears whole or not at all."""
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with writing(partial, "wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def file_inside(folder: Path, name: str) -> Path:
    if not name.isprintable():
        raise InputError(f"{folder} names a file {name!r}, which no dump holds")
    path = Path(os.path.realpath(folder / name))
    if not path.is_relative_to(os.path.realpath(folder)):
        raise InputError(f"{name} leads outside the dump {folder}, so it is not read")
    if not os.path.isfile(path):
        raise InputError(f"the dump {folder} is incomplete: its file {name} is missing; copy the whole folder")
    return path
