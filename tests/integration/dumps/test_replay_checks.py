"""replay --check and shrink, which replay one dump many times."""

import json
import shutil

import pytest

from tests.bed import cann, hip, pages, product
from tests.bed.cache import REPOSITORY
from tests.integration.dumps import tools
from tests.integration.dumps.tools import on_cann, on_hip, replays

BOTH = ("--check", "bounds,unwritten")


def on_hip_7():
    return hip.environment(hip.NEWEST, latency=0)


def flawed(*names):
    return [hip.program(tools.APPS / "flawed.hip"), *names]


@pytest.fixture(scope="module")
def on_gpu(tmp_path_factory):
    names = ["correct", "whole-tiles", "sums-too-far", "stops-early", "stale", "in-place"]
    return tools.dump_each(tmp_path_factory.mktemp("flawed"), flawed(*names), names, on_hip_7())


@pytest.fixture(scope="module")
def on_npu(tmp_path_factory):
    roles = ("input", "output", "workspace")
    kernels = [cann.Kernel(name, None, 48, roles=roles) for name in ("fetch", "accumulate")]
    program = [cann.program(tools.APPS / "flawed.c"), cann.kernel_file(tools.APPS / "flawed_kernels.c", *kernels)]
    names = ["padding", "past-the-end", "before-the-start", "few", "cleared", "uncleared"]
    return tools.dump_each(tmp_path_factory.mktemp("flawed"), program, names, on_cann())


def found(outcome):
    assert outcome.report["unchecked"] == {}
    assert outcome.status == (3 if outcome.report["fault"] else 1 if outcome.report["findings"] else 0)
    return [(finding["check"], finding["kind"], finding["buffer"]) for finding in outcome.report["findings"]]


def has_note(outcome, text):
    return any(text in note for note in outcome.report["notes"])


def shrink(dump, output, env, *flags):
    result = product.command("shrink", dump, "-o", output, "--json", *flags, env=env)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def test_an_access_outside_a_tensor_is_found_where_a_fault_ends_the_process_and_where_it_does_not(on_gpu):
    (late,) = replays(on_hip(), (on_gpu["whole-tiles"], "--check", "bounds"))
    correct, early = replays(
        on_hip_7(), (on_gpu["correct"], *BOTH), (on_gpu["correct"], "--check", "bounds", "--set", "3=-1")
    )
    assert (found(correct), found(late)) == ([], [("bounds", "end", "arg0")])
    assert late.report["findings"][0]["message"].endswith("past the end of the allocation of arg0 (400 bytes)")
    assert late.stderr == ""
    assert found(early) == [("bounds", "start", "arg0")]


def test_a_declared_size_sets_a_tensor_in_a_pool_apart(on_gpu, tmp_path):
    def sized(size):
        config = tools.write(tmp_path / f"{size}.toml", f'[[kernel]]\nmatch = "mix"\nargs.0.size = {size}')
        return on_gpu["in-place"], "--check", "bounds", "-c", config

    short, hidden = replays(on_hip_7(), sized(384), sized(388))
    assert (found(short), found(hidden)) == ([("bounds", "end", "arg0")], [])
    assert has_note(hidden, "alignment leaves unseen the 12 bytes after arg0")
    assert has_note(hidden, "the size of arg1 is unknown")


def test_results_that_depend_on_unwritten_memory_and_holes_in_an_output_are_found(on_gpu):
    names = ("stale", "in-place", "sums-too-far", "stops-early")
    stale, in_place, too_far, holes = replays(on_hip_7(), *((on_gpu[name], "--check", "unwritten") for name in names))
    assert (found(stale), found(in_place)) == ([("unwritten", "contents", "arg1")], [])
    assert has_note(in_place, "the results depend on what arg1 held before")
    assert found(too_far) == [("unwritten", "end", "arg0")]
    assert [finding["message"] for finding in holes.report["findings"]] == [
        "the kernel never writes 4 of 100 float32 elements of arg1, the first at [96]"
    ]


def test_the_checks_on_cann(on_npu):
    outcomes = dict(zip(on_npu, replays(on_cann(), *((dump, *BOTH) for dump in on_npu.values())), strict=True))
    assert {name: found(outcome) for name, outcome in outcomes.items()} == {
        "padding": [],
        "past-the-end": [("bounds", "end", "arg0")],
        "before-the-start": [("bounds", "start", "arg0")],
        "few": [("unwritten", "holes", "arg1")],
        "cleared": [],
        "uncleared": [("unwritten", "contents", "arg2")],
    }
    assert has_note(outcomes["padding"], "alignment leaves unseen the 32 bytes after arg0")


def test_correct_kernels_with_awkward_memory_give_no_finding(hip_dumps, cann_dumps):
    outcomes = replays(on_hip_7(), *((hip_dumps[name], *BOTH) for name in ("variables", "range")))
    outcomes += replays(on_cann(), *((cann_dumps[name], *BOTH) for name in ("in-place", "list", "sized-pool", "table")))
    assert list(map(found, outcomes)) == [[]] * 6


def test_what_cannot_be_checked_is_said(on_gpu):
    dump = on_gpu["correct"]
    wild, unknown = replays(on_hip_7(), (dump, *BOTH, "--set", "3=0x10000000"), (dump, "--check", "nan"))
    assert (wild.status, list(wild.report["unchecked"]), wild.report["findings"]) == (3, ["bounds", "unwritten"], [])
    assert unknown.refused("a replay has the checks bounds and unwritten")
    assert replays(hip.environment("5.2.3", latency=0), (dump, "--check", "bounds"))[0].refused("use HIP 6 or newer")


def test_a_pool_of_256_mib_shrinks_to_its_three_tensors(tmp_path):
    (dump,) = product.run(tmp_path, flawed("pool"), "--dump", "gather", env=on_hip_7()).dumps
    report = shrink(dump, tmp_path / "small", on_hip_7())
    assert report["size_before"] == 256 << 20
    assert [8192 <= buffer["size"] <= 10240 for buffer in report["buffers"]] == [True] * 3
    assert sum(path.stat().st_size for path in (tmp_path / "small").rglob("*") if path.is_file()) < 100 << 10
    same, other = replays(on_hip_7(), tmp_path / "small", (tmp_path / "small", "--set", "3=2000"))
    assert (same.status, other.differing) == (0, {"arg2": 48})
    assert tools.offline("shrink", dump, "-o", tmp_path / "small").refused("exists already")


def test_a_shrunk_dump_keeps_the_index_that_causes_its_fault(tmp_path):
    (dump,) = product.run(tmp_path, flawed("wild"), "--dump", "gather", env=on_hip_7()).dumps
    report = shrink(dump, tmp_path / "small", on_hip_7())
    assert 4004 <= report["buffers"][1]["size"] <= report["size"] < 8192
    (outcome,) = replays(on_hip_7(), tmp_path / "small")
    assert (outcome.status, "far from every buffer" in outcome.report["fault"]) == (3, True)


@pytest.mark.parametrize("name", ["pool", "table"])
def test_a_shrunk_cann_dump_replays_equal_and_suits_the_launcher(cann_dumps, tmp_path, name):
    report = shrink(cann_dumps[name], tmp_path / "small", on_cann())
    assert report["size"] < min(report["size_before"], 6000)
    assert replays(on_cann(), tmp_path / "small")[0].report["equal"] is True
    assert "kernel_config.bin" in product.manifest(tmp_path / "small")["files"]


def test_the_manuals_examples(tmp_path):
    shutil.copy(flawed()[0], tmp_path)
    assert pages.run(REPOSITORY / "docs/replay-checks.md", tmp_path, on_hip_7()) == 7
