"""A graph that changes at every step costs no more memory or disk as the steps go on."""

import json
import struct
from itertools import islice

import pytest

from interpose.runs.process import read_processes
from tests.bed import hip


@pytest.fixture
def quick(old_hip):
    old_hip.env = hip.environment(hip.EVERY_VERSION[0], inline=True) | {"HSA_STANDIN_TWINS": ""}
    return old_hip


def amounts(folder, step=1):
    """Of each graph launch's first kernel."""
    (process,) = read_processes(folder)
    graphs = islice((launch for launch in process.launches() if launch.is_graph), 0, None, step)
    return [struct.unpack_from("<f", graph.members[0].record.arguments.data, 8)[0] for graph in graphs]


def test_counts_are_exact_and_memory_and_disk_stay_flat(quick):
    sizes = []
    for steps in (100_000, 200_000):
        result = quick.run(f"updates 1 {steps}")
        kernels = json.loads(quick.command("show", result.folder, "--json").stdout)["kernels"]
        assert [(kernel["name"], kernel["launches"]) for kernel in kernels] == [("add", steps), ("mend", 5)]
        latest = amounts(result.folder)
        assert latest == list(range(steps - len(latest), steps)) and len(latest) > 1000
        sizes.append((int(result.stdout) << 10, sum(path.stat().st_size for path in result.folder.rglob("*"))))
    (memory, disk), (later_memory, later_disk) = sizes
    assert later_memory - memory < 2 << 20
    assert later_disk - disk < 1000


def test_a_trace_keeps_every_version(quick):
    result = quick.run("updates 2 85000", "--trace")
    assert list(result.folder.glob("*/graphs.older"))
    assert amounts(result.folder, 97) == list(range(0, 85_000, 97))


def test_a_crash_report_has_the_latest_graph(quick):
    result = quick.run("updates_and_abort 500 800", "--trace")
    assert "graph of 500 kernels" in result.stderr
    (crash,) = json.loads(quick.command("show", result.folder, "--json").stdout)["crashes"]
    kernels = crash["unfinished"][0]["launches"]
    assert [kernel["args"][1]["hex"] for kernel in kernels] == [struct.pack("<f", 799).hex()] + ["00000000"] * 499
    # One changed node is written alone.
    (ring,) = result.folder.glob("*/graphs.ring")
    assert struct.unpack_from("<Q", ring.read_bytes(), 16)[0] < 2 * (500 + 800) * 104
