"""Every hook sees one kernel of a graph, with the memory just before and just after it."""

import json
import re
from pathlib import Path

import interpose
from tests.bed import product
from tests.bed.cache import check, tool

AROUND = """
    @interpose.on_launch
    def around(launch):
        x = launch.args[0].buffers[0]
        before = float(x.array("float32", 1)[0])  # this raises while the launch is being captured
        yield
        launch.annotate("x", [launch.kernel.label, before, float(x.array("float32", 1)[0])])
"""
CHAIN = [["add_one", 0, 1], ["spoil", 1, 2], ["mend", 2, 2], ["add_one", 2, 3], ["spoil", 3, 6], ["mend", 6, 6]]
CHAIN += [["add_one", 6, 7], ["spoil", 7, 14], ["mend", 14, 14]]


def messages(result):
    return [event["message"] for kind in ("warning", "finding") for event in result.events(kind)]


def first_element(dump, when):
    return interpose.Dump(dump).array(0, "float32", after=when == "after")[0]


def test_a_hook_without_graph_code_sees_each_kernel(every_device):
    result = every_device.run("chain", hook=AROUND)
    assert (result.stdout, messages(result), result.notes["x"]) == ("14\n", [], CHAIN)
    assert "9 launches of 3 kernels (with those of 3 graph launches)" in result.stderr


def test_copies_fills_branches_and_updates_run_as_without_us(device):
    result = device.run("mixed", hook=AROUND)
    assert result.stdout == device.bare("mixed").stdout == "1110\n1120\n"
    assert messages(result) == []
    steps = [[["add", 0, n], ["add", n, n + 100], ["add_one", n, n + 1], ["add", n + 100, n + 1100]] for n in (10, 20)]
    assert sorted(result.notes["x"]) == sorted(steps[0] + steps[1])


def test_other_nodes_run_as_they_were_last_set(any_hip):
    result = any_hip.run("other_nodes", hook=AROUND)
    assert (result.stdout, messages(result)) == ("host 11\n100\nother host 12\n103\n", [])
    assert [values for _, *values in result.notes["x"]] == [[1, 11], [0, 100], [2, 12], [3, 103]]


def test_a_copy_runs_as_it_was_last_set(new_hip):
    result = new_hip.run("changed_copy", hook=AROUND)
    assert (result.stdout, messages(result)) == (new_hip.bare("changed_copy").stdout, [])
    assert result.notes["x"] == [["add", 1, 11], ["add", 2, 12]]


def test_hip_5_2_shows_a_graph_with_a_copy_as_a_whole(old_hip):
    result = old_hip.run("changed_copy", hook=AROUND)
    (warning,) = messages(result)
    assert "HIP before 5.4" in warning
    assert (result.stdout, result.notes["x"][0]) == (old_hip.bare("changed_copy").stdout, ["add", 0, 11])


def test_a_change_that_cannot_enter_python_still_takes_effect(new_hip, tmp_path):
    hook = """
        import os, time

        @interpose.on_launch("add")
        def watch(launch):
            launch.annotate("whole", launch.spans_graph)

        @interpose.on_launch("mend")
        def stay(launch):
            open("in the hook", "w").close()
            while not os.path.exists("changed"):
                time.sleep(0.01)
    """
    check(tool("gcc"), "-shared", "-fPIC", Path(__file__).with_name("constructor.c"), "-o", tmp_path / "constructor.so")
    result = new_hip.run("changed_by_constructor", hook=hook)
    assert (result.stdout, result.notes["whole"][-1]) == ("15\n", True)
    assert "a change to it could not be followed" in result.stderr


def test_a_call_that_waits_for_its_graph(npu):
    result = npu.run("blocking", hook=AROUND)
    assert (result.stdout, messages(result), result.notes["x"]) == ("14\n", [], CHAIN)


def test_the_second_execution_is_dumped_and_replays(device):
    result = device.run("chain", "--dump", "spoil", "--skip", "1")
    (dump,) = result.dumps
    assert (result.stdout, first_element(dump, "before"), first_element(dump, "after")) == ("14\n", 3, 6)
    manifest = product.manifest(dump)
    assert (manifest["left_out"], manifest["captured"], manifest["graph_launch"]) == ([], False, 4)
    assert device.command("show", dump).stdout.splitlines()[0].endswith(" [in graph launch #4]")
    replayed = device.command("replay", dump)
    assert (replayed.returncode, replayed.stdout.splitlines()[-1]) == (0, "equal: 1 buffer, compared bit for bit")


def test_each_kernel_is_dumped_once(new_hip):
    dumps = new_hip.run("chain", "--dump", "*").dumps
    assert [
        [product.manifest(d)["demangled"].partition("(")[0], first_element(d, "before"), first_element(d, "after")]
        for d in dumps
    ] == CHAIN[:3]


def test_nan_names_the_kernel_whose_nan_is_overwritten(device):
    (finding,) = device.run("chain", "--check", "nan").events("finding")
    assert "spoil" in finding["kernel"]
    assert re.fullmatch(r"in graph launch #3, .* got 1 NaN, the first at index 5; .*", finding["message"])


def test_diff_finds_the_first_kernel_that_differs_in_a_graph(device):
    plain, graph = (device.run(scenario, "--trace", "--digest", "*") for scenario in ("without_graph", "chain"))
    same = device.command("diff", plain.folder, graph.folder)
    assert (same.returncode, same.stderr) == (0, ""), same.stdout
    hook = """
        @interpose.on_launch("spoil", skip=1, count=1)
        def disturb(launch):
            yield
            launch.args[0].buffers[0].write(bytes(4))
    """
    disturbed = device.run("chain", "--trace", "--digest", "*", hook=hook)
    report = json.loads(device.command("diff", plain.folder, disturbed.folder, "--json").stdout)
    assert re.search(r'"#4 spoil.*"#1 spoil', json.dumps(report)), report


def test_with_sync_a_crash_names_its_kernel(device):
    result = device.run("fault", "--sync")
    (crash,) = json.loads(device.command("show", result.folder, "--json").stdout)["crashes"]
    assert (crash["culprit"]["index"], crash["culprit"]["member"]) == (3, 1)
    assert "--dump add_far --keep-last" in result.stderr
    caught = device.run("fault", "--sync", "--dump", "add_far", "--keep-last", "3")
    assert [first_element(dump, "before") for dump in caught.dumps] == [1]
    assert "to catch the inputs" not in caught.stderr


def test_a_graph_that_waits_for_the_host_goes_on_without_hooks(npu):
    result = npu.run("held_up", hook=AROUND, config="wait_timeout = 0.3\n")
    assert (result.stdout, result.notes["x"]) == ("2\n", [["add_one", 0, 1]])
    assert "since their graph failed or stalled before them: 1" in result.stderr


def test_a_graph_that_points_into_reused_memory_is_found(device):
    (finding,) = device.run("stale", "--check", "pointers").events("finding")
    pattern = r"in graph launch #2, \S+ points into alloc1 .*, which was freed at (.*), after the capture at (.*); "
    assert re.fullmatch(pattern + r"the address is now in alloc\d+ .*, allocated at (.*)", finding["message"]), finding


def test_a_graph_with_no_watched_kernel_is_launched_as_it_is(device):
    """The devices' logs show every task and packet."""

    def shape():
        lines = [json.loads(line) for line in device.log.read_text().splitlines()]
        device.log.unlink()
        return [[each.get(key) for key in ("kernel", "call", "task", "barrier")] for each in lines]

    device.bare("chain")
    bare = shape()
    assert device.run("chain", "--dump", "other").stdout == "14\n"
    assert shape() == bare


def test_a_file_with_a_graph_hook_does_not_see_kernels_twice(new_hip):
    hook = """
        @interpose.on_launch(count=1)
        def one(launch):
            launch.annotate("captured", launch.captured)

        @interpose.on_graph_launch
        def whole(graph):
            yield
            graph.annotate("x", float(graph.launches[0].args[0].array("float32", 1)[0]))
    """
    result = new_hip.run("chain", "--check", "nan", hook=hook)
    assert result.notes == {"captured": [True] * 3, "x": [2, 6, 14]}


def test_a_graph_hook_sees_the_nodes_and_their_edges(any_hip):
    hook = """
        @interpose.on_graph_launch
        def shape(graph):
            x = graph.launches[0].args[0].value
            kernels = [launch.kernel.label for launch in graph.launches]
            names = [node.kind if node.kernel is None else kernels[node.kernel] for node in graph.nodes]
            earlier = [sorted(names[position] for position in node.after) for node in graph.nodes]
            graph.annotate("edges", sorted(zip(names, earlier)))
            written = [node.writes for node in graph.nodes]
            graph.annotate("written", [each and [each.start - x, len(each)] for each in written])
    """
    notes = any_hip.run("mixed", hook=hook).notes
    edges = [["fill", []], ["add", ["fill"]], ["copy", ["add"]], ["add", ["copy"]], ["add_one", ["copy"]]]
    assert notes["edges"][0] == sorted([*edges, ["copy", ["add", "add_one"]], ["add", ["copy"]]])
    fill, *_, last_copy, _ = notes["written"][0]
    assert fill == [0, 1024]
    assert last_copy == (None if any_hip.name.startswith("5.") else fill)


def test_a_change_at_the_capture_is_not_made_twice(device):
    hook = """
        @interpose.on_launch("add")
        def double(launch):
            launch.args[1].typed *= 2
    """
    result = device.run("mixed", hook=hook)
    assert (result.stdout, messages(result)) == ("2220\n2240\n", [])


def test_one_execution_is_changed_or_skipped(any_hip):
    hook = """
        @interpose.on_launch("add", skip=1, count=1)
        def leave_out(launch):
            if not launch.captured:
                launch.skip()

        @interpose.on_launch("add", skip=2, count=1)
        def change(launch):
            launch.args[1].typed = 50
    """
    result = any_hip.run("other_nodes", hook=hook)
    assert (result.stdout, messages(result)) == ("host 11\n0\nother host 52\n103\n", [])


def test_cann_refuses_a_change_to_one_execution(npu):
    hook = '@interpose.on_launch("spoil", skip=1)\ndef leave_out(launch):\n    launch.skip()'
    result = npu.run("chain", hook=hook)
    (message,) = messages(result)
    assert result.stdout == "14\n"
    assert "only by a hook that also changed it when it was captured" in message


def assert_spans_the_graph(device, scenario, reason):
    result = device.run(scenario, "--dump", "spoil")
    (dump,), (warning,) = result.dumps, messages(result)
    assert reason in warning
    assert (first_element(dump, "before"), product.manifest(dump)["spans_graph"]) == (0, True)
    replayed = device.command("replay", dump)
    assert (replayed.returncode, "differs" in replayed.stdout) == (0, False), replayed.stdout
    assert "spans the whole graph" in replayed.stdout


def test_a_graph_with_memory_of_its_own_is_seen_as_a_whole(new_hip):
    assert_spans_the_graph(new_hip, "own_memory", "allocates or frees memory")


def test_a_chip_that_cannot_pause_a_graph_shows_it_as_a_whole(npu):
    npu.env["NPU_WITHOUT_VALUE_TASKS"] = "1"
    assert_spans_the_graph(npu, "chain", "cannot pause a graph")


def test_kernels_that_share_a_task_group_are_seen_with_the_whole_graph(npu):
    result = npu.run("shared_group", hook=AROUND)
    assert result.notes["x"] == [["add_one", 0, 1], ["spoil", 0, 2], ["mend", 0, 2]]
    assert "kernels whose hooks spanned a whole graph: 2" in result.stderr
