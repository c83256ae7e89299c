"""Dumping one large buffer, beside `dd` on the same disk, and making many dumps."""

import json
import shlex
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, Target
from benchmarks.running import (
    Bench,
    Cost,
    Variables,
    build,
    check_run,
    expect,
    kernels,
    parse_seconds,
    preloaded,
    timed,
    tool,
)
from benchmarks.tracers import Loop
from tests.bed import hip

_SNAPSHOTS = ("before", "after")
# A virtual machine fills just-freed memory several times as fast, which would favour whoever runs second.
_SETTLING_SECONDS = 6
_CONFIG = 'max_buffer = "4 GiB"\n[[hook]]\nuse = "dump"'


def dump(bench: Bench) -> Iterator[Figure]:
    mebibytes = bench.scaled(4096)
    dumped, dd = bench.race(partial(_dumped, mebibytes), partial(_dd, mebibytes), most_rounds=2)
    written = len(_SNAPSHOTS) * mebibytes << 20
    yield Figure("`dd`", written / dd.seconds, "GB/s")
    target = Target(0.7 * written / dd.seconds, "0.7 of `dd`", is_least=True)
    yield Figure(f"Dumping {mebibytes:,} MiB, per snapshot", written / dumped.seconds, "GB/s", (target,))
    yield Figure("Extra memory", dumped.peak_bytes - dd.peak_bytes, "MB", (Target(200e6),))


def many_dumps(bench: Bench) -> Iterator[Figure]:
    """They all share the same files, as dumps share code and weights."""
    counts = 100, max(bench.scaled(10_000), 100)
    # Of the two short batches the quicker counts, so start-up does not loosen the target.
    few, many = bench.race(partial(_dump_all, 2, counts[0]), partial(_dump_all, 1, counts[1]), most_rounds=2)
    yield Figure(f"Each of {counts[0]:,} dumps", few.seconds, "ms")
    yield Figure(f"Each of {counts[1]:,}", many.seconds, "ms", (Target(1.5 * few.seconds, "1.5 times that"),))


def _dumped(mebibytes: int, folder: Path) -> Cost:
    cost = _with_buffer(mebibytes, folder, preloaded(folder, _runtime(), _CONFIG))
    check_run(folder, 1)
    (manifest,) = folder.glob("run/*/dumps/*/manifest.json")
    files = {buffer[moment] for buffer in json.loads(manifest.read_text())["buffers"] for moment in _SNAPSHOTS}
    sizes = [(manifest.parent / file).stat().st_size for file in files if file]
    expect("sizes of the snapshots", sizes, [mebibytes << 20] * len(_SNAPSHOTS))
    return cost


def _dd(mebibytes: int, folder: Path) -> Cost:
    """Beside the same buffer. Else only `dd` would get the memory that is quick to fill."""
    count = len(_SNAPSHOTS) * mebibytes
    command = shlex.join([tool("dd"), "if=/dev/zero", "of=zeros", "bs=1M", f"count={count}"])
    cost = _with_buffer(mebibytes, folder, _runtime(), command)
    expect("bytes that dd wrote", (folder / "zeros").stat().st_size, count << 20)
    return cost


def _with_buffer(mebibytes: int, folder: Path, variables: Variables, *command: str) -> Cost:
    time.sleep(_SETTLING_SECONDS)
    cost, output = timed([build("large_buffer", "-lamdhip64"), kernels(), mebibytes, *command], folder, variables)
    return cost._replace(seconds=parse_seconds(output.read_text(), at_most=cost.seconds))


def _runtime() -> Variables:
    """Not inline, since a real copy engine works beside the host."""
    variables: Variables = hip.environment(hip.VERSIONS[-1], latency=0)
    return variables


def _dump_all(batches: int, count: int, folder: Path) -> Cost:
    cost = Loop(batches, count, hip_version=hip.VERSIONS[-1]).recorded(folder, '[[hook]]\nuse = "dump"\ncount = "all"')
    expect("dumps", len(list(folder.glob("run/*/dumps/*/manifest.json"))), batches * count)
    return cost
