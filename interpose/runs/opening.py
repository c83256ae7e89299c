"""Opens a run or a dump, whichever a folder is."""

import os
from pathlib import Path

from interpose.dumps.dump import Dump, is_dump
from interpose.runs.run import Run


def open(path: str | os.PathLike[str]) -> Run | Dump:
    """A dump's folder gives a `Dump`. A run's folder, or that of one of its processes, gives a `Run`."""
    return Dump(path) if is_dump(Path(path)) else Run(path)
