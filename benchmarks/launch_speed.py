"""What a launch costs when it is recorded, passed over or hooked."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, Target
from benchmarks.running import Bench, Cost
from benchmarks.tracers import Loop
from tests.bed import hip

_SAME = 1.1  # two runs of one loop differ by up to this


def record(bench: Bench) -> Iterator[Figure]:
    loop = _loop(bench)
    slow = loop._replace(batches=5, batch_size=bench.scaled(1000))
    contenders = loop.recorded, loop.traced, loop.least_recorder, loop.uftrace, slow.ltrace
    recorded, traced, least, uftrace, ltrace = _added(bench, *contenders)
    real = bench.race(*(loop._replace(batch_size=bench.scaled(2000), hip_version=each).alone for each in hip.VERSIONS))
    yield Figure("ltrace", ltrace, "ns")
    yield Figure("uftrace, with four arguments", uftrace, "ns")
    yield Figure("The least that a recorder can do", least, "ns")
    for version, cost in zip(hip.VERSIONS, real, strict=True):
        yield Figure(f"A whole launch on HIP {version}", cost.seconds, "ns")
    launch = min(cost.seconds for cost in real)
    for what, added, times in ("Recording", recorded, 1), ("Recording with `--trace`", traced, 2):
        of_uftrace = Target(uftrace * times / 5, f"{times}/5 of uftrace")
        yield Figure(what, added, "ns", (of_uftrace, Target(launch * times / 20, f"{5 * times}% of a launch")))


def scale(bench: Bench) -> Iterator[Figure]:
    loop, many = _loop(bench), max(bench.scaled(100_000), 100)
    crowded = loop._replace(busy_kernels=100, registered_kernels=many, allocations=many)
    one, threads, kernels = _added(bench, loop.recorded, loop._replace(threads=2).recorded, crowded.recorded)
    targets = (Target(1.5 * one, "1.5 times one thread and kernel"),)
    yield Figure("Recording on two threads", threads, "ns", targets)
    yield Figure(f"Recording 100 kernels of {many:,}, with {many:,} allocations", kernels, "ns", targets)


def unselected(bench: Bench) -> Iterator[Figure]:
    loop = _loop(bench)
    cases = {
        "A hook for another kernel": partial(loop.hooked, selectors="'other'", hits=0),
        "Excluded by `skip`": partial(loop.hooked, selectors=f"skip={loop.launches - 1}", hits=1),
        "Excluded by `count`": partial(loop.hooked, selectors="count=1", hits=1),
    }
    recorded, *costs = _added(bench, loop.recorded, *cases.values())
    for what, added in zip(cases, costs, strict=True):
        yield Figure(what, added, "ns", (Target(_SAME * recorded, "recording, within 10%"),))


def empty_hook(bench: Bench) -> Iterator[Figure]:
    loop = _loop(bench, 2000)
    ours, frida = _added(bench, loop.hooked, loop.frida)
    yield Figure("Frida, an empty JavaScript hook", frida, "ns")
    yield Figure("An empty Python hook", ours, "ns", (Target(frida, "Frida"),))


def reading_hook(bench: Bench) -> Iterator[Figure]:
    loop = _loop(bench, 2000)
    hooked = partial(loop.hooked, body="launch.kernel.name, launch.grid, launch.args[3].value")
    ours, uftrace = _added(bench, hooked, loop.uftrace_script)
    yield Figure("uftrace, a Python script that reads the name and two arguments", uftrace, "ns")
    yield Figure("A hook that reads the name, the grid and an argument", ours, "ns", (Target(uftrace, "uftrace"),))


def _loop(bench: Bench, batch_size: int = 20_000) -> Loop:
    """A batch of the default size fills the log's ring several times."""
    return Loop(batches=50, batch_size=bench.scaled(batch_size))


def _added(bench: Bench, *contenders: Callable[[Path], Cost]) -> list[float]:
    alone, *costs = bench.race(_loop(bench).alone, *contenders)
    return [cost.seconds - alone.seconds for cost in costs]
