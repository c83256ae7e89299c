"""Reading a long run back."""

import json
import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, Target
from benchmarks.running import INTERPOSE, Bench, Cost, count_lines, expect, timed, tool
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


def trace_text(bench: Bench) -> Iterator[Figure]:
    """One argument counts the launches, so no two lines have the same values."""
    loop = Loop(batches=1, batch_size=bench.scaled(300_000))
    peer, text, diff = bench.race(
        *(partial(each, loop) for each in (_uftrace_replay, _print_all, _diff)), most_rounds=2
    )
    yield Figure(f"`uftrace replay` on {loop.launches:,} launches", peer.seconds, "s")
    yield Figure("`trace`", text.seconds, "s", (Target(3 * peer.seconds, "3 times that"),))
    yield Figure("`diff` of two such runs", diff.seconds, "s", (Target(6 * peer.seconds, "3 times for each"),))


def ranks(bench: Bench) -> Iterator[Figure]:
    loop = Loop(batches=1, batch_size=200, busy_kernels=100, registered_kernels=100, allocations=100)
    shown, traced = bench.scaled(1000), bench.scaled(4096)

    def show_job(folder: Path) -> Cost:
        _job(loop, shown, folder)
        cost, output = timed([*INTERPOSE, "show", "run", "--json"], folder)
        expect("launches in the summary", json.loads(output.read_text())["launches"], shown * loop.launches)
        return cost

    def trace_job(folder: Path) -> Cost:
        _job(loop, traced, folder)
        cost, output = timed([tool("prlimit"), "--nofile=1024", *INTERPOSE, "trace", "run"], folder)
        expect("lines of the trace", count_lines(output), traced * loop.launches)
        return cost

    show_cost, trace_cost = bench.race(show_job, trace_job, most_rounds=1)
    yield Figure(f"`show` on {shown:,} ranks with 100 kernels each", show_cost.seconds, "s", (Target(2),))
    yield Figure(f"Memory of `trace` on {traced:,} ranks", trace_cost.peak_bytes, "MB", (Target(300e6),))


def _job(loop: Loop, size: int, folder: Path) -> None:
    """One real process stands for every rank, so all their launches come at the same times."""
    loop.recorded(folder)
    (first,) = (folder / "run").iterdir()
    description = json.loads((first / "process.json").read_text())
    for rank in range(1, size):
        copy = first.with_name(f"rank-{rank}")
        shutil.copytree(first, copy, copy_function=os.link, ignore=shutil.ignore_patterns("process.json"))
        (copy / "process.json").write_text(json.dumps({**description, "rank": rank}))


def _uftrace_replay(loop: Loop, folder: Path) -> Cost:
    loop.uftrace(folder)
    cost, output = timed([tool("uftrace"), "replay", "--no-pager"], folder)
    expect("launches that uftrace printed", count_lines(output, b"hipLaunchKernel("), loop.launches)
    return cost


def _diff(loop: Loop, folder: Path) -> Cost:
    for side in "ab":
        (folder / side).mkdir()
        loop.traced(folder / side)
    cost, output = timed([*INTERPOSE, "diff", "a/run", "b/run", "--json"], folder)
    expect("launches that diff compared", json.loads(output.read_text())["compared"], loop.launches)
    return cost
