"""What the shim adds to the start of a process."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, Target
from benchmarks.running import Bench, Cost, build, check_run, preloaded, real_runtime, rocsparse, timed, tool
from tests.bed import hip, product


def start_up(bench: Bench) -> Iterator[Figure]:
    for version in hip.VERSIONS:
        alone, recorded = bench.race(*(partial(_one_launch, version, shim) for shim in (False, True)))
        yield Figure(f"rocSPARSE to its first kernel and exit, on HIP {version}", alone.seconds, "ms")
        yield Figure("Added by preloading", recorded.seconds - alone.seconds, "ms", (Target(0.060),))


def child(bench: Bench) -> Iterator[Figure]:
    def run_true(preload: str, folder: Path) -> Cost:
        return timed([tool("true")], folder, {"LD_PRELOAD": preload}, runs=bench.scaled(50))[0]

    # Many short turns, since the cost of starting a process drifts by more than the shim adds.
    preloads = ["", "libdl.so.2 libpthread.so.0", product.shim()]
    turns = bench.race(*(partial(run_true, preload) for preload in preloads * 10))
    alone, needed, shim = (min(turns[first :: len(preloads)]).seconds for first in range(len(preloads)))
    yield Figure("Running `true`", alone, "µs")
    yield Figure("Added by preloading", shim - alone, "µs", (Target(alone / 4, "1/4"),))
    yield Figure("Of which libdl and libpthread", needed - alone, "µs")


def _one_launch(version: str, shim: bool, folder: Path) -> Cost:
    program, variables = build("sparse", str(rocsparse()), "-lamdhip64"), real_runtime(version)
    cost, _ = timed([program], folder, preloaded(folder, variables) if shim else variables)
    if shim:
        check_run(folder, 1)
    return cost
