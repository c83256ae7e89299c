"""Finding the memory behind a pointer, in a short and in a long row of mappings."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, Target
from benchmarks.running import Bench, Cost, build, check_run, kernels, parse_seconds, preloaded, real_runtime, timed
from tests.bed import hip

_FEW = 4
_BATCHES = 20
# A wrong size raises, and check_run finds the warning.
_HOOK = """import interpose
@interpose.on_launch
def look_up(launch):
    assert launch.args[0].buffers[0].allocation.size == {pieces} << 21
"""


def mappings(bench: Bench) -> Iterator[Figure]:
    many, batch_size = max(bench.scaled(3000), _FEW), bench.scaled(200)
    short, long = bench.race(partial(_launch, _FEW, batch_size), partial(_launch, many, batch_size))
    yield Figure(f"A launch whose hook looks up a buffer, with {_FEW} mappings", short.seconds, "µs")
    target = Target(1.5 * short.seconds, f"1.5 times {_FEW} mappings")
    yield Figure(f"The same with {many:,} mappings", long.seconds, "µs", (target,))


def _launch(pieces: int, batch_size: int, folder: Path) -> Cost:
    (folder / "hook.py").write_text(_HOOK.format(pieces=pieces))
    variables = preloaded(folder, real_runtime(hip.VERSIONS[-1]), '[[hook]]\nuse = "hook.py"')
    cost, output = timed([build("mappings", "-lamdhip64"), kernels(), pieces, _BATCHES, batch_size], folder, variables)
    seconds = parse_seconds(output.read_text(), at_most=cost.seconds)
    check_run(folder, _BATCHES * batch_size)
    return cost._replace(seconds=seconds / batch_size)
