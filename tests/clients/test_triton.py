"""Unmodified Triton scripts on HIP 7. Their kernels compute, and the scripts compare every result with numpy's."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy
import pytest

import interpose
from tests.bed import hip_clients, product
from tests.integration.dumps.tools import replays
from tests.integration.hip.bench import Outcome

TUTORIALS = hip_clients.PROGRAMS / "triton_tutorials.py"
COUNTS = [256, 256, 256, 232]  # of the 1,000 elements, in each block


def environment(log=None):
    return hip_clients.environment(log, latency=0)


def run(folder, cases, *flags, status=0, **files):
    log = Path(tempfile.mkdtemp(dir=folder)) / "packets.jsonl"
    result = product.run(folder, ["python", TUTORIALS, *cases], "--quiet", *flags, env=environment(log), **files)
    assert result.returncode == status, result.stdout + result.stderr
    return Outcome(result, log)


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")
    product.call("python", hip_clients.PROGRAMS / "triton_builds.py", folder, env=environment(), check=True)
    shutil.copy(folder / "reducing.hsaco", folder / "reducing_alone.hsaco")
    return folder


@pytest.fixture(scope="module")
def dumped(tmp_path_factory):
    return run(tmp_path_factory.mktemp("dumped"), [], "--trace", "--dump", "*")


@pytest.fixture(scope="module")
def float32_add(dumped):
    """Its code hash."""
    return dumped.launches[0]["code_hash"]


def test_every_kernel_computes_what_numpy_does_and_the_trace_equals_the_packet_log(dumped):
    names = "add softmax layer_norm matmul counts sums largest locked_sum scan sort argmax autotune"
    assert list(dict.fromkeys(line.split()[0] for line in dumped.lines)) == names.split()
    assert dumped.stderr == ""
    dumped.assert_trace_equals_packets()


def test_the_dump_of_every_specialisation_replays_equal(dumped):
    assert len(dumped.dumps) == len({launch["code_hash"] for launch in dumped.launches}) > 10
    outcomes = replays(environment(), *((dump,) for dump in dumped.dumps))
    assert [outcome.report["equal"] for outcome in outcomes] == [True] * len(dumped.dumps)


def test_scratch_pointers_are_arguments_that_lines_and_signatures_leave_out(dumped, float32_add, tmp_path):
    assert [argument["offset"] for argument in dumped.launches[0]["args"]] == [0, 8, 16, 24, 32, 40]
    config = tmp_path / "config.toml"
    config.write_text(
        f'[[kernel]]\ncode_hash = "{float32_add[:6]}"\nsignature = "void (float *a, float *b, float *c, int length)"'
    )
    result = product.command("trace", dumped.folder, "-c", config)
    assert result.stderr == ""
    assert result.stdout.splitlines()[0].endswith(
        f" a=alloc2+0 b=alloc3+0 c=alloc1+0 length=1000 [code {float32_add[:8]}]"
    )
    assert " a=" not in result.stdout.splitlines()[1]


def test_the_instrumented_kernel_finds_the_meminfo_pointer_and_its_dump_replays(builds, float32_add, tmp_path):
    config = f"""
        [[hook]]
        use = "meminfo"
        code_hash = "{float32_add}"
        options = {{ code = "{builds / "logging.hsaco"}", size = 16 }}
    """
    outcome = run(tmp_path, ["add"], "--trace", "--dump", "add", "--code-hash", float32_add[:8], config=config)
    assert len(outcome.dumps) == 1
    assert (outcome.meminfo, outcome.stderr) == ([COUNTS], "")
    outcome.assert_trace_equals_packets()
    sent = outcome.launches[0]["sent"]
    assert [argument["offset"] for argument in sent["args"] if argument.get("name") == "meminfo"] == [32]
    assert outcome.packets[0]["lds"] == json.loads((builds / "logging.json").read_text())["shared"] > 0
    (replayed,) = replays(environment(), (outcome.dumps[0],))
    assert (replayed.status, replayed.buffers["meminfo"]["equal"]) == (0, True)
    assert numpy.frombuffer(interpose.open(outcome.dumps[0]).read("meminfo", after=True), "u4").tolist() == COUNTS


def test_a_replay_takes_the_geometry_from_the_other_build(dumped, builds):
    def code(name, *flags):
        return dumped.dumps[0], "--code", builds / f"{name}.hsaco", *flags

    renamed, two_warps, reducing, guessed, short, regridded, refused = replays(
        environment(),
        code("subtract"),
        code("two_warps"),
        code("reducing"),
        code("reducing_alone"),
        code("half_tiles"),
        code("half_tiles", "--grid", "8"),
        code("two_warps", "--shared-memory", 1 << 20),
    )
    assert [each.status for each in (renamed, two_warps, reducing, guessed, short, regridded)] == [1, 0, 0, 0, 1, 0]
    assert two_warps.report["notes"] == [
        "launched with grid=4x1x1 block=128x1x1 shared=0; the dump has grid=4x1x1 block=256x1x1 shared=0"
    ]
    assert "shared=16;" in reducing.report["notes"][0]
    assert "does not say how much shared memory it needs, so it gets 65,536 bytes" in guessed.report["notes"][1]
    assert "pass --grid" in short.report["notes"][-1]
    assert refused.refused("the runtime refused to launch grid=4x1x1 block=128x1x1 shared=1048576")


def test_a_swap_takes_the_geometry_from_the_other_build_or_from_the_hook(builds, float32_add, tmp_path):
    hook = f"""
        @interpose.on_launch(code_hash="{float32_add}")
        def retile(launch):
            launch.swap("{builds / "two_warps.hsaco"}")
            launch.annotate("block", launch.block)
            launch.swap("{builds / "half_tiles.hsaco"}")
            launch.grid = 2 * launch.grid[0]
    """
    outcome = run(tmp_path, ["add"], "--trace", hook=hook)
    assert (outcome.notes["block"], outcome.stderr) == ([[128, 1, 1]], "")
    assert (outcome.packets[0]["grid"], outcome.packets[0]["workgroup"]) == ([8 * 256, 1, 1], [256, 1, 1])
    outcome.assert_trace_equals_packets()


def test_a_build_for_float32_replaces_no_other_dtype_and_a_second_code_hash_is_named(dumped, builds, tmp_path):
    hook = f"""
        @interpose.on_launch("add")
        def replace(launch):
            try:
                launch.swap("{builds / "two_warps.hsaco"}")
            except interpose.Refused as error:
                launch.annotate("refused", str(error).partition(":")[0])
            else:
                launch.grid = -(-launch.args["n"].value // 256)
    """
    outcome = run(tmp_path, ["add", "autotune"], hook=hook)
    others = ("float16", "bfloat16", "int8", "int64")
    assert outcome.notes["refused"] == [f"x_ptr is float32 in the new build, but {each} is passed" for each in others]
    assert "add: one build is swapped in for two code hashes" in outcome.messages[0]
    (half,) = replays(environment(), (dumped.dumps[1], "--code", builds / "reducing_alone.hsaco"))
    assert half.refused("x_ptr is float32 in the new build, but float16 is passed")
