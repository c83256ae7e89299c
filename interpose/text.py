"""Text for people: names from binaries made harmless, and sizes made readable."""

import math
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

_NAME_LENGTH_IN_PATHS = 64


def printable(text: str) -> str:
    """Escape what could steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def file_name(text: str) -> str:
    """Reduce a name to one short, harmless path component."""
    return re.sub(r"[^A-Za-z0-9_+-]+", "_", text).strip("_-")[:_NAME_LENGTH_IN_PATHS] or "unnamed"


def byte_count(size: int) -> str:
    for unit, shift in (("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >> shift:
            return f"{size / (1 << shift):.1f}".removesuffix(".0") + f" {unit}"
    return f"{size} B"


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith(("s", "ch")) else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def dimensions(sizes: Iterable[int]) -> str:
    return "x".join(map(str, sizes))


def some_of(names: list[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def json_number(value: Any) -> Any:
    """JSON has no NaN, infinity or complex numbers, so those go as text."""
    plain = value.item() if hasattr(value, "item") else value
    return plain if isinstance(plain, int) or (isinstance(plain, float) and math.isfinite(plain)) else str(plain)


def say(message: str) -> None:
    """Write one of our own messages to stderr, in one piece so that ranks do not cut into each other."""
    text = "".join(f"interpose: {printable(line)}\n" for line in message.split("\n"))
    with suppress(OSError, AttributeError):  # stderr may be closed
        sys.stderr.write(text)
        sys.stderr.flush()
