"""Reads a process's description and events. Runs come from other people too, so every value's type is checked."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

from interpose.files import MAX_JSON_SIZE, read_json
from interpose.runs.lanes import refuse_newer
from interpose.runs.writer import RESERVE_SIZE

Event = dict[str, Any]
_HEX = re.compile(r"0x[0-9a-fA-F]{1,16}")
_ANNOTATION = b'{"event": "annotation"'
_LONGEST_SHARED_LINE = 1 << 16
_KERNEL = re.compile(rb'\{"event": "kernel", "time": [0-9]{1,19}(?=,)')

# A shape is a type, None, a pattern, a tuple of alternatives, a list of one shape or a dict of shapes.
_TEXT, _NUMBER = (str, None), (int, None)
_SLOT = {"offset": int, "size": int, "kind": str, "name": _TEXT, "dtype": _TEXT, "layout": (dict, None)}
_FRAME = {"file": str, "function": _TEXT, "line": _NUMBER, "offset": _NUMBER}
_ORIGIN = {**dict.fromkeys(("operator", "module", "forward_line", "source_line"), _TEXT), "backward": (bool, None)}
_DESCRIPTION = {
    "host": str,
    "pid": int,
    "command": [str],
    "rank": _NUMBER,
    "start_ticks": _NUMBER,
    "started": int,
    "clock_offset": int,
    "invocation": _TEXT,
    "hooks": [{"name": str, "kernel": ([str], None)}],
}
_EVENTS: dict[str, dict[str, Any]] = {
    "kernel": {
        "id": int,
        "runtime": str,
        "symbol": str,
        **dict.fromkeys(("name", "demangled", "code_hash", "library", "problem"), _TEXT),
        "tiling_key": (_HEX, None),
        "parameters": ([_SLOT], None),
        "tiling": (dict, None),
        "hooks": ([int], None),
    },
    "graph": {"id": int, "runtime": str, "launches": [re.compile(r"(?:[0-9a-fA-F]{2})*")]},
    "finding": {
        "launch": _NUMBER,
        "kernel": _TEXT,
        "hook": _TEXT,
        "message": str,
        "stack": ([_FRAME], None),
        "earlier_stack": ([_FRAME], None),
        **_ORIGIN,
    },
    "warning": {"message": str},
    "annotation": {"launch": int, "graph_launch": _NUMBER, "name": str},
    "counts": {"counts": dict},
    "dump": {"launch": _NUMBER, "graph_launch": _NUMBER, "kernel": _TEXT, "path": str, "left_out": ([str], None)},
    "fault": {
        "runtime": str,
        "address": (_HEX, None),
        "queue_error": (bool, None),
        **dict.fromkeys(("reason", "task", "task_stream", "device", "code"), _NUMBER),
    },
    "exit": {},
    "storage_failed": {"errno": _NUMBER},
    "lost": {"counts": dict},
}


def conforms(value: Any, shape: Any) -> bool:
    if shape is None:
        return value is None
    if shape is int:
        return isinstance(value, int) and abs(value) < 1 << 64
    if isinstance(shape, type):
        return isinstance(value, shape)
    if isinstance(shape, tuple):
        return any(conforms(value, alternative) for alternative in shape)
    if isinstance(shape, list):
        return isinstance(value, list) and all(conforms(item, shape[0]) for item in value)
    if isinstance(shape, dict):
        return isinstance(value, dict) and all(conforms(value.get(key), inner) for key, inner in shape.items())
    return isinstance(value, str) and shape.fullmatch(value) is not None


def read_description(path: Path) -> dict[str, Any] | None:
    """None if the file is damaged."""
    try:
        description = read_json(path)
    except ValueError:
        return None
    if not conforms(description, {"format": int}):
        return None
    refuse_newer(path, description["format"])
    if not conforms(description, _DESCRIPTION) or (calls := _calls(json.dumps(description.get("calls")))) is None:
        return None
    return {**dict.fromkeys(_DESCRIPTION), **description, "calls": calls}


@lru_cache(maxsize=4)
def _calls(text: str) -> list[list[str]] | None:
    """All processes of a run have the same long list, so it is checked and kept once."""
    calls = json.loads(text)
    return calls if conforms(calls, [[str]]) and all(len(call) >= 2 for call in calls) else None


def read_events(path: Path, *, annotations: bool = False) -> Iterator[Event | None]:
    """Either the annotations, of which there may be millions, or all other known events. None is a damaged line."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        for line in _lines(file):
            if not annotations and line.startswith(_ANNOTATION):
                continue
            kernel = _KERNEL.match(line) if len(line) < _LONGEST_SHARED_LINE else None
            event = _kernel_event(line[kernel.end() :]) if kernel else _event(line)
            if event is None or (event["event"] in _EVENTS and annotations == (event["event"] == "annotation")):
                yield event


@lru_cache(maxsize=8192)
def _kernel_event(rest_of_line: bytes) -> Event | None:
    """Without its time, which no report needs, a kernel's line is the same in most ranks."""
    return _event(b'{"event": "kernel", "time": 0' + rest_of_line)


def _event(line: bytes) -> Event | None:
    event = _parse(line)
    if not conforms(event, {"event": str, "time": int}):
        return None
    shape = _EVENTS.get(event["event"], {})
    return {**dict.fromkeys(shape), **event} if conforms(event, shape) else None


def read_reserve(path: Path) -> list[Event]:
    """The events that a process could no longer append. Its other lines are empty."""
    if not path.is_file():
        return []
    with path.open("rb") as file:
        return [event for line in file.read(RESERVE_SIZE).strip().split(b"\n") if line and (event := _event(line))]


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """A line past the limit comes as an empty one. After a crash, a file can end in gigabytes of zeros."""
    while line := file.readline(MAX_JSON_SIZE):
        if len(line) == MAX_JSON_SIZE:
            while line and not line.endswith(b"\n"):
                line = file.readline(1 << 20)
            line = b""
        yield line


def _parse(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None
