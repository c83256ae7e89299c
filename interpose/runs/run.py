"""A run folder, as `interpose.open` gives it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from interpose.model.selectors import parse_globs
from interpose.runs.process import merged_launches, read_processes

if TYPE_CHECKING:
    from interpose.dumps.dump import Dump


class Run:
    """What the processes of one run recorded. Each call reads the folder as it is then, so the run may still go on."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        read_processes(Path(path))
        self.path = Path(path).resolve()  # `latest` moves on with the next run

    def launches(self, kernel: str | list[str] | None = None) -> Iterator[dict[str, Any]]:
        """The launches in the log by time, each with the keys of a line of `trace --format jsonl`."""
        globs = None if kernel is None else parse_globs(kernel)
        return (launch.to_json() for launch in merged_launches(read_processes(self.path), globs))

    def dumps(self) -> list[Dump]:
        """By rank, then by launch."""
        from interpose.dumps.dump import Dump

        return [Dump(folder) for process in read_processes(self.path) for folder in process.dump_folders()]

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"
