"""A run as a timeline in the Trace Event Format, which ui.perfetto.dev opens.

The log has the time of each launch call and no device time, so launches are instants.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from interpose.model.formatting import arguments
from interpose.runs.launch import StoredLaunch
from interpose.runs.process import Process
from interpose.runs.process_files import ProcessFiles
from interpose.text import dimensions


def lines(processes: Sequence[Process], launches: Iterable[StoredLaunch]) -> Iterator[str]:
    yield '{"displayTimeUnit": "ns", "traceEvents": ['
    for position, event in enumerate(_events(processes, launches)):
        yield ("," if position else "") + json.dumps(event)
    yield "]}"


def _events(processes: Sequence[Process], launches: Iterable[StoredLaunch]) -> Iterator[dict[str, Any]]:
    # Real ids repeat between hosts, so processes and tracks are numbered here, from one sequence.
    pids: dict[ProcessFiles, int] = {process: number for number, process in enumerate(processes, 1)}
    tracks: dict[tuple[int, int, int, int], int] = {}
    for process, pid in pids.items():
        yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": f"{process.label} on {process.host}"}}
    start = None  # microseconds since 1970 would lose the nanoseconds in a double
    for launch in launches:
        logged, pid = launch.record, pids[launch.process]
        start = launch.time if start is None else start
        track = pid, launch.thread, logged.device, logged.stream
        if track not in tracks:
            tracks[track] = len(pids) + len(tracks) + 1
            name = f"thread {launch.thread}, device {logged.device}, stream {logged.stream:#x}"
            yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": tracks[track], "args": {"name": name}}
        yield {
            "ph": "i",
            "s": "t",
            "name": launch.kernel.label,
            "cat": "captured" if launch.captured else "graph" if launch.is_graph else "launch",
            "ts": (launch.time - start) / 1000,
            "pid": pid,
            "tid": tracks[track],
            "args": _details(launch),
        }


def _details(launch: StoredLaunch) -> dict[str, Any]:
    logged = launch.record
    details = {"index": logged.launch_index, "call": launch.process.call_name(logged.call), "status": launch.status}
    if launch.is_graph:
        return {**details, "kernels": [member.line() for member in launch.members]}
    described = launch.describe()
    grid, block, shared_memory, _ = described.geometry
    geometry = {"grid": dimensions(grid), "block": dimensions(block), "shared_memory": shared_memory}
    return {**details, **geometry, **described.attributes, "arguments": dict(arguments(described, launch.locate))}
