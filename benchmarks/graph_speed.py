"""What recording adds to a program that captures and updates its graph at every step."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import running
from benchmarks.figures import Figure, Target
from benchmarks.running import Bench, Cost

_BATCHES = 200
_MANY_NODES = 100


def graph_step(bench: Bench) -> Iterator[Figure]:
    bare, recorded = _race(bench, nodes=1)
    yield Figure("A step that captures, updates and launches a graph of one kernel", bare, "µs")
    yield Figure("Recording that step", recorded - bare, "µs", (Target(5e-6),))


def graph_node(bench: Bench) -> Iterator[Figure]:
    bare, recorded = (seconds / _MANY_NODES for seconds in _race(bench, _MANY_NODES))
    yield Figure(f"A node in such a step with {_MANY_NODES} kernels", bare, "ns")
    yield Figure("Recording that node", recorded - bare, "ns", (Target(0.5e-6),))


def _race(bench: Bench, nodes: int) -> list[float]:
    """The batches together fill the graph log more than once."""
    run = partial(_run, steps=bench.scaled(1000 // nodes), nodes=nodes)
    return [cost.seconds for cost in bench.race(partial(run, recorded=False), partial(run, recorded=True))]


def _run(folder: Path, *, steps: int, nodes: int, recorded: bool) -> Cost:
    variables = running.real_runtime("5.2.3")
    command = [running.build("graph_steps", "-lamdhip64"), running.kernels(), _BATCHES, steps, nodes]
    start = time.monotonic()
    output = running.call(command, folder, running.preloaded(folder, variables) if recorded else variables)
    seconds = running.parse_seconds(output.read_text(), at_most=time.monotonic() - start)
    if recorded:
        running.check_run(folder, _BATCHES * steps * nodes)
    return Cost(seconds / steps, 0)
