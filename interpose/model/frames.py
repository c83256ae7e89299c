"""A call stack for people: the few frames that say where in their code a call came from."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

StoredFrame = Mapping[str, Any]  # the fields of a `Frame`
_INSTALLED = re.compile(r"/(site|dist)-packages/|/lib(64)?/python3\.\d+/|^<frozen ")
_SYSTEM = re.compile(r"/(libc|libpthread|libstdc\+\+|ld-linux[^/]*)[.-][^/]*$")


def telling(stack: Sequence[StoredFrame], most: int) -> list[str]:
    """Python says more than the native frames beneath it, and the user's own Python more than a framework's."""
    python = [frame for frame in stack if frame.get("line") is not None]
    own = [frame for frame in python if not _INSTALLED.search(str(frame.get("file")))]
    from_main = takewhile(lambda frame: frame.get("function") != "__libc_start_main", stack)
    native = [frame for frame in from_main if not _SYSTEM.search(str(frame.get("file")))]
    innermost = python[:1] if own and own[0] is not python[0] and most > 1 else []
    return [_place(frame) for frame in (innermost + (own or python or native))[:most]]


def _place(frame: StoredFrame) -> str:
    line, offset, function = frame.get("line"), frame.get("offset"), frame.get("function")
    position = f":{line}" if line is not None else f"+{offset:#x}" if isinstance(offset, int) else ""
    return shortest(str(frame.get("file"))) + position + (f" in {function}" if function else "")


def shortest(path: str) -> str:
    """A path below the working directory, without that directory."""
    return path.removeprefix(os.path.realpath("/proc/self/cwd").rstrip("/") + "/")
