"""Real clients under plain `run`, after their start-up. The device takes almost no time, which is the worst case."""

import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, Target
from benchmarks.running import INTERPOSE, PROGRAMS, Bench, Command, Cost, Variables, call, expect, parse_seconds
from tests.bed import npu_clients, rocm_clients


def llama(bench: Bench) -> Iterator[Figure]:
    client, tokens = rocm_clients.llama(), bench.scaled(64)
    command = [*client.command[:3], "-p", 0, "-n", tokens, "-r", 20, "-t", 1, "-o", "json"]

    def quickest(output: str) -> str:
        return str(min(json.loads(output)[0]["samples_ns"]))

    yield from _compare(bench, "A token of llama-bench", command, client.environment(inline=True), quickest, tokens)


def torch_npu(bench: Bench) -> Iterator[Figure]:
    steps, variables = bench.scaled(100), npu_clients.environment() | {"NPU_DELAY_MS": "0"}
    command = ["python", PROGRAMS / "npu_steps.py", steps]
    yield from _compare(bench, "Four operators of torch_npu", command, variables, str, steps)


def _compare(
    bench: Bench, what: str, command: Command, variables: Variables, nanoseconds: Callable[[str], str], count: int
) -> Iterator[Figure]:
    def run(prefix: Command, folder: Path) -> Cost:
        start = time.monotonic()
        output = call([*prefix, *command], folder, variables).read_text()
        seconds = parse_seconds(nanoseconds(output), at_most=time.monotonic() - start)
        if prefix:
            summary = json.loads(call([*INTERPOSE, "show", "run", "--json"], folder).read_text())
            expect("that interpose recorded the launches", summary["launches"] >= count, True)
        return Cost(seconds / count, 0)

    recorded = [*INTERPOSE, "run", "--quiet", "-o", "run", "--"]
    alone, ours = bench.race(partial(run, []), partial(run, recorded))
    yield Figure(what, alone.seconds, "µs")
    yield Figure("The same under `run`", ours.seconds, "µs", (Target(1.05 * alone.seconds, "1.05 times"),))
