"""The processes of a run, and their launches."""

from __future__ import annotations

import heapq
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from interpose.errors import InputError
from interpose.model import record
from interpose.model.selectors import matches
from interpose.runs.events import read_description
from interpose.runs.kernels import StoredKernel, StoredKernels
from interpose.runs.lanes import WHOLE_CHUNKS, Wait, decode_launch, decode_wait
from interpose.runs.launch import StoredLaunch
from interpose.runs.process_files import ProcessFiles
from interpose.runs.writer import DESCRIPTION

if TYPE_CHECKING:
    from interpose.config import KernelEntry

_UNNAMED = StoredKernel.of({"symbol": "(unknown kernel)", "runtime": "unknown"})
_BYTES_READ_FOR_ALL_LANES = 8 << 20
_time_of = attrgetter("time")


class RunningHook(NamedTuple):
    name: str
    held: StoredLaunch | None  # the launch whose real call comes after the hook


class Process(ProcessFiles):
    def launches(self, *, ring_only: bool = False, read_size: int = WHOLE_CHUNKS) -> Iterator[StoredLaunch]:
        """Every launch that the log still has, oldest first."""
        lanes = [self._launches_in(lane.records(ring_only=ring_only, read_size=read_size)) for lane in self.lanes]
        return _by_time(lanes)

    def latest(self) -> tuple[list[StoredLaunch], list[Wait]]:
        """What the rings hold, oldest first. That takes the same time however long the run was."""
        waits: list[Wait] = []
        launches = [each for lane in self.lanes for each in self._launches_in(lane.records(ring_only=True), waits)]
        return sorted(launches, key=_time_of), sorted(waits, key=_time_of)

    def running_hooks(self) -> Iterator[RunningHook]:
        for lane in self.lanes:
            launches = self._launches_in(lane.records(ring_only=True)) if lane.holds_launch else ()
            held = next((last for last in deque(launches, 1) if last.record.status == record.NOT_RETURNED), None)
            if name := lane.hook or (held and self._only_hook(held.kernel)):
                yield RunningHook(name, held)

    def _only_hook(self, kernel: StoredKernel) -> str | None:
        positions = kernel.event.get("hooks") or ()
        names = [hook["name"] for n, hook in enumerate(self.hooks) if n in positions and hook.get("active")]
        return names[0] if len(names) == 1 else None

    def _launches_in(
        self, records: Iterable[tuple[int, int, bytes]], waits: list[Wait] | None = None
    ) -> Iterator[StoredLaunch]:
        """A launch is held back until it is clear whether hooks changed it. `waits` collects the waits."""
        held = None
        for kind, thread, data in records:
            if kind == record.LAUNCHED:
                if held:
                    yield held
                held = StoredLaunch(self, thread, data)
            elif kind == record.SENT and held:
                if (sent := decode_launch(data)) is None:
                    self.has_damaged_launch = True
                elif sent.launch_index == held.record.launch_index:
                    held.sent = sent
            elif kind == record.WAIT and waits is not None:
                wait = decode_wait(thread, data)
                if wait.status and held:  # a wait for an event has the event's time, but its failure showed only now
                    wait = wait._replace(time=max(wait.time, held.record.time))
                waits.append(wait)
        if held:
            yield held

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
    kernels = StoredKernels(entries)
    return _in_order(Process(file.parent, read_description(file), kernels) for file in files)


def read_invocation(path: Path, invocation: str, entries: Sequence[KernelEntry] = ()) -> list[Process]:
    """The processes that one `interpose run` started, in a folder that others may share."""
    processes, kernels = [], StoredKernels(entries)
    for file in path.glob(f"*/{DESCRIPTION}"):
        with suppress(OSError, InputError):  # another user's, or another release's
            if (description := read_description(file)) and description["invocation"] == invocation:
                processes.append(Process(file.parent, description, kernels))
    return _in_order(processes)


def _in_order(processes: Iterable[Process]) -> list[Process]:
    return sorted(processes, key=lambda process: (process.rank or 0, process.started, process.path))


def merged_launches(processes: Sequence[Process], globs: Sequence[str] | None = None) -> Iterator[StoredLaunch]:
    """By time. A graph launch matches a glob if one of its kernels does."""
    verdicts: dict[StoredKernel, bool] = {}

    def wanted(launch: StoredLaunch) -> bool:
        if launch.is_graph:
            return any(wanted(member) for member in launch.members if not member.is_graph)
        if (kernel := launch.kernel) not in verdicts:
            verdicts[kernel] = matches(globs or (), kernel.names)
        return verdicts[kernel]

    read_size = _BYTES_READ_FOR_ALL_LANES // (sum(len(process.lanes) for process in processes) or 1)
    launches = _by_time([process.launches(read_size=read_size) for process in processes])
    return filter(wanted, launches) if globs else launches


def _by_time(sources: Sequence[Iterator[StoredLaunch]]) -> Iterator[StoredLaunch]:
    return sources[0] if len(sources) == 1 else iter(heapq.merge(*sources, key=_time_of))
