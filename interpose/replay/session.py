"""The part of a replay that uses the device. A faulty kernel can end its process."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import xxhash

from interpose.compare.buffers import compare_buffers
from interpose.dumps import reproducer
from interpose.dumps.views import View, covering, distinct
from interpose.errors import InputError
from interpose.model.memory import CHUNK_SIZE
from interpose.replay.code import choose, described
from interpose.replay.memory import RestoredMemory
from interpose.replay.plan import Placed, Plan, Trial
from interpose.runtimes import library
from interpose.runtimes.device import CallFailed, TimedOut
from interpose.runtimes.replayer import LaunchRefused
from interpose.runtimes.runtime import runtime_named


class Session:
    """`tell` passes on parts of the report as they become known, so that they outlive a crash."""

    def __init__(self, plan: Plan, trial: Trial | None, tell: Callable[[dict[str, Any]], None]) -> None:
        self._plan, self._trial, self._tell = plan, trial, tell
        self._dump, manifest = plan.dump, plan.dump.manifest
        self._runtime = runtime_named(manifest.launch.runtime)
        self._replayer = replayer = self._runtime.replayer(manifest, library.load(self._runtime.installation))
        image, launch, notes = choose(plan.dump, plan.overrides, replayer.device.target)
        replayer.check_geometry(launch.geometry)
        replayer.launch = launch
        replayer.load(image)
        placed = (trial and trial.placed) or tuple(map(Placed, reproducer.originals(manifest)))
        self._memory = memory = RestoredMemory(plan, replayer, image, placed)
        slack = [replayer.slack(each.original.address, each.original.size) for each in placed]
        tell(
            {
                "device": replayer.device.target,
                "notes": notes + memory.notes,
                "moves": memory.moved.moves,
                "slack": slack,
            }
        )

    def run(self) -> bool:
        """Whether the kernel ran to its end."""
        finished = self._try(self._trial) if self._trial else self._launch_and_compare()
        self._tell({"finished": finished})
        return finished

    def _try(self, trial: Trial) -> bool:
        self._memory.restore()
        for fill in trial.fills:
            self._memory.fill(fill)
        if self._launch() is None:
            return False
        self._memory.save(trial.folder)
        self._tell({"fills_are_whole": trial.watches_fills and all(map(self._memory.holds, trial.fills))})
        return True

    def _launch_and_compare(self) -> bool:
        views = distinct(covering(self._dump.manifest))
        seconds: list[float] = []
        hashes: list[set[int]] = [set() for _ in views]
        worst: dict[int, dict[str, Any]] = {}
        for _ in range(self._plan.repeat):
            self._memory.restore()
            if (taken := self._launch()) is None:
                return False
            seconds.append(taken)
            for position, view in enumerate(views):
                result, contents = self._compare(view)
                hashes[position].add(contents)
                if result and (position not in worst or result["differing"] > worst[position]["differing"]):
                    worst[position] = result
        varying = [view.name for view, seen in zip(views, hashes, strict=True) if len(seen) > 1]
        uncompared = [view.name for position, view in enumerate(views) if position not in worst]
        self._tell({"seconds": seconds, "varying": varying, "buffers": list(worst.values()), "uncompared": uncompared})
        return True

    def _launch(self) -> float | None:
        """The seconds that the kernel took, or None if it failed."""
        arguments = self._memory.arguments()
        self._tell({"running": True})
        try:
            seconds = self._replayer.timed_launch(arguments, self._plan.timeout)
        except TimedOut:
            self._tell({"fault": f"the kernel still ran after {self._plan.timeout:g} s; --wait-timeout allows more"})
            return None
        except CallFailed as error:
            self._tell({"fault": self._explain(error), "address": self._replayer.fault_address(error.status)})
            return None
        self._tell({"running": False})
        return seconds

    def _explain(self, error: CallFailed) -> str:
        codes = self._runtime.error_codes
        meaning = codes.explain(error.status)
        text = f"error {error.status}" + (f": {meaning}" if meaning else "")
        if isinstance(error, LaunchRefused) and error.status not in codes.on_device:
            raise InputError(
                f"the runtime refused to launch {described(self._replayer.launch.geometry)}, so the kernel did not run "
                f"({text}); --grid, --block and --shared-memory change the launch"
            )
        return f"the runtime reported {text}"

    def _compare(self, view: View) -> tuple[dict[str, Any] | None, int]:
        """How a view compares with the recorded outputs, if there are any, and a hash of what it now holds."""
        hasher = xxhash.xxh3_64()
        # After a whole graph, the memory also holds what other kernels wrote.
        recorded = (
            0 if self._dump.manifest.launch.spans_graph else self._dump.saved_size(view.address, view.size, "after")
        )

        def pairs() -> Iterator[tuple[bytes, bytearray]]:
            size = recorded or self._dump.saved_size(view.address, view.size, "before") or view.size
            for offset in range(0, size, CHUNK_SIZE):
                found = self._memory.read(view.address + offset, min(CHUNK_SIZE, size - offset))
                hasher.update(found)
                if recorded:
                    yield self._plan.edits.expected(view.address + offset, len(found)), found

        result = compare_buffers(view, pairs(), self._plan.tolerance, self._memory.moved_back)
        return result if recorded else None, hasher.intdigest()
