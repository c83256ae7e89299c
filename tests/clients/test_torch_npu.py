"""The torch_npu wheel and pto-kernels' host stubs, unmodified, with and without interpose."""

import re
import struct
import sys
from pathlib import Path

import pytest

import interpose
from tests.bed import aclnn, cann, npu_clients, product
from tests.integration.cann.test_meminfo import saved
from tests.integration.dumps.tools import disk_usage, on_cann, replays

PROGRAMS = Path(__file__).parent / "programs"
OPERATORS = (
    *("add", "add scalar", "add scalar again", "sub broadcast", "mul", "mul scalar", "div scalar", "fill"),
    *("mask", "in place", "sum", "matmul", "backward", "float16"),
)
OUTPUTS = {
    "npu_operators.py": "".join(f"{name} True\n" for name in OPERATORS),
    "npu_streams.py": """\
across streams [0.0, 2.0, 8.0, 18.0, 32.0, 50.0, 72.0, 98.0]
events True True
block reused True [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]
large [3.0, 3.0, 3.0, 3.0] True
released True
second device [0.0, 3.0, 6.0, 9.0, 12.0, 15.0, 18.0, 21.0]
graph [4.0, 4.0]
graph [9.0, 9.0]
""",
}
CHECKS = ("--check", "races,nan,bounds,pointers,launch")
NOTE_TENSORS = """
    @interpose.on_launch
    def _(launch):
        buffers = [buffer for argument in launch.args for buffer in argument.buffers]
        launch.annotate("tensors", [launch.operator, [[each.dtype, each.shape, each.strides] for each in buffers]])
        launch.annotate(launch.kernel.name, [launch.operator, launch.module, launch.backward])
"""


def environment(log=None, queue=None):
    """Without a value for the task queue, the choice is left to interpose."""
    return npu_clients.environment(log) | ({} if queue is None else {"TASK_QUEUE_ENABLE": str(queue)})


def run(folder, script, *flags, queue=None, **options):
    """The result of `interpose run`, which must not change the output, and the tasks that reached the device."""
    log = folder / "tasks.jsonl"
    result = product.run(folder, ["python", PROGRAMS / script], *flags, env=environment(log, queue), **options)
    assert (result.returncode, result.stdout) == (0, OUTPUTS[script]), result.stderr
    return result, cann.tasks(log)


def assert_trace_equals_log(launches, tasks):
    """A graph's executions are in the log too, but no launch call made them."""
    tasks = [task for task in tasks if not task["graph"]]
    launches = [launch for launch in launches if "launches" not in launch]
    assert [
        (launch["kernel"], launch["grid"][0], launch["device"], int(launch["stream"], 16), launch["captured"])
        for launch in launches
    ] == [(task["kernel"], task["blocks"], task["device"], task["stream"], task["captured"]) for task in tasks]
    for launch, task in zip(launches, tasks, strict=True):
        block = bytes.fromhex(task["args"])
        for slot in (*launch["args"], *launch.get("hidden", ())):
            received = block[slot["offset"] : slot["offset"] + slot["size"]]
            is_placeholder = 0 <= int.from_bytes(received, "little") - task["address"] < len(block)
            assert is_placeholder or slot["hex"] == received.hex(), (launch, task)
        assert (launch.get("tiling") or "") in task["args"]


@pytest.fixture(scope="module", params=[None, 1], ids=["default", "queue"])
def operators(request, tmp_path_factory):
    folder, flags = tmp_path_factory.mktemp("operators"), ("--trace", "--dump", "*", *CHECKS)
    return *run(folder, "npu_operators.py", *flags, queue=request.param, hook=NOTE_TENSORS), request.param


@pytest.mark.parametrize("script", OUTPUTS)
def test_results_are_right_without_interpose(tmp_path, script):
    log = tmp_path / "tasks.jsonl"
    result = product.call("python", PROGRAMS / script, env=npu_clients.environment(log), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, OUTPUTS[script]), result.stderr
    # torch_npu turns the ring on, and selects inf/NaN mode, in which the op executor's overflow word is null.
    add = next(task for task in cann.tasks(log) if task["kernel"] == "Add_float32_1")
    assert cann.words(add)[5] == 0
    assert "a5a5a5a5" in add["args"]


def test_the_trace_equals_the_log(operators):
    result, tasks, _ = operators
    assert {task["kernel"].partition("_")[0] for task in tasks} == set(aclnn.OPERATORS)
    assert_trace_equals_log(result.launches, tasks)
    assert [launch["attributes"] for launch in result.launches] == [
        {"schedule_mode": 1} if task["schedule_mode"] else {} for task in tasks
    ]


def test_correct_operators_get_no_finding(operators):
    assert operators[0].events("finding") == []


def test_tensors_are_known_unless_the_user_keeps_the_queue_on(operators):
    result, tasks, queue = operators
    seen = result.notes["tensors"]
    assert all(operator.startswith(("aclnn", "aten::")) for operator, _ in seen)
    for (_, tensors), task in zip(seen, tasks, strict=True):
        assert {dtype for dtype, _, _ in tensors} <= {None, task["kernel"].split("_")[1]}
    matrix = [None if queue else "float32", [4, 6], None]
    # The third launch repeats the second, so torch_npu would find it in its cache, and describe nothing.
    assert [tensors for _, tensors in seen[:4]] == [
        [matrix] * 3,
        [matrix] * 2,
        [matrix] * 2,
        [matrix, [matrix[0], [6], None], matrix],
    ]
    assert any(["float32", [4, 3], [6, 2]] in tensors for _, tensors in seen) == (not queue)
    [warning] = [event["message"] for event in result.events("warning") if "TASK_QUEUE_ENABLE" in event["message"]]
    assert ("described on another thread" if queue else "task queue is off") in warning


def test_pytorch_adds_the_module_and_the_direction_unless_the_queue_is_on(operators):
    result, _, queue = operators
    places = [*result.notes["Relu_float32"], *result.notes["ReluGrad_float32"]]
    if queue:
        assert places == [["aclnnRelu", None, None], ["aclnnThresholdBackward", None, None]]
    else:
        assert places == [["aten::relu", "1", False], ["aten::threshold_backward", "1", True]]


def test_the_dump_of_every_kernel_replays_equal(operators):
    result, tasks, _ = operators
    assert len(result.dumps) == len({task["kernel"] for task in tasks})
    assert {outcome.status for outcome in replays(on_cann(), *result.dumps)} == {0}
    assert all(product.manifest(dump)["has_outputs"] for dump in result.dumps)
    assert max(map(disk_usage, result.dumps)) < 64 << 10


def test_every_instrumented_kernel_writes_to_its_meminfo_buffer(tmp_path):
    config = "".join(
        f'[[hook]]\nuse = "meminfo"\nkernel = "{path.stem}"\noptions = {{ size = 24, code = "{path}" }}\n'
        for path in npu_clients.instrumented_kernels().glob("*.o")
    )
    result, tasks = run(
        tmp_path, "npu_operators.py", "--trace", "--dump", "Add_float32", "--dump", "Mul_*", config=config
    )
    launches = sorted(result.launches, key=lambda launch: launch["index"])
    counts = [int.from_bytes(bytes.fromhex(launch["tiling"])[:4], "little") for launch in launches]
    assert saved(result) == [struct.pack("<3Q", aclnn.MARK, aclnn.BLOCKS, count) for count in counts]
    assert len(counts) == len(tasks)
    assert [outcome.status for outcome in replays(on_cann(), *result.dumps)] == [0] * 3


def test_streams_events_the_allocator_and_a_graph(tmp_path):
    result, tasks = run(tmp_path, "npu_streams.py", "--trace", "--poison", "--sync", *CHECKS)
    assert_trace_equals_log(result.launches, tasks)
    assert result.events("finding") == []


def test_a_plain_run_leaves_the_queue_on(tmp_path):
    result, tasks = run(tmp_path, "npu_streams.py", "--trace")
    assert_trace_equals_log(result.launches, tasks)
    assert any(launch["thread"] != launch["pid"] for launch in result.launches)
    assert result.events("warning") == []


def test_the_nan_check_names_operator_dtype_and_shape_and_equal_launches_are_equal(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import torch, torch_npu\n"
        "x = torch.arange(8.0).half().reshape(2, 4).npu()\n"
        "for step in (1, 1, 1, 1, 1, 0):\n"
        "    y = x + step\n"
        "    (y / y).cpu()\n"
    )
    flags = ("--check", "nan")
    config = '[[hook]]\nuse = "dump"\nunique = true\ncount = "all"\n'
    result = product.run(tmp_path, ["python", script], *flags, config=config, env=environment())
    [finding] = result.events("finding")
    assert re.search(r"#11 of Div_float16 \(aten::div\): arg2 float16\[2, 4\] got 1 NaN", result.stderr)
    assert (finding["launch"], "from script.py:5" in result.stderr, len(result.dumps)) == (11, True, 2)


def test_none_of_pto_kernels_takes_the_sync_address():
    kernels = [
        k for binary in interpose.inspect(npu_clients.pto_library()) for image in binary.images for k in image.kernels
    ]
    assert (len(kernels), sum(kernel.needs_sync_slot for kernel in kernels)) == (29, 0)


def test_pto_kernels_launches_are_traced_through_its_own_stubs(tmp_path):
    log = tmp_path / "tasks.jsonl"
    program = [sys.executable, PROGRAMS / "pto_stubs.py", npu_clients.pto_library()]
    result = product.run(tmp_path, program, "--trace", *CHECKS, env=npu_clients.environment(log))
    assert result.returncode == 0, result.stderr
    buffers, tasks = [int(word) for word in result.stdout.split()], cann.tasks(log)
    assert [(task["kernel"], task["mix"], cann.words(task)) for task in tasks] == [
        ("vabs_fp32", False, [*buffers[:2], 1024]),
        ("scan_ul1_fp32", False, [*buffers, 32]),
    ]
    assert [(len(launch["args"]), launch["hidden"]) for launch in result.launches] == [(3, []), (6, [])]
    assert_trace_equals_log(result.launches, tasks)
    assert result.events("finding") == []
