"""What the shim adds to the start of a process."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, Target
from benchmarks.running import Bench, Cost, build, check_run, preloaded, real_runtime, rocsparse, timed, tool
from tests.bed import hip


def start_up(bench: Bench) -> Iterator[Figure]:
    for version in hip.VERSIONS:
        alone, recorded = bench.race(*(partial(_one_launch, version, shim) for shim in (False, True)))
        yield Figure(f"rocSPARSE to its first kernel and exit, on HIP {version}", alone.seconds, "ms")
        yield Figure(
            "Added by preloading", recorded.seconds - alone.seconds, "ms", (Target(alone.seconds / 2, "half"),)
        )


def child(bench: Bench) -> Iterator[Figure]:
    def run_true(shim: bool, folder: Path) -> Cost:
        return timed([tool("true")], folder, preloaded(folder, {}) if shim else {}, runs=bench.scaled(50))[0]

    # Many short turns, since the cost of starting a process drifts by more than the shim adds.
    turns = bench.race(*[partial(run_true, False), partial(run_true, True)] * 10)
    alone, with_shim = min(turns[::2]), min(turns[1::2])
    yield Figure("Running `true`", alone.seconds, "µs")
    yield Figure("Added by preloading", with_shim.seconds - alone.seconds, "µs", (Target(alone.seconds / 4, "1/4"),))


def _one_launch(version: str, shim: bool, folder: Path) -> Cost:
    program, variables = build("sparse", str(rocsparse()), "-lamdhip64"), real_runtime(version)
    cost, _ = timed([program], folder, preloaded(folder, variables) if shim else variables)
    if shim:
        check_run(folder, 1)
    return cost
