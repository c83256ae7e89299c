"""What `--check races` adds to each operation, and whether its memory grows with their number."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, Target
from benchmarks.running import (
    PROGRAMS,
    Bench,
    Cost,
    build,
    check_run,
    count_lines,
    expect,
    kernels,
    parse_seconds,
    preloaded,
    timed,
)

_BATCHES, _OPERATIONS_IN_A_ROUND = 50, 4
_CHECK = """
[[hook]]
use = "races"
[[kernel]]
match = "kernel_00"
signature = "void (unsigned *out, const unsigned *in, float scale, int count)"
"""


def races(bench: Bench) -> Iterator[Figure]:
    rounds = bench.scaled(5000)
    few = max(rounds // 10, 1)
    settings = [(None, rounds, 102), ("", rounds, 102), (_CHECK, rounds, 102), ("", few, 102), (_CHECK, few, 102)]
    settings.append((_CHECK, few, _BATCHES * few))
    costs = bench.race(*(partial(_run, *each) for each in settings), most_rounds=2)
    alone, recorded, checked, recorded_few, checked_few, ever_new = costs
    operations = rounds * _BATCHES * _OPERATIONS_IN_A_ROUND
    yield Figure(
        "`--check races`, for each fill, launch, record or wait",
        checked.seconds - alone.seconds,
        "µs",
        (Target(20e-6),),
    )
    yield Figure("The same if no address ever comes again", ever_new.seconds - alone.seconds, "µs")
    early = checked_few.peak_bytes - recorded_few.peak_bytes
    flat = Target(max(early, 0) + 2e6, f"2 MB more than for {few * _BATCHES * _OPERATIONS_IN_A_ROUND:,}")
    yield Figure(f"Its memory, for {operations:,} operations", checked.peak_bytes - recorded.peak_bytes, "MB", (flat,))


def _run(config: str | None, rounds: int, buffers: int, folder: Path) -> Cost:
    name = "libamdhip64.so.5"
    runtime = build("idle_streams", PROGRAMS / "idle_runtime.c", "-shared", "-fPIC", f"-Wl,-soname,{name}", output=name)
    variables = {"LD_LIBRARY_PATH": str(runtime.parent)}
    command = [build("streams", runtime), kernels(), _BATCHES, rounds, buffers]
    cost, output = timed(command, folder, variables if config is None else preloaded(folder, variables, config))
    quickest = parse_seconds(output.read_text(), at_most=cost.seconds / _BATCHES)
    if config is not None:
        check_run(folder, rounds * _BATCHES)
        expect("findings", sum(count_lines(file, b'"finding"') for file in folder.glob("run/*/events.jsonl")), 0)
    return Cost(quickest / rounds / _OPERATIONS_IN_A_ROUND, cost.peak_bytes)
