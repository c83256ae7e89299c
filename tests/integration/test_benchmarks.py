"""The benchmarks check their own hit counts, and fail where one is wrong. No time is asserted here."""

import shutil
import sys

import pytest

from benchmarks import figures, running, tracers
from benchmarks.figures import UNMEASURED, Figure, Target
from tests.bed import cache, product


def test_rows_run_at_a_tiny_size_and_a_missing_peer_is_named(tmp_path):
    running.kernels()
    for name in ("gcc", "as", "ld"):
        (tmp_path / name).symlink_to(shutil.which(name))
    words = ("scale", "reading-hook", "--rounds=1", "--scale=0.001")
    result = product.call(sys.executable, "-m", "benchmarks", *words, env={"PATH": str(tmp_path)}, cwd=cache.REPOSITORY)

    assert (result.returncode, result.stderr) == (1, "not measured: this machine lacks uftrace\n")
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in result.stdout.splitlines()[2:]]
    assert [(row, figure != "?", verdict != "not measured") for row, _, figure, _, verdict in rows] == [
        ("scale", True, True),
        ("scale", True, True),
        ("reading-hook", False, False),
        ("reading-hook", True, False),
    ]


def test_a_wrong_hit_count_gives_no_figure(tmp_path):
    with pytest.raises(running.Failed, match="calls of our hook: 7, where there should be 10"):
        tracers.Loop(batches=2, batch_size=5).hooked(tmp_path, selectors="skip=3")


def test_each_target_gets_its_verdict():
    targets = (Target(3e-8, "a peer"), Target(1e-8), Target(1e-8, is_least=True))
    assert list(figures.lines("row", [Figure("Ours", 2e-8, "ns", targets)])) == [
        "| row | Ours | 20.0 ns | ≤ 30.0 ns (a peer); ≤ 10.0 ns; ≥ 10.0 ns | met, **missed**, met |"
    ]
    assert Figure("Ours", 2e-8, "ns", (Target(UNMEASURED),)).result == "not measured"
