"""Reads the files of one process in a run."""

from __future__ import annotations

import errno
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from interpose.model import record
from interpose.model.record import LaunchRecord
from interpose.runs.allocations import AllocationTable
from interpose.runs.events import Event, read_events, read_reserve
from interpose.runs.graph_log import GraphLog, Reference
from interpose.runs.kernels import StoredKernel, StoredKernels
from interpose.runs.lanes import Lane, decode_launch
from interpose.runs.writer import DESCRIPTION, EVENTS, RESERVE, start_ticks
from interpose.text import counted, printable


class ProcessFiles:
    def __init__(self, path: Path, description: dict[str, Any] | None, kernels: StoredKernels) -> None:
        self.path = path
        self.has_damaged_launch = False
        self.tiling_problems: dict[str, str] = {}  # by kernel, in the launches that were described so far
        self._all_kernels = kernels
        self._described = description is not None
        stored = description or {}
        self.host: str = stored.get("host", "unknown")
        self.pid: int = stored.get("pid", 0)
        self.parent: int | None = stored.get("parent")
        self.rank: int | None = stored.get("rank")
        self.command: list[str] = stored.get("command", [])
        self.started: int = stored.get("started", 0)
        self.clock_offset: int = stored.get("clock_offset", 0)
        self.trace = bool(stored.get("trace"))
        self.sync = bool(stored.get("sync"))
        self.hooks: list[dict[str, Any]] = stored.get("hooks", [])
        self._calls: Sequence[Sequence[str]] = stored.get("calls", [])
        self._start_ticks: int | None = stored.get("start_ticks")
        self._unlisted: dict[tuple[str, str], StoredKernel] = {}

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
        for event in chain(read_events(self.path / EVENTS), read_reserve(self.path / RESERVE)):
            events[event["event"] if event else "damaged"].append(event or {})
        return events

    def annotations(self, name: str) -> Iterator[Event]:
        return (event for event in read_events(self.path / EVENTS, annotations=True) if event and event["name"] == name)

    @cached_property
    def kernels(self) -> dict[int, StoredKernel]:
        return {event["id"]: self._all_kernels.of(event) for event in self.events["kernel"]}

    @cached_property
    def ambiguous_names(self) -> set[tuple[str, int | None]]:
        """Those, with their tiling keys, that the application has launched from more than one code object."""
        own = {(each.label, each.tiling_key, each.code_hash) for each in self.kernels.values() if not each.by_hook}
        return {name for name, count in Counter(each[:2] for each in own if each[2]).items() if count > 1}

    @cached_property
    def graphs(self) -> dict[int, list[LaunchRecord]]:
        """The ids under which graph launches are logged. Only in older runs does each come with its kernels."""
        return {
            event["id"]: [member for text in event["launches"] if (member := decode_launch(bytes.fromhex(text)))]
            for event in self.events["graph"]
        }

    @cached_property
    def _graph_log(self) -> GraphLog:
        return GraphLog(self.path)

    def kernels_in(self, graph_launch: LaunchRecord) -> list[LaunchRecord]:
        reference = Reference.of(graph_launch)
        return self._graph_log.kernels(reference) if reference else self.graphs[graph_launch.kernel]

    @cached_property
    def allocations(self) -> AllocationTable:
        return AllocationTable(self.path / "allocations.bin")

    @cached_property
    def lanes(self) -> list[Lane]:
        return [Lane(ring) for ring in sorted(self.path.glob("lane-*.ring")) if ring.is_file()]

    @cached_property
    def counters(self) -> Counter[int]:
        """Launches by kernel or graph id. Only in older runs are the kernels of graphs left out."""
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
            reference = Reference.of(launch)
            count = reference.kernel_count if reference else len(self.graphs[launch.kernel])
            symbol = f"graph of {counted(count, 'kernel')}"
        else:
            symbol = "(unknown kernel)"
        key = symbol, self.runtime_of(launch.call)
        if key not in self._unlisted:
            self._unlisted[key] = StoredKernel.of({"symbol": symbol, "runtime": key[1]})
        return self._unlisted[key]

    def dump_folders(self) -> list[Path]:
        folders = [manifest.parent for manifest in (self.path / "dumps").glob("[!.]*/manifest.json")]
        # By number: a graph's kernel keeps its index, and its later dumps end in .2, .3 and so on.
        return sorted(folders, key=lambda folder: (*map(int, re.findall(r"^[0-9]+|(?<=\.)[0-9]+$", folder.name)),))

    def dumps_in_graphs(self) -> dict[tuple[int, int], Path]:
        """By the indexes of the kernel and of the graph launch."""
        folders = {f"dumps/{folder.name}": folder for folder in self.dump_folders()}
        events = (each for each in self.events["dump"] if each["graph_launch"] is not None and each["path"] in folders)
        return {(event["launch"], event["graph_launch"]): folders[event["path"]] for event in events}

    def dumps_by_launch(self) -> dict[int, Path]:
        """The latest of each."""
        folders = self.dump_folders()
        return {int(index): path for path in folders if (index := path.name.partition("-")[0]).isdecimal()}

    @property
    def storage_error(self) -> str | None:
        """Why the process could not write all of its run."""
        codes = [event["errno"] or 0 for event in self.events["storage_failed"]]
        return None if not codes else os.strerror(codes[0]) if codes[0] in errno.errorcode else "a write failed"

    @property
    def lost(self) -> dict[str, int]:
        """How many dumps, findings and so on could not be written."""
        counts = self.events["lost"][-1]["counts"] if self.events["lost"] else {}
        return {what: count for what, count in counts.items() if isinstance(count, int)}

    def damage(self) -> list[str]:
        """What could not be written, and what could not be read so far."""
        names = [lane.ring.name for lane in self.lanes if lane.damaged] + ["lane-*"] * self.has_damaged_launch
        names += [EVENTS] * bool(self.events["damaged"]) + [DESCRIPTION] * (not self._described)
        damage = [f"{printable(str(self.path / name))} is cut short or damaged; the rest was read" for name in names]
        if self.storage_error:
            damage.append(f"the run of {self.label} is incomplete: it could not be written ({self.storage_error})")
        return damage + [printable(f"{kernel}: {problem}") for kernel, problem in self.tiling_problems.items()]
