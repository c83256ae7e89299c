"""Dumping one large buffer, beside `dd` on the same disk."""

import json
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, Target
from benchmarks.running import (
    Bench,
    Cost,
    build,
    check_run,
    expect,
    kernels,
    parse_seconds,
    preloaded,
    real_runtime,
    timed,
    tool,
)
from tests.bed import hip

_SNAPSHOTS = ("before", "after")
# A virtual machine fills just-freed memory several times as fast, which would favour whoever runs second.
_SETTLING_SECONDS = 6
_CONFIG = 'max_buffer = "4 GiB"\n[[hook]]\nuse = "dump"'


def dump(bench: Bench) -> Iterator[Figure]:
    mebibytes = bench.scaled(4096)
    (alone,) = bench.race(partial(_launch, mebibytes, False), most_rounds=1)
    dumped, dd = bench.race(partial(_launch, mebibytes, True), partial(_dd, mebibytes), most_rounds=2)
    written = len(_SNAPSHOTS) * mebibytes << 20
    yield Figure("`dd`", written / dd.seconds, "GB/s")
    target = Target(0.6 * written / dd.seconds, "0.6 of `dd`", is_least=True)
    yield Figure(f"Dumping {mebibytes:,} MiB, per snapshot", written / dumped.seconds, "GB/s", (target,))
    yield Figure("Extra memory", dumped.peak_bytes - alone.peak_bytes, "MB", (Target(200e6),))


def _launch(mebibytes: int, dumped: bool, folder: Path) -> Cost:
    time.sleep(_SETTLING_SECONDS)
    variables = real_runtime(hip.VERSIONS[-1], runs_kernels=True)
    command = [build("large_buffer", "-lamdhip64"), kernels(), mebibytes]
    cost, output = timed(command, folder, preloaded(folder, variables, _CONFIG) if dumped else variables)
    seconds = parse_seconds(output.read_text(), at_most=cost.seconds)
    if dumped:
        check_run(folder, 1)
        (manifest,) = folder.glob("run/*/dumps/*/manifest.json")
        files = {buffer[moment] for buffer in json.loads(manifest.read_text())["buffers"] for moment in _SNAPSHOTS}
        sizes = [(manifest.parent / file).stat().st_size for file in files if file]
        expect("sizes of the snapshots", sizes, [mebibytes << 20] * len(_SNAPSHOTS))
    return cost._replace(seconds=seconds)


def _dd(mebibytes: int, folder: Path) -> Cost:
    time.sleep(_SETTLING_SECONDS)
    return timed([tool("dd"), "if=/dev/zero", "of=zeros", "bs=1M", f"count={len(_SNAPSHOTS) * mebibytes}"], folder)[0]
