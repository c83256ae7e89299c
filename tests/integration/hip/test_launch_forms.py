"""Each way to launch a kernel, run at once and under capture: watched, edited, swapped and given a scratch buffer."""

import pytest

from tests.bed import hip
from tests.integration.hip import call_table
from tests.integration.hip.bench import ELEMENTS, NEW, READER, Bench, as_run, built_in, exports

EVERY_FORM = "launches plain captured"
REFUSED_IN_CAPTURE_BY_HIP_7 = ["hipLaunchCooperativeKernelMultiDevice", "hipExtLaunchMultiKernelMultiDevice"]
MEMINFO_BUMP = "_Z4bumpcPfiPj"


@pytest.fixture(scope="module", params=hip.EVERY_VERSION)
def bench(request, tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("forms"), request.param)


@pytest.fixture(scope="module")
def bare(bench):
    return bench.bare(EVERY_FORM)


def test_every_form_is_seen_and_left_alone(bench, bare):
    outcome = bench.watched(EVERY_FORM, hook=READER)
    assert (outcome.lines, outcome.steps) == (bare.lines, bare.steps)
    outcome.assert_trace_equals_packets()
    assert {launch["shared_memory"] for launch in as_run(outcome.launches)} == {128}

    plain = outcome.results[: len(outcome.results) // 2]
    calls = [launch["call"] for launch in outcome.launches[: len(plain)]]
    assert calls == [name.replace("hipGetFuncBySymbol", "hipModuleLaunchKernel") for name, _ in plain]
    assert outcome.notes["launch"] == [[[0], [step]] for _, step in plain]
    in_table = {line.name for line in call_table.lines() if line[::4] == ("HIP", "launches")}
    untried = in_table - {*calls, "hipConfigureCall", "hipSetupArgument"}
    assert untried.isdisjoint(exports(bench.version))

    # A form that the runtime does not capture has the same result under capture as without.
    uncaptured = [name for name, step in outcome.results[len(plain) :] if (name, step) in plain]
    assert ("hipLaunchCooperativeKernel" in uncaptured) == (bench.version != NEW)
    assert uncaptured
    refused = [name for name, result in outcome.results if not result]
    assert refused == (REFUSED_IN_CAPTURE_BY_HIP_7 if bench.version == NEW else [])
    assert [line.split()[6].rstrip(":") for line in outcome.messages] == list(dict.fromkeys(uncaptured))


def test_an_edit_reaches_the_kernel_through_every_form(bench, bare):
    hook = """
        @interpose.on_launch
        def triple(launch):
            launch.args[0].typed *= 3
    """
    outcome = bench.watched(EVERY_FORM, hook=hook)
    assert outcome.results == [(name, 3 * result) for name, result in bare.results]
    assert outcome.steps == [3 * step for step in bare.steps]
    outcome.assert_trace_equals_packets()


def test_another_geometry_reaches_the_device_through_every_form(bench, bare):
    hook = """
        @interpose.on_launch(in_graphs=False)
        def reshape(launch):
            launch.grid, launch.block, launch.shared_memory = 9, (32, 1), 512
    """
    outcome = bench.watched(EVERY_FORM, hook=hook)
    assert outcome.lines == bare.lines
    outcome.assert_trace_equals_packets()
    calls = [launch["call"] for launch in as_run(outcome.launches)]
    sizes = [(each["grid"][0], each["workgroup"][0], each["lds"]) for each in outcome.packets]
    unchanged = {call for call, size in zip(calls, sizes, strict=True) if size != (9 * 32, 32, 512)}
    assert "hipLaunchByPtr" in unchanged
    assert unchanged <= {"hipLaunchByPtr", "hipGraphLaunch"}
    assert sizes.count((256, 64, 128)) <= 3
    assert "the geometry of hipLaunchByPtr was given by an earlier call" in outcome.stderr


def test_a_grid_for_one_execution_of_a_graph_counts_blocks_in_every_form(bench, bare):
    hook = """
        @interpose.on_launch
        def reshape(launch):
            if launch.graph:
                launch.grid = 9
                launch.annotate("call", launch.call)
    """
    outcome = bench.watched(EVERY_FORM, hook=hook)
    assert outcome.lines == bare.lines
    assert "hipExtModuleLaunchKernel" in outcome.notes["call"] or bench.version == "5.2.3"  # which cannot capture it
    grids = [packet["grid"][0] for packet in outcome.packets]
    assert (set(grids), grids.count(9 * 64)) == ({256, 9 * 64}, len(outcome.notes["call"]))
    totals = [event["counts"] for event in outcome.result.events("counts")][-1]
    assert totals["changes to one execution of a graph's kernel, which trace does not show"] == grids.count(9 * 64)


def test_a_swap_reaches_the_device_through_every_form(bench, bare):
    outcome = bench.watched(EVERY_FORM, config=built_in("swap", "FIXED"))
    assert outcome.results == [(name, -result) for name, result in bare.results]
    assert [packet["lds"] for packet in outcome.packets] == [128] * len(bare.packets)
    outcome.assert_trace_equals_packets()


def test_meminfo_is_written_through_every_form(bench, bare):
    outcome = bench.watched(EVERY_FORM, config=built_in("meminfo", "MEMINFO", size="2 * blocks"))
    assert outcome.lines == bare.lines
    assert {packet["kernel"] for packet in outcome.packets} == {MEMINFO_BUMP}
    outcome.assert_trace_equals_packets()
    # A kernel that ran although its stream was being captured cannot be waited for.
    plain, captured = bare.steps[: len(bare.lines) // 2], bare.steps[len(bare.lines) // 2 :]
    in_graphs = [step for step in captured if captured.count(step) == 2]
    assert outcome.meminfo == [[step, ELEMENTS] for step in plain + in_graphs]


def test_skipping_and_a_grid_of_work_items(bench):
    hook = """
        @interpose.on_launch
        def skip(launch):
            if launch.work_items:
                launch.annotate("grid", [launch.work_items, launch.grid])
            if launch.args[0].value > 1:
                launch.skip()
    """
    outcome = bench.watched("launches partial-block nested plain", hook=hook)
    ran = [(name, result) for name, result in outcome.results if result]
    assert ran[:3] == [("partial-block", 1), ("outer", 1), ("hipLaunchKernel", 1)]
    assert [name for name, _ in ran[3:]] == [name for name, _ in outcome.results if name.endswith("MultiDevice")]
    assert "MultiDevice cannot be skipped" in outcome.messages[0]
    assert len(outcome.packets) == len(ran)
    assert outcome.notes["grid"][0] == [outcome.packets[0]["grid"], [4, 1, 1]] == [[ELEMENTS, 1, 1], [4, 1, 1]]
