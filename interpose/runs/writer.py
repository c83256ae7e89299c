"""Writes the folder of one process in a run. The shim adds the launch log and the allocation table to it."""

from __future__ import annotations

import json
import operator
import os
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from interpose.files import make_private_folder, private_opener, write_private
from interpose.runtimes.runtime import runtime_named
from interpose.text import file_name

if TYPE_CHECKING:
    from interpose.binaries import Image

FORMAT = 1
DESCRIPTION = "process.json"
EVENTS = "events.jsonl"
RESERVE = "reserve.jsonl"
RESERVE_SIZE = 4096
_PLACES_IN_RESERVE = {"storage_failed": 0, "lost": 2048}  # native/record/files.c uses the room between them
_to_json = json.JSONEncoder(default=operator.index).encode  # which takes numpy's integers


def start_ticks(pid: int) -> int | None:
    """When a process started, which tells it from a later one with the same id. None if it has ended."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    return None if state == b"Z" else int(fields[18])


class ProcessFolder:
    def __init__(self, run: Path, description: dict[str, Any]) -> None:
        host, pid = os.uname().nodename, os.getpid()
        now, monotonic = time.time_ns(), time.monotonic_ns()
        self.path = run / f"{file_name(host)}-{pid}-{now // 1000}"
        self._turns: dict[str, int] = {}
        self.description = {
            "format": FORMAT,
            "host": host,
            "pid": pid,
            "parent": os.getppid(),
            "start_ticks": start_ticks(pid),
            "command": os.fsdecode(Path("/proc/self/cmdline").read_bytes()).split("\0")[:-1],
            "started": now,
            "clock_offset": now - monotonic,
            **description,
        }

    def create(self) -> None:
        make_private_folder(self.path.parent)
        self.path.mkdir(mode=0o700)
        write_private(self.path / RESERVE, b"\n" * RESERVE_SIZE)
        write_private(self.path / DESCRIPTION, json.dumps(self.description).encode())

    def append(self, event: str, **fields: Any) -> None:
        """Add a line to the events. One write in append mode, so threads and the shim can all do this."""
        line = _line(event, fields)
        with open(f"{self.path}/{EVENTS}", "ab", buffering=0, opener=private_opener) as file:
            written = file.write(line)
            try:
                while written < len(line):
                    written += file.write(line[written:])
            except OSError:
                file.truncate(file.tell() - written)  # half a line would spoil the next one too
                raise

    def overwrite(self, event: str, **fields: Any) -> None:
        """Put an event in its place in a file that has its space already, so that this works on a full disk."""
        with open(self.path / RESERVE, "r+b", buffering=0) as file:
            file.seek(_PLACES_IN_RESERVE[event])
            file.write(_line(event, fields))

    def numbered(self, name: str) -> Iterator[str]:
        """`name`, `name.2` and so on, from where the last search for a free one ended.

        A graph's kernels keep their indexes each time it is launched, so their files need these numbers.
        """
        for turn in count(self._turns.get(name, 1)):
            if turn > 1:
                self._turns[name] = turn
            yield name if turn == 1 else f"{name}.{turn}"

    def store_code(self, image: Image) -> str:
        """Keep a code object, and return its path within this folder."""
        name = f"code/{image.code_hash}{Path(runtime_named(image.runtime).code_file).suffix}"
        path = self.path / name
        if not path.exists():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            write_private(path, image.data)
        return name


def _line(event: str, fields: dict[str, Any]) -> bytes:
    return (_to_json({"event": event, "time": time.monotonic_ns(), **fields}) + "\n").encode()
