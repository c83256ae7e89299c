"""Each graph launch is recorded with the kernels that the runtime then submits."""

from tests.bed import product
from tests.integration.hip.bench import ELEMENTS, OLD, READER, as_run, built_in, code

SCENARIOS = "graphs captured added changed read_back cloned nested updated reused invalidated"
NEWER_SCENARIOS = "other_child disabled per_thread into_graph"


def everything(bench):
    return SCENARIOS if bench.version == OLD else f"{SCENARIOS} {NEWER_SCENARIOS}"


def test_graphs_are_followed_through_every_change(every_bench):
    outcome = every_bench.undisturbed(everything(every_bench))
    assert outcome.messages == []
    graphs = [launch for launch in outcome.launches if not launch["captured"]]
    assert {launch["call"].removesuffix("_spt") for launch in graphs} == {"hipGraphLaunch"}
    assert all("is being captured" in before and before == after for before, after in outcome.notes["captured"])
    # Through any of its kernels, a graph hook sees the buffer before and after the whole graph.
    for graph, (before, after) in zip(graphs, outcome.notes["graph"], strict=True):
        steps = [int(kernel["args"][0]["hex"], 16) for kernel in graph["launches"]]
        assert after == [value + sum(steps) for value in before]
        assert len(after) == len(steps)


def test_each_kernel_is_seen_alone_through_every_change(every_bench):
    hook = READER.partition("@interpose.on_graph_launch")[0]
    outcome = every_bench.undisturbed(everything(every_bench), hook=hook)
    assert outcome.messages == []
    assert [after - before for (before,), (after,) in outcome.notes["launch"]] == outcome.steps


def test_meminfo_is_saved_for_each_kernel_of_each_graph_launch(bench):
    outcome = bench.watched(everything(bench), config=built_in("meminfo", "MEMINFO", size=8))
    outcome.assert_trace_equals_packets()
    by_index = sorted(zip((kernel["index"] for kernel in as_run(outcome.launches)), outcome.steps, strict=True))
    assert outcome.meminfo == [[step, ELEMENTS] for _, step in by_index]
    assert outcome.messages == []


def test_a_node_that_is_read_and_set_again_gets_the_applications_kernel_back(bench):
    hook = f"""
        @interpose.on_launch(count=1, in_graphs=False)
        def first(launch):
            launch.swap("{code("MEMINFO")}")
            launch.append_pointer(launch.allocate(8))
    """
    outcome = bench.watched("graphs read_back", hook=hook)
    assert [packet["kernel"] for packet in outcome.packets] == ["_Z4bumpcPfi"]
    outcome.assert_trace_equals_packets()


def test_nodes_of_any_type_are_edited_and_swapped(new_bench):
    hook = """
        @interpose.on_launch
        def tenfold(launch):
            launch.args[0].typed *= 10

        @interpose.on_graph_launch
        def too_late(graph):
            graph.launches[0].skip()
    """
    # With prepared packets, HIP 6.3 accepts hipGraphExecNodeSetParams and goes on submitting the old ones.
    unprepared = {"DEBUG_CLR_GRAPH_PACKET_CAPTURE": "0"}
    outcome = new_bench.watched("graphs any_node", hook=hook, config=built_in("swap", "FIXED"), env=unprepared)
    assert (outcome.steps, outcome.results) == ([40, 20, 30, 50, 20, 30], [("any_node", -190)])
    outcome.assert_trace_equals_packets()
    (message,) = outcome.messages
    assert "a graph's kernels cannot be changed at its launch" in message


def test_memory_that_a_graph_allocates_is_read_only_while_it_exists(new_bench):
    hook = """
@interpose.on_graph_launch
def dump(graph):
    graph.launches[0].dump()
    """
    outcome = new_bench.undisturbed("resources graph-memory", hook=READER + hook)
    states = [
        ["absent" if "exists only once" in str(each) else each for each in pair] for pair in outcome.notes["graph"]
    ]
    assert states == [["absent", [1]], ["absent", [1]], ["absent", "absent"]]
    assert ["exists only once" in str(product.manifest(dump)["left_out"]) for dump in outcome.dumps] == [True] * 3


def test_a_nodes_geometry_is_changed(new_bench):
    hook = """
        @interpose.on_launch
        def reshape(launch):
            launch.grid, launch.block = 8, 32
    """
    outcome = new_bench.watched("graphs any_node", hook=hook)
    assert {(packet["grid"][0], packet["workgroup"][0]) for packet in outcome.packets} == {(256, 32)}
    outcome.assert_trace_equals_packets()
