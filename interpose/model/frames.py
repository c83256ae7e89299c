"""A call stack for people: the few frames that say where in their code a call came from."""

import os
import re
import stat
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

StoredFrame = Mapping[str, Any]  # the fields of a `Frame`, and what docs/run-format.md adds to them
_INSTALLED = re.compile(
    r"/(site|dist)-packages/|/lib(64)?/python3\.\d+/|^<frozen "
    # A framework that was built from source lies in its checkout.
    r"|/triton/(runtime|backends)/|/torch(_npu)?/(nn|autograd|optim|utils|accelerator|cuda|npu|_\w+)[/.]"
)
_LIBRARY = re.compile(r"/(site|dist)-packages/|/usr/lib(64)?/|/opt/rocm|/Ascend/")
_BUILD_ID = (b"GNU", 3)  # the owner and type of its note
_SYSTEM = re.compile(r"/(libc|libpthread|libstdc\+\+|ld-linux[^/]*)[.-][^/]*$")


class Frame(NamedTuple):
    """One caller. A native frame has its library in `file` and an `offset` into it; a Python frame has a `line`."""

    file: str
    function: str | None = None
    line: int | None = None
    offset: int | None = None


def stored(stack: Sequence[Frame]) -> list[dict[str, Any]]:
    return [{**frame._asdict(), "file_id": getattr(frame, "file_id", None)} for frame in stack]


def file_identity(path: str) -> str | None:
    """Text that changes when an ELF file does. Some files have no build id, and damage does not change that id."""
    from interpose.binaries.elf import Elf
    from interpose.binaries.span import FormatError, Span

    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return None
        notes = Elf(Span.of_file(Path(path))).notes()
        build_id = next((note.head(64).hex() for owner, kind, note in notes if (owner, kind) == _BUILD_ID), "")
    except (OSError, ValueError, FormatError):
        return None
    return f"{build_id}-{status.st_size}-{status.st_mtime_ns}"


def is_system(path: str) -> bool:
    return _SYSTEM.search(path) is not None


def best_places(stack: Sequence[StoredFrame], most: int) -> list[str]:
    """Python says more than the native frames beneath it, and the user's own code more than a framework's."""
    python = [frame for frame in stack if frame.get("line") is not None]
    own = [frame for frame in python if not _INSTALLED.search(str(frame.get("file")))]
    from_main = takewhile(lambda frame: frame.get("function") != "__libc_start_main", stack)
    native = [frame for frame in from_main if not is_system(str(frame.get("file")))]
    own_native = [frame for frame in native if not _LIBRARY.search(str(frame.get("file")))]
    return [_place(frame) for frame in (own or python or own_native or native)[:most]]


def callers(finding: Mapping[str, Any], most: int) -> list[str]:
    """The lines to print below a finding."""
    stacks = (("from", finding["stack"]), ("the earlier one came from", finding.get("earlier_stack") or ()))
    return [f"{words} {place}" for words, stack in stacks for place in best_places(stack, most)]


def _place(frame: StoredFrame) -> str:
    frame = {**frame, **frame.get("source", {})}
    line, offset, function = frame.get("line"), frame.get("offset"), frame.get("function")
    position = f":{line}" if line is not None else f"+{offset:#x}" if isinstance(offset, int) else ""
    return shortest(str(frame.get("file"))) + position + (f" in {function}" if function else "")


def shortest(path: str) -> str:
    """A path below the working directory, without that directory."""
    return path.removeprefix(os.path.realpath("/proc/self/cwd").rstrip("/") + "/")
