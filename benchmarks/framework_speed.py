"""What knowing its tensors, module and line adds to one of PyTorch's operators."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, Target
from benchmarks.running import INTERPOSE, PROGRAMS, Bench, Cost, call, check_run, parse_seconds
from tests.bed import hip_clients

# The additions run on the CPU, since a launch would hide the difference.
_CALLS = ("`x + x`", "`x + x` with a gradient, four modules deep", "Allocating and freeing a block of the pool")


def pytorch(bench: Bench) -> Iterator[Figure]:
    count = bench.scaled(1000)
    rounds: dict[bool, list[list[float]]] = {False: [], True: []}

    def run(asks: bool, folder: Path) -> Cost:
        flags = ["--quiet", "--print", "no such kernel", *["--no-frameworks"] * (not asks)]
        command = [*INTERPOSE, "run", "-o", "run", *flags, "--", "python", PROGRAMS / "operators.py", count]
        start = time.monotonic()
        lines = call(command, folder, hip_clients.environment()).read_text().splitlines()
        elapsed = time.monotonic() - start
        check_run(folder, 1)
        rounds[asks].append([parse_seconds(line, at_most=elapsed) / count for line in lines])
        return Cost(elapsed, 0)

    bench.race(partial(run, False), partial(run, True))
    without, with_them = ([min(times) for times in zip(*rounds[asks], strict=True)] for asks in (False, True))
    for what, alone, watched in zip(_CALLS, without, with_them, strict=True):
        yield Figure(f"{what}, with `--no-frameworks`", alone, "ns")
        yield Figure("Added by watching PyTorch", watched - alone, "ns", (Target(1e-6),))
