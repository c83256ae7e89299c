"""Launches in the two layouts of aclnn, from a C program."""

import struct

import pytest

from tests.bed import aclnn, cann, product
from tests.integration.cann.test_meminfo import meminfo, saved
from tests.integration.dumps.tools import offline, on_cann, replays

RECORD = struct.pack("<3Q", aclnn.MARK, aclnn.BLOCKS, 8)
LOOK = """
    @interpose.on_launch
    def _(launch):
        buffers = [buffer for argument in launch.args for buffer in argument.buffers]
        launch.annotate("seen", [launch.operator, *([b.size_source, b.size, b.dtype, b.shape] for b in buffers)])
"""


def run(folder, words, *, ring=True, soc=None, **options):
    """The program itself fails if the overflow buffer was written."""
    log = folder / "tasks.jsonl"
    log.unlink(missing_ok=True)
    result = product.preload(folder, aclnn.program(*words), env=aclnn.environment(log, ring=ring, soc=soc), **options)
    assert (result.returncode, result.stdout) == (0, aclnn.RESULTS[words[0]]), result.stderr
    return result, cann.tasks(log)


@pytest.mark.parametrize("words", aclnn.CASES.values(), ids=aclnn.CASES)
def test_the_meminfo_pointer_follows_the_tiling_slot(tmp_path, words):
    code = aclnn.kernel(words[0].title(), instrumented=True)
    result, tasks = run(tmp_path, words, config="trace = true\n" + meminfo(f'size = 24, code = "{code}"'))
    assert (saved(result), result.stderr) == ([RECORD] * len(tasks), "")
    for launch in result.launches:
        assert [slot["offset"] for slot in launch["sent"]["args"] if slot.get("name") == "meminfo"] == [40]
        assert [slot["name"] for slot in launch["hidden"]] == ["overflow", "spare"][: 1 + (words[0] == "mul")]


@pytest.mark.parametrize("operator", ["add", "mul"])
def test_an_instrumented_kernel_that_the_program_loads_itself_gets_it_there_too(tmp_path, operator):
    env = aclnn.environment() | {"ASCEND_OPP_PATH": str(aclnn.kernels(instrumented=True))}
    result = product.preload(tmp_path, aclnn.program(operator), config=meminfo("size = 24"), env=env)
    assert (result.returncode, result.stdout, saved(result)) == (0, aclnn.RESULTS[operator], [RECORD])


def test_a_kernel_that_could_not_read_it_is_launched_as_it_was(tmp_path):
    [untouched] = run(tmp_path, ["mul"])[1]
    result, [task] = run(tmp_path, ["mul"], config=meminfo("size = 24"))
    assert "the kernel declares 40 argument bytes: it cannot read it" in result.stderr
    assert (saved(result), len(task["args"])) == ([], len(untouched["args"]))


@pytest.mark.parametrize(("operator", "length"), [("add", 80), ("sub", 28), ("mul", 80), ("div", 28)])
def test_the_ring_index_is_no_part_of_the_tiling_and_leads_to_the_shapes(tmp_path, operator, length):
    config = 'trace = true\nno_frameworks = true\n[[hook]]\nuse = "dump"\nunique = true\ncount = "all"\n'
    result, tasks = run(tmp_path, [operator, "repeat=5"], config=config, hook=LOOK)
    assert len({task["args"].partition("a5a5a5a5")[0][-8:] for task in tasks}) == 5
    [tiling], [dump] = {launch["tiling"] for launch in result.launches}, result.dumps
    assert len(tiling) == 2 * length
    assert result.notes["seen"] == [[None, *[["dfx_ring", 32, None, [8]]] * 3]] * 5
    assert replays(on_cann(), dump)[0].status == 0


def test_diff_passes_over_the_ring_index(tmp_path):
    config = 'trace = true\n[[hook]]\nuse = "dump"\ncount = "all"\n'
    first, second = run(tmp_path, ["div", "repeat=2"], config=config)[0].dumps
    assert product.manifest(first)["tiling"]["trailer"] != product.manifest(second)["tiling"]["trailer"]
    assert offline("diff", first, second, "--json").report["differences"] == []


@pytest.mark.parametrize("ring", [False, True])
def test_the_operator_and_its_tensors_are_known(tmp_path, ring):
    result, _ = run(tmp_path, ["mul", "scalar"], ring=ring, hook=LOOK)
    assert (result.notes["seen"], result.stderr) == ([["aclnnMuls", *[["tensor", 32, "float32", [8]]] * 2]], "")


def test_a_description_counts_only_while_it_is_true(tmp_path):
    program = cann.python_program(cann.kernel_file(None, "add_custom"), "descriptions")
    result = product.preload(tmp_path, program, hook=LOOK, env=aclnn.environment())
    assert result.returncode == 0, result.stderr
    unknown = ["allocation", 256, None, None]
    assert dict(zip(result.stdout.split(), (seen[1] for seen in result.notes["seen"]), strict=True)) == {
        "transposed": ["tensor", 24, "float32", [3, 2]],
        "two-shapes": ["allocation", 256, "float32", None],
        "two-dtypes": unknown,
        "destroyed": unknown,
        "listed": ["tensor", 8, "float16", [4]],
        "list-destroyed": unknown,
        "moved": unknown,
        "tiled": ["allocation", 256, "float16", None],
        "other-thread": unknown,
        "memory-used-again": unknown,
    }
