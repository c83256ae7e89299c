"""A CANN reset takes graphs and memory away unnamed. The stand-in frees nothing, so these drive the agent alone."""

from unittest.mock import Mock

from interpose.agent.graphs import Graphs
from interpose.agent.scratch import Lease, free
from interpose.runtimes.cann.adapter import ApplicationDevice, CannAdapter
from interpose.runtimes.shim import Call, GraphChange

GRAPH, STREAM = 1, 7


def capture(graphs):
    member = Mock(call=Call(graph=GRAPH), leases=())
    graphs.add(member, CannAdapter(Mock(), 1), Mock(), STREAM)
    return member


def end_capture(graphs):
    graphs._process.shim.entry_of.return_value.variety = GraphChange.END_CAPTURE
    graphs._process.shim.stream_of.return_value = STREAM
    graphs.change(Mock(status=0))


def kernels(graphs):
    return graphs[GRAPH].members


def test_a_new_graph_does_not_inherit_the_kernels_of_one_that_a_reset_took():
    graphs = Graphs(Mock())
    old = capture(graphs)
    end_capture(graphs)
    graphs.note_reset()
    assert kernels(graphs) == [old]  # it may have been another context's reset
    new = [capture(graphs), capture(graphs)]
    assert kernels(graphs) == new


def test_a_capture_goes_on_through_another_contexts_reset():
    graphs = Graphs(Mock())
    first = capture(graphs)
    graphs.note_reset()
    second = capture(graphs)
    assert kernels(graphs) == [first, second]


def test_scratch_from_before_a_reset_is_not_freed_after_it():
    adapter, call = CannAdapter(Mock(), 1), Mock(return_value=0)
    adapter._devices[1] = device = ApplicationDevice(call, 0)
    free([Lease(device, 4096, 8)])
    adapter.reset()
    free([Lease(device, 8192, 8)])
    call.assert_called_once_with("rtFree", 4096)
