"""Reads the text files that users write: configurations and headers."""

import io
from pathlib import Path

from interpose.errors import InputError
from interpose.text import byte_count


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
