"""The benchmarks check their own hit counts, and fail where one is wrong. No time is asserted here."""

import shutil
import sys

import pytest

from benchmarks import figures, running, tracers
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
    with pytest.raises(figures.Failed, match="calls of our hook: 7, where there should be 10"):
        tracers.Loop(batches=2, batch_size=5).hooked(tmp_path, selectors="skip=3")


def test_a_tracer_that_damages_floating_point_calls_does_not_change_the_time(tmp_path):
    """uftrace does this to every library call when it runs a Python script. The loop once called fmin."""
    (tmp_path / "damage.c").write_text("double fmin(double one, double other) { return 9e170; }")
    running.call([running.tool("gcc"), "-shared", "-fPIC", "damage.c", "-o", "damage.so"], tmp_path)
    loop = tracers.Loop(batches=2, batch_size=5)
    assert 0 < loop._run(["env", f"LD_PRELOAD={tmp_path}/damage.so"], tmp_path).seconds < 1
    with pytest.raises(figures.Failed, match="printed the time '9000000000000'"):
        loop._run(["sh", "-c", "echo 9000000000000"], tmp_path)
