"""Replays a launch many times over on changed memory, and compares what comes out."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from interpose.compare.buffers import compare_buffers
from interpose.dumps.folder import DumpFolder
from interpose.dumps.views import View, covering, distinct
from interpose.progress import Task
from interpose.replay import child
from interpose.replay.plan import Fill, Placed, Plan, Trial

T = TypeVar("T")
#: As floats of every width: 0, large but finite, and NaN. As integers: 0, large, and -1.
ZEROS, LARGE, NANS = 0x00, 0x7B, 0xFF


class Finding(NamedTuple):
    check: str
    kind: str
    buffer: str
    message: str


class Result(NamedTuple):
    """`outputs` has only the moment "after", and nothing if there was a fault."""

    ending: child.Ending
    outputs: DumpFolder

    @property
    def fault(self) -> str | None:
        return self.ending.fault


class Trials:
    def __init__(self, plan: Plan, task: Task) -> None:
        self.plan, self._task = plan, task
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self.unchecked: dict[str, str] = {}  # why, by check

    def run(
        self,
        placed: Sequence[Placed] | None = None,
        fills: Sequence[Fill] = (),
        *,
        dump: DumpFolder | None = None,
        watches_fills: bool = False,
    ) -> Result:
        """`dump` stands in for the plan's."""
        dump, folder = dump or self.plan.dump, Path(tempfile.mkdtemp(prefix="interpose-"))
        regions = [
            replace(each, before=None, after=str(position)) for position, each in enumerate(dump.manifest.buffers)
        ]
        outputs = DumpFolder(folder, replace(dump.manifest, buffers=regions), trusted=True)
        weakref.finalize(outputs, shutil.rmtree, folder, ignore_errors=True)
        trial = Trial(folder, None if placed is None else tuple(placed), tuple(fills), watches_fills)
        ending = child.run(self.plan._replace(dump=dump), trial)
        self._task.done += 1
        return Result(ending, outputs)

    def differing(
        self, expected: Result, found: Result, adjust: Callable[[int, bytes], bytes] = lambda _, data: data
    ) -> list[str]:
        """The names of the buffers that `found` has otherwise. `adjust` gets each of its chunks, with the address."""

        def pairs(view: View) -> Iterator[tuple[bytes, bytes]]:
            address: int = view.address
            for chunk in found.outputs.chunks(view.address, view.size, "after"):
                yield expected.outputs.read(address, len(chunk), "after"), adjust(address, chunk)
                address += len(chunk)

        views = distinct(covering(found.outputs.manifest))
        return [view.name for view in views if not compare_buffers(view, pairs(view), self.plan.tolerance)["equal"]]


def culprits(suspects: Sequence[T], fails: Callable[[Sequence[T]], bool]) -> Iterator[T]:
    """Those that fail on their own. Halving clears many innocent ones with one replay."""
    if not suspects or not fails(suspects):
        return
    if len(suspects) == 1:
        yield suspects[0]
        return
    yield from culprits(suspects[: len(suspects) // 2], fails)
    yield from culprits(suspects[len(suspects) // 2 :], fails)
