"""`--digest` and `--check nan`, beside a C program that waits and copies the same bytes."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.figures import Figure, Target
from benchmarks.running import (
    INTERPOSE,
    PROGRAMS,
    Bench,
    Cost,
    build,
    call,
    check_run,
    expect,
    parse_seconds,
    preloaded,
    real_runtime,
    timed,
)
from tests.bed import hip, hip_clients

# How many of the three tensors each hook copies, before and after the kernel. The other two are `const`.
_COPIED = {"digest": 3, "nan": 1}
_CONFIG = """
[[kernel]]
match = "combine"
args.0 = {{ dtype = "bfloat16", size = "{size}" }}
args.1.dtype = "bfloat16"
args.2.dtype = "bfloat16"

[[hook]]
use = "{hook}"
"""


class _Loop(NamedTuple):
    output_bytes: int
    batches: int
    batch_size: int

    def race(self, bench: Bench, hook: str) -> tuple[float, float]:
        """The seconds for one launch: of the program that copies for itself, and with the hook."""
        peer, ours = bench.race(partial(self._run, _COPIED[hook], None), partial(self._run, 0, hook), most_rounds=3)
        return peer.seconds, ours.seconds

    def _run(self, copied: int, hook: str | None, folder: Path) -> Cost:
        variables = real_runtime(hip.VERSIONS[-1])
        if hook:
            variables = preloaded(folder, variables, _CONFIG.format(size=self.output_bytes, hook=hook))
        command = [build("copying_loop", "-lamdhip64"), hip.code_object(PROGRAMS / "tensors.hip"), *self, copied]
        cost, output = timed(command, folder, variables)
        seconds = parse_seconds(output.read_text(), at_most=cost.seconds)
        if hook:
            check_run(folder, self.batches * self.batch_size)
            summary = json.loads(call([*INTERPOSE, "show", "run", "--json"], folder).read_text())
            expect("what the hook left out", summary["counts"], {})
        return cost._replace(seconds=seconds)


def small_tensors(bench: Bench) -> Iterator[Figure]:
    for hook in _COPIED:
        peer, ours = _Loop(4096, 10, bench.scaled(300)).race(bench, hook)
        yield Figure(f"C that waits and copies as {hook} does, for three tensors of 4 KiB", peer, "µs")
        yield Figure(f"A launch with {hook}", ours, "µs", (Target(max(3 * peer, 100e-6), "3 times, or 100 µs"),))


def large_tensor(bench: Bench) -> Iterator[Figure]:
    size = bench.scaled(1024) << 20
    for hook in _COPIED:
        peer, ours = (2 * size / seconds for seconds in _Loop(size, 2, 1).race(bench, hook))
        yield Figure(f"C that copies {size >> 20:,} MiB before and after a launch", peer, "GB/s")
        yield Figure(f"{hook} on it, as bfloat16", ours, "GB/s", (Target(0.7 * peer, "0.7 of that", is_least=True),))


def nan_bytes(bench: Bench) -> Iterator[Figure]:
    counts: dict[str, int] = {}

    def run(folder: Path) -> Cost:
        flags = ["--quiet", "--check", "nan", "--hook", PROGRAMS / "copied_bytes.py"]
        command = [*INTERPOSE, "run", "-o", "run", *flags, "--", "python", hip_clients.PROGRAMS / "torch_training.py"]
        call(command, folder, hip_clients.environment())
        summary = json.loads(call([*INTERPOSE, "show", "run", "--json"], folder).read_text())
        expect("what the check left out", (summary["counts"], summary["warnings"]), ({}, []))
        counts.update(json.loads((folder / "bytes.json").read_text()))
        return Cost(0, 0)

    bench.race(run, most_rounds=1)
    needed = Target(counts["written"] + counts["overwritten"], "outputs, and inputs that are overwritten")
    yield Figure("Every tensor before its launch, and the outputs after it", counts["all"] + counts["written"], "kB")
    yield Figure("Copied by nan in two training steps of a small model", counts["copied"], "kB", (needed,))
