"""What a replay is asked to do."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from interpose.compare.buffers import Tolerance
from interpose.dumps.folder import DumpFolder
from interpose.dumps.reproducer import Original
from interpose.replay.code import Overrides
from interpose.replay.edits import Edits

START, END = "start", "end"


class Plan(NamedTuple):
    dump: DumpFolder
    edits: Edits
    overrides: Overrides
    tolerance: Tolerance
    repeat: int
    timeout: float


class Placed(NamedTuple):
    """Memory of the application, and what surrounds it in the replay."""

    original: Original
    margins: tuple[int, int] | None = None  # the bytes that fill a margin before it and one after
    guard: str | None = None  # the side, START or END, that has an unmapped page instead


class Fill(NamedTuple):
    """One byte over and over, at an address of the application."""

    address: int
    size: int
    byte: int


class Trial(NamedTuple):
    """A launch on changed memory. Its outputs go into a folder, with one file for each saved buffer."""

    folder: Path
    placed: tuple[Placed, ...] | None = None  # by default, each allocation whole
    fills: tuple[Fill, ...] = ()
    watches_fills: bool = False
