"""Captures, task groups and model streams."""

from tests.bed import cann
from tests.integration.cann.expected import CORRECT, TILING_BYTES, TILING_STRUCT, recorded_words

TRACE = "trace = true\n"


def test_a_graph_launch_is_recorded_with_its_kernels_as_last_updated(either):
    calls = cann.launch_calls(either.layout)
    lines = [*(f"{call} capture update" for call in calls), "aclrtLaunchKernelWithHostArgs capture update repeat=3"]
    program = cann.scenario_list(cann.add_kernel(parameters=True), lines)
    result = either.preload(program, config=TRACE)
    assert (result.stdout, result.stderr) == (CORRECT * len(lines), "")
    seen = []
    for launch in result.launches:
        kernels = launch.get("launches", [launch])
        seen += [(launch["captured"], "launches" in launch, recorded_words(kernel)[:4]) for kernel in kernels]
    assert seen == [(task["captured"], bool(task["graph"]), cann.words(task)[:4]) for task in either.tasks]
    assert len(seen) == 4 * (len(calls) + 3)


def test_a_captured_launchs_dump_holds_what_the_host_knows_and_does_not_count(npu):
    lines = ["rtKernelLaunchWithHandleV2 capture", "rtKernelLaunchWithHandleV2"]
    config = '[[hook]]\nuse = "dump"\noptions = { graphs = false }'
    result = npu.preload(cann.scenario_list(cann.add_kernel(), lines), config=config)
    assert result.stdout == CORRECT * 2
    assert [(dump / "input_tiling.bin").read_bytes() for dump in result.dumps] == [TILING_BYTES] * 2
    assert [(dump / "input_0.bin").exists() for dump in result.dumps] == [False, True]


def test_stale_device_side_tiling_is_caught(either):
    hook = """
        @interpose.on_graph_launch
        def _(graph):
            [launch] = graph.launches
            before = launch.args[2].array("float32", 4).tolist()
            if launch.tiling.totalLength != 4:
                launch.report(f"stale tiling: {launch.tiling}")
            yield
            launch.annotate("z", [before, launch.args[2].array("float32", 4).tolist()])
    """
    program = cann.python_program(cann.add_kernel(), "stale_tiling")
    result = either.preload(program, config=f'[[kernel]]\nmatch = "*"\n{TILING_STRUCT}', hook=hook)
    assert result.stdout == either.bare(program).stdout == "sums 2 4 6 8\nsums 2 0 0 0\n"
    assert result.notes["z"] == [[[0] * 4, [2, 4, 6, 8]], [[0] * 4, [2, 0, 0, 0]]]
    assert [finding["message"] for finding in result.events("finding")] == [
        "stale tiling: {'totalLength': 1, 'tileNum': 1}"
    ]


def test_a_model_stream(either):
    config = f'{TRACE}[[hook]]\nuse = "meminfo"\noptions = {{ size = 24 }}'
    result = either.preload(cann.python_program(cann.add_kernel("-DMEMINFO=5"), "model_stream"), config=config)
    assert result.stdout == "sums 2 4 6 8\n"
    (built, executed), (_, ran) = result.launches, either.tasks
    assert (built["captured"], executed["call"], ran["device_args"]) == (True, "rtModelExecute", True)
    assert [recorded_words(kernel) for kernel in executed["launches"]] == [cann.words(ran)]
    assert recorded_words(built) == cann.words(ran)[:5]
    [saved] = result.folder.glob("*/meminfo/*")
    assert saved.read_bytes()[:8] == b"\x5a" * 8
