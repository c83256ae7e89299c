"""The processes of a run, and their launches."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from interpose.errors import InputError
from interpose.model.selectors import matches
from interpose.runs.events import read_description
from interpose.runs.kernels import StoredKernel
from interpose.runs.lanes import Logged, Wait
from interpose.runs.launch import StoredLaunch
from interpose.runs.process_files import ProcessFiles
from interpose.runs.writer import DESCRIPTION

if TYPE_CHECKING:
    from interpose.config import KernelEntry

_UNNAMED = StoredKernel.of({"symbol": "(unknown kernel)", "runtime": "unknown"})


class Process(ProcessFiles):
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

    def launches_by_kernel(self) -> Counter[StoredKernel]:
        """Kernels that were only captured are there too, with no launch."""
        launches = Counter({kernel: 0 for kernel in self.kernels.values() if not kernel.by_hook})
        for number, count in self.counters.items():
            if number in self.graphs:
                for member in self.graphs[number]:
                    launches[self.kernel_of(member)] += count
            else:
                launches[self.kernels.get(number, _UNNAMED)] += count
        return launches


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
