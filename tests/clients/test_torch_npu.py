"""The torch_npu wheel and pto-kernels' host stubs, unmodified, with and without interpose."""

import sys
from pathlib import Path

import pytest

from tests.bed import aclnn, cann, npu_clients, product

PROGRAMS = Path(__file__).parent / "programs"
OPERATORS = (
    *("add", "add scalar", "add scalar again", "sub broadcast", "mul", "mul scalar", "div scalar", "fill"),
    *("in place", "sum", "matmul", "backward", "float16"),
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
CHECKS = ("--check", "nan,bounds,pointers")
# aclnn loads its kernels from memory, so no .json tells their dtypes.
DTYPES = "".join(
    f'[[kernel]]\nmatch = "{name}_{dtype}"\n'
    + "".join(f'args.{index}.dtype = "{dtype}"\n' for index in range(operator.inputs + 1))
    for name, operator in aclnn.OPERATORS.items()
    for dtype in aclnn.DTYPES
)


def run(folder, script, *flags, queue=True, **options):
    """The result of `interpose run`, which must not change the output, and the tasks that reached the device."""
    log = folder / "tasks.jsonl"
    environment = npu_clients.environment(log) | {"TASK_QUEUE_ENABLE": str(int(queue))}
    result = product.run(folder, ["python", PROGRAMS / script], *flags, env=environment, **options)
    assert (result.returncode, result.stdout) == (0, OUTPUTS[script]), result.stderr
    return result, cann.tasks(log)


def assert_trace_equals_log(launches, tasks):
    """A graph's executions are in the log too, but no launch call made them."""
    tasks = [task for task in tasks if not task["graph"]]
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


@pytest.fixture(scope="module", params=[True, False], ids=["queue", "no-queue"])
def operators(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("operators")
    return run(folder, "npu_operators.py", "--trace", "--dump", "*", *CHECKS, queue=request.param, config=DTYPES)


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
    result, tasks = operators
    assert {task["kernel"].partition("_")[0] for task in tasks} == set(aclnn.OPERATORS)
    assert_trace_equals_log(result.launches, tasks)


def test_correct_operators_get_no_finding(operators):
    result, _ = operators
    assert result.events("finding") == []


def test_the_dump_of_every_kernel_replays_equal(operators):
    result, tasks = operators
    assert len(result.dumps) == len({task["kernel"] for task in tasks})
    for dump in result.dumps:
        replay = product.command("replay", dump, env=cann.environment("9.2"))
        assert replay.returncode == 0, replay.stdout + replay.stderr
        assert replay.stdout.splitlines()[-1].startswith("equal: ")


@pytest.mark.parametrize("flags", [(), ("--poison", "--sync", *CHECKS)], ids=["plain", "checked"])
def test_streams_events_the_allocator_and_a_graph(tmp_path, flags):
    result, tasks = run(tmp_path, "npu_streams.py", "--trace", *flags, config=DTYPES)
    assert_trace_equals_log(result.launches, tasks)
    assert result.events("finding") == []


def test_the_nan_check_finds_a_real_nan(tmp_path):
    script = "import torch, torch_npu; x = torch.arange(4.0).npu(); ((x + 1) * (x / x)).cpu()"
    result = product.run(tmp_path, ["python", "-c", script], *CHECKS, config=DTYPES, env=npu_clients.environment())
    [finding] = result.events("finding")
    assert "Div_float32" in finding["text"]


def test_pto_kernels_launches_are_traced_through_its_own_stubs(tmp_path):
    log = tmp_path / "tasks.jsonl"
    program = [sys.executable, PROGRAMS / "pto_stubs.py", npu_clients.pto_library()]
    result = product.run(tmp_path, program, "--trace", *CHECKS, env=npu_clients.environment(log))
    assert result.returncode == 0, result.stderr
    buffers, tasks = [int(word) for word in result.stdout.split()], cann.tasks(log)
    assert [(task["kernel"], task["mix"], cann.words(task)) for task in tasks] == [
        ("vabs_fp32", False, [*buffers[:2], 1024]),
        ("scan_ul1_fp32", True, [*buffers, 32]),
    ]
    assert_trace_equals_log(result.launches, tasks)
    assert result.events("finding") == []
