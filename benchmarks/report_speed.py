"""Reading a long run back."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, Target
from benchmarks.running import INTERPOSE, Bench, Cost, count_lines, expect, timed
from benchmarks.tracers import Loop


def show(bench: Bench) -> Iterator[Figure]:
    loop = Loop(batches=10, batch_size=bench.scaled(1_000_000))

    def run(folder: Path) -> Cost:
        loop.traced(folder)
        return timed([*INTERPOSE, "show", "run"], folder, runs=3)[0]

    (cost,) = bench.race(run, most_rounds=1)
    yield Figure(f"`show` on {loop.launches:,} traced launches", cost.seconds, "s", (Target(2),))


def trace(bench: Bench) -> Iterator[Figure]:
    loops = [Loop(batches, bench.scaled(10_000)) for batches in (1, 100)]
    short, long = bench.race(*(partial(_print_all, loop) for loop in loops), most_rounds=1)
    yield Figure(f"Memory of `trace` on {loops[0].launches:,} launches", short.peak_bytes, "MB")
    flat = Target(1.1 * short.peak_bytes, "the same, within 10%")
    yield Figure(f"On {loops[1].launches:,}", long.peak_bytes, "MB", (flat,))
    yield Figure("Time for each launch", long.seconds / loops[1].launches, "µs")


def _print_all(loop: Loop, folder: Path) -> Cost:
    loop.traced(folder)
    cost, output = timed([*INTERPOSE, "trace", "run"], folder)
    expect("lines of the trace", count_lines(output), loop.launches)
    return cost
