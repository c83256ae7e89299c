"""Tells a run from a dump."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from interpose.store.run import Run

if TYPE_CHECKING:
    from interpose.store.dump import Dump


def is_dump(path: Path) -> bool:
    return (path / "manifest.json").exists()


def open(path: str | os.PathLike[str]) -> Run | Dump:
    """A dump's folder gives a `Dump`. A run's folder, or that of one of its processes, gives a `Run`."""
    if not is_dump(Path(path)):
        return Run(path)
    from interpose.store.dump import Dump

    return Dump(Path(path))
