"""The built-in meminfo hook, and the worked example."""

import shutil
import struct

import pytest

from tests.bed import cann
from tests.integration.cann.expected import CORRECT, MEMINFO_RECORD, TILING_STRUCT

INSTRUMENTED = ("-DMEMINFO=5",)


def meminfo(options, more=""):
    return f'[[hook]]\nuse = "meminfo"\noptions = {{ {options} }}\n{more}'


def saved(result):
    paths = sorted(
        result.folder.glob("*/meminfo/*"), key=lambda path: (int(path.name.partition("-")[0]), len(path.name))
    )
    return [path.read_bytes() for path in paths]


def test_the_flag_saves_a_mebibyte(npu):
    result = npu.run(
        [cann.scenarios(), cann.add_kernel(*INSTRUMENTED), "rtKernelLaunchWithFlagV2"], "--meminfo", "add*"
    )
    assert result.stdout == CORRECT
    assert saved(result) == [MEMINFO_RECORD.ljust(1 << 20, b"\0")]


def test_an_instrumented_build_a_size_expression_and_a_fill_in_every_call(either, tmp_path):
    (tmp_path / "fill.bin").write_bytes(bytes(range(40)))
    code = cann.add_kernel(*INSTRUMENTED, parameters=True)
    options = f'code = "{code}", size = "align_up(blocks * tiling.tileNum + 10, 16)", fill = "{tmp_path}/fill.bin"'
    calls = cann.launch_calls(either.layout)
    program = cann.scenario_list(cann.add_kernel(parameters=True), calls)
    result = either.preload(program, config=meminfo(options, f'[[kernel]]\nmatch = "*"\n{TILING_STRUCT}'))
    assert (result.stdout, result.stderr) == (CORRECT * len(calls), "")
    assert saved(result) == [MEMINFO_RECORD + bytes(range(24, 40)) + bytes(8)] * len(calls)
    assert len({cann.words(task)[5] for task in either.tasks}) <= 2  # the buffer is used again


def test_a_size_that_cannot_be_worked_out_skips_the_hook(npu):
    program = [cann.scenarios(), cann.add_kernel(), "rtKernelLaunch"]
    result = npu.preload(program, config=meminfo('size = "64 / (blocks - 8)"'))
    assert "division by zero" in result.stderr
    assert (result.stdout, saved(result), len(cann.words(npu.tasks[0]))) == (CORRECT, [], 5)


def test_captured_launches_are_saved_each_time_their_graph_runs(either):
    calls = ["rtKernelLaunchWithHandleV2", "aclrtLaunchKernelWithConfig", "aclrtLaunchKernelV2"]
    lines = [f"{call} capture {update}" for call in calls for update in ("repeat=2", "update")]
    result = either.preload(cann.scenario_list(cann.add_kernel(*INSTRUMENTED), lines), config=meminfo("size = 32"))
    assert result.stdout == CORRECT * len(lines)
    ran = [task for task in either.tasks if task["graph"]]
    assert saved(result) == [MEMINFO_RECORD + bytes(8)] * len(ran)
    assert len(ran) == 6 * len(calls)
    assert len({cann.words(task)[5] for task in ran[:4]}) == 2  # each of a graph's kernels keeps its own
    [warning] = result.stderr.splitlines()
    assert "the graph gets a copy of its device-side arguments" in warning


def test_the_example(either, tmp_path):
    source = cann.EXAMPLE / "meminfo"
    shutil.copy(source / "bad_indices.py", tmp_path)
    shutil.copy(cann.gather_kernel(logging=True), tmp_path / "gather_logging.o")
    program = [cann.program(source / "gather.c"), cann.gather_kernel(logging=False)]
    result = either.run(program, "--hook", "bad_indices.py")
    assert result.stdout == either.bare(program).stdout == "gather: 62 of 64 values came from the table\n"
    assert "array([( 5, 100), (40, 103)],\n      dtype=[('position', '<u4'), ('index', '<i4')])" in result.stderr
    assert "2 indices lie outside the table" in result.stderr
    assert "1 launch of 1 kernel" in result.stderr


@pytest.mark.parametrize(("soc", "cores"), [("Ascend910B1", 24), ("Ascend310P3", 8)])
def test_the_sanitizers_headers(npu, soc, cores):
    """The offsets are those of RecordGlobalHead and RecordBlockHead in mssanitizer 26.1.0, by the compiler."""
    program = [cann.scenarios(), cann.kernel_file(None, cann.Kernel("add_custom", 0, 48)), "rtKernelLaunch"]
    [data] = saved(npu.preload(program, config=meminfo('mssanitizer = "26.1.0"'), soc=soc))
    step, unset = 192 + (1 << 20), b"\xff" * 8
    assert len(data) == 55424 + cores * step
    assert struct.unpack_from("<QIh??", data) == (0x5A5A5A5A5A5A5A5A, 1, -1, True, True)
    assert (data[144:160], data[168:176], data[528], data[528 + 107 * 512]) == (unset * 2, unset, 8, 8)
    assert {data[start : start + 200] for start in range(55424, len(data), step)} == {bytes(120) + unset + bytes(72)}


def test_the_sanitizers_header_is_refused_for_another_release_or_chip(npu):
    program = [cann.scenarios(), cann.add_kernel(), "rtKernelLaunch"]
    assert 'only the release "26.1.0"' in npu.run(program, config=meminfo('mssanitizer = "8.3"'), status=2).stderr
    result = npu.preload(program, config=meminfo('mssanitizer = "26.1.0"'), soc="Ascend950PR_9599")
    assert (result.stdout, saved(result), "not Ascend950PR_9599" in result.stderr) == (CORRECT, [], True)
