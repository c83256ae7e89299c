"""The disk and the memory that dumps take."""

import os
import shutil
import subprocess

import pytest
from numpy.testing import assert_array_equal

import interpose
from tests.bed import cann, product
from tests.integration.dumps import tools
from tests.integration.dumps.tools import EVERY_LAUNCH, RAMP

MIB = 1 << 20
VENDORS = pytest.mark.parametrize("vendor", ["hip", "cann"])


def weights(vendor, mib, steps):
    """A program whose launches share one large buffer, and its environment."""
    program, env = (tools.hip_awkward, tools.on_hip) if vendor == "hip" else (tools.cann_awkward, tools.on_cann)
    return program("weights"), env() | {"WEIGHTS_MIB": str(mib), "STEPS": str(steps)}


def indexes(result):
    return [product.manifest(dump)["index"] for dump in result.dumps]


def peak_memory(*words, env):
    """Of an interpose command and its children."""
    command = [*product.INTERPOSE, *map(str, words)]
    # Through a small process, since a child starts with its parent's peak, and the tests' own is high.
    report = "import resource; print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    script = f"import subprocess, sys; subprocess.run(sys.argv[1:], stdout=2, check=True); {report}"
    output = subprocess.check_output([command[0], "-S", "-c", script, *command], env=os.environ | env)
    return int(output) << 10


@VENDORS
def test_shared_buffers_are_stored_once_and_each_dump_stays_complete(tmp_path, vendor):
    program, env = weights(vendor, 9, 10)
    twice = ["sh", "-c", '"$@" && "$@"', "sh", *program]
    result = product.run(tmp_path, twice, *EVERY_LAUNCH, env=env)
    assert len(result.dumps) == 20
    assert 9 * MIB < tools.disk_usage(result.dumps[0].parent) < 10 * MIB
    large = [path for path in result.folder.glob("*/dumps/**/*.bin") if path.stat().st_size > MIB]
    assert len({path.stat().st_ino for path in large}) == 1
    assert not large[0].stat().st_mode & 0o222

    copy = shutil.copytree(result.dumps[-1], tmp_path / "copy")
    shutil.rmtree(result.folder)
    assert tools.replays(env, copy)[0].status == 0


def test_what_max_size_leaves_out_is_named(tmp_path):
    program, env = weights("hip", 2, 40)
    result = product.run(tmp_path, program, *EVERY_LAUNCH, "--max-size", "64KiB", env=env)
    assert result.returncode == 0
    first, lack = result.dumps[0], "the inputs in arg0: past --max-size (64 KiB)"
    assert product.manifest(first)["left_out"] == [lack]
    assert lack in result.stderr
    assert f"dumps left out by max_size: {40 - len(result.dumps)}" in result.stderr
    assert 56 << 10 < tools.disk_usage(first.parent) < 68 << 10
    assert interpose.open(first).array(1, after=True)[0] == 1
    assert tools.replays(env, first)[0].refused("is incomplete", lack)


def test_outputs_that_found_no_room_are_not_called_equal(tmp_path):
    flags = ("--dump", "*", "--max-buffer", "1MiB", "--max-size", "1.5MiB")
    program = cann.scenario_list(cann.add_kernel(), [f"{tools.ADD} pool"])
    [dump] = product.run(tmp_path, program, *flags, env=tools.on_cann()).dumps
    assert "the outputs in arg0: past --max-size (1.5 MiB)" in product.manifest(dump)["left_out"]
    [outcome] = tools.replays(tools.on_cann(), dump)
    assert (outcome.report["equal"], outcome.report["uncompared"]) == (None, ["arg0", "arg1", "arg2", "arg3"])


@VENDORS
def test_keep_last_keeps_the_newest_and_frees_the_room_of_the_rest(tmp_path, vendor):
    program, env = weights(vendor, 1, 30)
    result = product.run(tmp_path, program, "--dump", "*", "--keep-last", "3", "--max-size", "1100KiB", env=env)
    assert indexes(result) == [27, 28, 29]
    assert sorted(result.dumps[0].parent.iterdir()) == result.dumps
    assert [product.manifest(dump)["left_out"] for dump in result.dumps] == [[]] * 3
    assert result.stderr.count("interpose: dump: ") == 3
    assert tools.offline("show", result.dumps[0]).status == 0


def test_keep_last_ends_with_the_launch_that_killed_the_process(tmp_path):
    program = tools.hip_scenarios("repeated", "fault")
    result = product.run(tmp_path, program, "--dump", "*", "--keep-last", "2", env=tools.on_hip())
    assert [dump.name for dump in result.dumps] == ["10-scale", "11-store_at"]
    assert_array_equal(interpose.open(result.dumps[1]).array(0), 2 * RAMP)


def test_launches_after_a_device_fault_do_not_push_out_the_culprit(tmp_path):
    program = tools.cann_awkward("late-fault")
    result = product.run(tmp_path, program, "--dump", "*", "--keep-last", "2", env=tools.on_cann())
    assert indexes(result) == [1, 2]
    assert "the outputs: " in product.manifest(result.dumps[1])["left_out"][0]


def test_keep_last_with_threads(tmp_path):
    program = tools.hip_scenarios("threads")
    result = product.run(tmp_path, program, "--dump", "*", "--keep-last", "5", env=tools.on_hip())
    assert result.stdout == "sum 128000\n"
    assert "warning" not in result.stderr
    assert [tools.offline("show", dump).status for dump in result.dumps[0].parent.iterdir()] == [0] * 5


def test_memory_stays_flat_whatever_the_size_of_a_buffer(tmp_path):
    program, env = weights("cann", 128, 1)
    peaks = {"run": peak_memory("run", "-o", tmp_path / "run", "--dump", "*", "--", *program, env=env)}
    [dump] = tmp_path.glob("run/*/dumps/*")
    assert (dump / "input_0.bin").stat().st_size == 128 * MIB
    commands = [("show", dump, "--dtype", "0=float64"), ("diff", dump, dump)]
    commands += [("export", dump, "--format", form, "-o", tmp_path / form) for form in ("cpp", "safetensors")]
    peaks |= {str(words[::3]): peak_memory(*words, env=env) for words in commands}
    assert {name: peak // MIB for name, peak in peaks.items() if peak > 112 * MIB} == {}
    shutil.rmtree(tmp_path)
