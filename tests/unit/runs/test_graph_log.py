"""The reader of the graph log, on logs that are written here as native/record/log_format.h describes them."""

import random
import struct

import pytest

from interpose.model import record
from interpose.runs.graph_log import GraphLog, Reference

RING = 4096


def entry(graph, position, index):
    launch = record.LAUNCH.pack(11, record.LAUNCHED, 0, 0, 0, 0, 0, 0, 0, index, 1, 0, *[1] * 6, 8, 0, 0)
    return struct.pack("<II", graph, position) + launch + bytes(8)


def write(folder, log, *, trace):
    ring = bytearray(RING)
    for offset in range(max(len(log) - RING, 0), len(log)):
        ring[offset % RING] = log[offset]
    (folder / "graphs.ring").write_bytes(struct.pack("<8sIIQ", b"IPOSGRPH", 1, RING, len(log)).ljust(4096) + ring)
    if trace:
        (folder / "graphs.older").write_bytes(log[: max(len(log) - RING // 2, 0)])


def history(rng):
    """A log of three graphs that change in turn, and what each launch held."""
    log, graphs, starts, launches = b"", {graph: [0] * (graph + 1) for graph in (1, 2, 3)}, {}, []
    for index in range(1, 200):
        graph = rng.choice(list(graphs))
        kernels = graphs[graph]
        changed = [rng.randrange(len(kernels))]
        kernels[changed[0]] = index
        if graph not in starts or rng.random() < 0.2:
            starts[graph], changed = len(log), range(len(kernels))
        log += b"".join(entry(graph, position, kernels[position]) for position in changed)
        launches.append((Reference(starts[graph], len(log), graph, len(kernels), 0), list(kernels)))
    return log, launches


@pytest.mark.parametrize("trace", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_each_launch_has_its_own_kernels_or_none(tmp_path, seed, trace):
    rng = random.Random(seed)
    log, launches = history(rng)
    write(tmp_path, log, trace=trace)
    reader = GraphLog(tmp_path)
    for reference, indexes in [*launches, *rng.sample(launches, 50)]:
        is_kept = trace or reference.start >= len(log) - RING
        assert [kernel.launch_index for kernel in reader.kernels(reference)] == indexes * is_kept


def test_damage_gives_no_kernels_and_no_error(tmp_path):
    rng = random.Random(0)
    log, launches = history(rng)
    assert GraphLog(tmp_path).kernels(launches[-1][0]) == []
    for _ in range(20):
        write(tmp_path, bytes(rng.randrange(256) if rng.random() < 0.05 else byte for byte in log[:3000]), trace=False)
        for reference, indexes in launches[:10]:
            assert len(GraphLog(tmp_path).kernels(reference)) in (0, len(indexes))
    for start, end in (0, 1 << 63), (5, 1), ((1 << 64) - 2, (1 << 64) - 1):
        assert GraphLog(tmp_path).kernels(Reference(start, end, 1, 2, 0)) == []
