"""Builds and runs the programs that are measured, and checks that each did all of its work."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.figures import UNMEASURED, Failed
from tests.bed import cache, hip, product

PROGRAMS = Path(__file__).parent / "programs"
INTERPOSE = (sys.executable, "-m", "interpose")

Command = Sequence[object]
Variables = Mapping[str, str]


class Missing(Exception):
    """Names what this machine lacks."""


class Cost(NamedTuple):
    seconds: float
    peak_bytes: float


class Bench:
    """One run of the benchmarks. `scale` shrinks every size, to try the benchmarks out."""

    def __init__(self, scratch: Path, rounds: int, scale: float) -> None:
        self._scratch = scratch
        self._rounds = rounds
        self._scale = scale
        self.missing: set[str] = set()

    def scaled(self, size: int) -> int:
        return max(round(size * self._scale), 1)

    def race(self, *contenders: Callable[[Path], Cost], most_rounds: int | None = None) -> list[Cost]:
        """The contenders take turns, each in an empty folder. Gives each one's least time and greatest peak."""
        costs: list[list[Cost]] = [[] for _ in contenders]
        for _ in range(min(self._rounds, most_rounds or self._rounds)):
            for results, contender in zip(costs, contenders, strict=True):
                with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
                    try:
                        results.append(contender(Path(folder)))
                    except Missing as error:
                        self.missing.add(str(error))
                        results.append(Cost(UNMEASURED, UNMEASURED))
        return [Cost(min(each.seconds for each in runs), max(each.peak_bytes for each in runs)) for runs in costs]


def tool(name: str) -> str:
    if not (path := shutil.which(name)):
        raise Missing(name)
    return path


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Failed(f"{what}: {found}, where there should be {wanted}")


def parse_seconds(nanoseconds: str, *, at_most: float) -> float:
    """A time that a program printed. It must fit in the seconds that a second clock, outside the program, saw pass."""
    text = nanoseconds.strip()
    if not text.isdecimal() or not 0 < int(text) <= at_most * 1e9:
        raise Failed(f"a program printed the time {text[:40]!r}, which is not from 1 to {at_most * 1e9:,.0f} ns")
    return int(text) / 1e9


def build(name: str, *flags: str | Path, output: str = "program") -> Path:
    source = PROGRAMS / f"{name}.c"

    def make(folder: Path) -> None:
        call([tool("gcc"), "-O2", "-D__HIP_PLATFORM_AMD__", source, *flags, "-o", output], folder)

    folder: Path = cache.cached(f"bench-{name}", [source, *sorted(PROGRAMS.glob("*.h")), *flags], make)
    return folder / output


def kernels() -> Path:
    return Path(hip.code_object(PROGRAMS / "kernels.hip"))


def rocsparse() -> Path:
    library = Path("/usr/lib/x86_64-linux-gnu/librocsparse.so.0.1")
    if not library.exists():
        raise Missing("librocsparse0")
    return library


def real_runtime(version: str, *, runs_kernels: bool = False) -> Variables:
    variables: dict[str, str] = hip.environment(version, inline=True)
    return variables if runs_kernels else variables | {"HSA_STANDIN_TWINS": ""}


def preloaded(folder: Path, variables: Variables, config: str = "") -> Variables:
    """`variables`, and those that record a program into `folder`/run."""
    (folder / "config.toml").write_text(f'output = "run"\nquiet = true\n{config}')
    libraries = f"{product.shim()} {variables.get('LD_PRELOAD', '')}".strip()
    return {**variables, "LD_PRELOAD": libraries, "INTERPOSE_CONFIG": str(folder / "config.toml")}


def check_run(folder: Path, launches: int) -> None:
    summary = json.loads(call([*INTERPOSE, "show", "run", "--json"], folder).read_text())
    expect("launches that interpose recorded", summary["launches"], launches)
    problems = [kernel["problem"] for kernel in summary["kernels"] if kernel["problem"]]
    expect("problems in the run", summary["warnings"] + problems, [])


def call(command: Command, folder: Path, variables: Variables | None = None) -> Path:
    """Returns the file that holds its output, until the next call in this folder."""
    words, output = [str(word) for word in command], folder / "output"
    with output.open("wb") as file:
        environment = {**os.environ, **(variables or {})}
        process = subprocess.run(words, cwd=folder, env=environment, stdout=file, stderr=subprocess.PIPE, text=True)
    if process.returncode:
        raise Failed(f"{' '.join(words)} ended with status {process.returncode}\n{process.stderr}")
    return output


def timed(command: Command, folder: Path, variables: Variables | None = None, runs: int = 1) -> tuple[Cost, Path]:
    """The median cost of a whole process, and its output."""
    stopwatch, start = build("stopwatch"), time.monotonic()
    output = call([stopwatch, "costs", runs, *command], folder, variables)
    elapsed = time.monotonic() - start
    lines = map(str.split, (folder / "costs").read_text().splitlines())
    costs = [(parse_seconds(nanoseconds, at_most=elapsed), int(peak)) for nanoseconds, peak in lines]
    return Cost(*map(statistics.median, zip(*costs, strict=True))), output


def count_lines(file: Path, text: bytes = b"") -> int:
    with file.open("rb") as lines:
        return sum(text in line for line in lines)
