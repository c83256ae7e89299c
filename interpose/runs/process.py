"""The folder of one process in a run."""

from __future__ import annotations

import heapq
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from interpose.errors import InputError
from interpose.model import record
from interpose.model.record import LaunchRecord
from interpose.model.selectors import matches
from interpose.runs.allocations import AllocationTable
from interpose.runs.events import Event, read_description, read_events
from interpose.runs.kernels import StoredKernel
from interpose.runs.lanes import Lane, Logged, Wait, decode_launch
from interpose.runs.launch import StoredLaunch
from interpose.runs.writer import DESCRIPTION, EVENTS, start_ticks
from interpose.text import counted, printable

if TYPE_CHECKING:
    from interpose.config import KernelEntry


class Process:
    def __init__(self, path: Path, description: dict[str, Any] | None, entries: Sequence[KernelEntry] = ()) -> None:
        self.path = path
        self._entries = entries
        self._described = description is not None
        stored = description or {}
        self.host: str = stored.get("host", "unknown")
        self.pid: int = stored.get("pid", 0)
        self.parent: int | None = stored.get("parent")
        self.rank: int | None = stored.get("rank")
        self.command: list[str] = stored.get("command", [])
        self.started: int = stored.get("started", 0)
        self.clock_offset: int = stored.get("clock_offset", 0)
        self.sync = bool(stored.get("sync"))
        self.hooks: list[dict[str, Any]] = stored.get("hooks", [])
        self._calls: list[list[str]] = stored.get("calls", [])
        self._start_ticks: int | None = stored.get("start_ticks")
        self._stand_ins: dict[tuple[str, str], StoredKernel] = {}

    @property
    def label(self) -> str:
        return f"process {self.pid}" if self.rank is None else f"rank {self.rank} (process {self.pid})"

    @property
    def identity(self) -> dict[str, Any]:
        return {"host": self.host, "pid": self.pid, "rank": self.rank}

    @cached_property
    def state(self) -> str:
        """One of "exited", "running", "died" and, for another host's process that has not exited, "unknown"."""
        here = self.host == os.uname().nodename
        alive = here and self._start_ticks is not None and start_ticks(self.pid) == self._start_ticks
        if self.events["exit"]:
            return "exited"
        return "running" if alive else "died" if here else "unknown"

    @cached_property
    def events(self) -> dict[str, list[Event]]:
        events = defaultdict(list)
        for event in read_events(self.path / EVENTS):
            events[event["event"] if event else "damaged"].append(event or {})
        return events

    def annotations(self, name: str) -> Iterator[Event]:
        return (event for event in read_events(self.path / EVENTS, annotations=True) if event and event["name"] == name)

    @cached_property
    def kernels(self) -> dict[int, StoredKernel]:
        return {event["id"]: StoredKernel(event, self._entries) for event in self.events["kernel"]}

    @cached_property
    def graphs(self) -> dict[int, list[LaunchRecord]]:
        return {
            event["id"]: [member for text in event["launches"] if (member := decode_launch(bytes.fromhex(text)))]
            for event in self.events["graph"]
        }

    @cached_property
    def allocations(self) -> AllocationTable:
        return AllocationTable(self.path / "allocations.bin")

    @cached_property
    def lanes(self) -> list[Lane]:
        return [Lane(ring) for ring in sorted(self.path.glob("lane-*.ring")) if ring.is_file()]

    @cached_property
    def counters(self) -> Counter[int]:
        """Launch calls by kernel or graph id."""
        return sum((Counter(lane.counts()) for lane in self.lanes), Counter())

    def call_name(self, call: int) -> str:
        return self._calls[call][0] if call < len(self._calls) else "unknown"

    def runtime_of(self, call: int) -> str:
        return self._calls[call][1] if call < len(self._calls) else "unknown"

    def kernel_of(self, launch: LaunchRecord) -> StoredKernel:
        if launch.flags & record.NAME_INLINE:
            symbol = launch.arguments.data.partition(b"\0")[0].decode(errors="replace")
        elif launch.kernel in self.kernels:
            return self.kernels[launch.kernel]
        elif launch.kernel in self.graphs:
            symbol = f"graph of {counted(len(self.graphs[launch.kernel]), 'kernel')}"
        else:
            symbol = "(unknown kernel)"
        key = symbol, self.runtime_of(launch.call)
        if key not in self._stand_ins:
            self._stand_ins[key] = StoredKernel({"symbol": symbol, "runtime": key[1]})
        return self._stand_ins[key]

    def launches(self) -> Iterator[StoredLaunch]:
        """Every launch that the log still has, oldest first."""
        lanes = ((item for item in lane.records() if isinstance(item, Logged)) for lane in self.lanes)
        return (StoredLaunch(self, *item) for item in heapq.merge(*lanes, key=lambda item: item.asked.time))

    @cached_property
    def latest(self) -> tuple[list[StoredLaunch], list[Wait]]:
        """What the rings hold, oldest first. That takes the same time however long the run was."""
        items = [item for lane in self.lanes for item in lane.records(ring_only=True)]
        launches = (StoredLaunch(self, *item) for item in items if isinstance(item, Logged))
        waits = (item for item in items if isinstance(item, Wait))
        return sorted(launches, key=lambda launch: launch.record.time), sorted(waits, key=lambda wait: wait.time)

    def dump_folders(self) -> list[Path]:
        folders = [manifest.parent for manifest in self.path.glob("dumps/[!.]*/manifest.json")]
        # By number: a graph's kernel keeps its index, and its later dumps end in .2, .3 and so on.
        return sorted(folders, key=lambda folder: (*map(int, re.findall(r"^[0-9]+|(?<=\.)[0-9]+$", folder.name)),))

    def dumps_by_launch(self) -> dict[int, Path]:
        """The latest of each."""
        folders = self.dump_folders()
        return {int(index): path for path in folders if (index := path.name.partition("-")[0]).isdecimal()}

    def damage(self) -> list[str]:
        """What could not be read so far."""
        names = [lane.ring.name for lane in self.lanes if lane.damaged]
        names += [EVENTS] * bool(self.events["damaged"]) + [DESCRIPTION] * (not self._described)
        return [f"{printable(str(self.path / name))} is cut short or damaged; the rest was read" for name in names]


def read_processes(path: Path, entries: Sequence[KernelEntry] = ()) -> list[Process]:
    """The processes of a run, or the one whose folder this is."""
    if not path.exists():
        raise InputError(f"there is no {path}")
    files = [file for file in (path / DESCRIPTION, *path.glob(f"*/{DESCRIPTION}")) if file.is_file()]
    if not files:
        hint = f"; did you mean {path / 'latest'}?" if (path / "latest").is_dir() else ""
        raise InputError(f"{path} is not a run: it holds no process's folder with a {DESCRIPTION}{hint}")
    return _in_order(Process(file.parent, read_description(file), entries) for file in files)


def read_invocation(path: Path, invocation: str, entries: Sequence[KernelEntry] = ()) -> list[Process]:
    """The processes that one `interpose run` started, in a folder that others may share."""
    processes = []
    for file in path.glob(f"*/{DESCRIPTION}"):
        with suppress(OSError, InputError):  # another user's, or another release's
            if (description := read_description(file)) and description["invocation"] == invocation:
                processes.append(Process(file.parent, description, entries))
    return _in_order(processes)


def _in_order(processes: Iterable[Process]) -> list[Process]:
    return sorted(processes, key=lambda process: (process.rank or 0, process.started, process.path))


def merged_launches(processes: Iterable[Process], globs: Sequence[str] | None = None) -> Iterator[StoredLaunch]:
    """By time. A graph launch matches a glob if one of its kernels does."""
    verdicts: dict[StoredKernel, bool] = {}

    def wanted(launch: StoredLaunch) -> bool:
        if launch.is_graph:
            return any(wanted(member) for member in launch.members if not member.is_graph)
        if (kernel := launch.kernel) not in verdicts:
            verdicts[kernel] = matches(globs or (), kernel.names)
        return verdicts[kernel]

    launches = heapq.merge(*(process.launches() for process in processes), key=lambda launch: launch.time)
    return filter(wanted, launches) if globs else iter(launches)
