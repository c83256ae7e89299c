"""A second thread's step is put at the worst moment of the first one's."""

import threading
from types import SimpleNamespace
from unittest.mock import Mock

import interpose
from interpose.agent.graphs import Graphs
from interpose.agent.scratch import Lease, Scratch
from interpose.checks.bounds import Bounds
from interpose.runtimes.hip.adapter import HipAdapter
from interpose.runtimes.shim import PER_THREAD_STREAM, Call, Entry


def test_bounds_does_not_repair_a_zone_that_was_freed_while_it_was_read(tmp_path):
    bounds, memory = Bounds(interpose.Options({}, tmp_path)), Mock()
    allocation = interpose.Allocation(1, 1 << 20, 64, "device", 0, guard=4096)
    call = Mock(size=64, allocation=allocation, call_site="main")
    memory.block_size = call.memory.block_size = 1
    list(bounds.on_allocate(call))
    call.memory.read.side_effect = lambda address, size: bytearray(call.memory.write.call_args.args[1])

    def read_the_next_owners_data(address, size):
        bounds.on_free(call)
        return bytearray(size)

    memory.read.side_effect = read_the_next_owners_data
    assert bounds._damages(memory, allocation) == []
    assert memory.read.called and not memory.write.called


def test_a_captured_launch_keeps_its_scratch_while_another_graph_is_destroyed():
    graphs, device = Graphs(Mock()), Mock(was_reset=False)
    member = Mock(call=Call(graph=1, node=5), leases=(Lease(device, 4096, 8),))
    # Placing a node drops its graph's plan, which is where the other thread gets its turn.
    graphs[1].plan = object()
    graphs._process.shim.agent = SimpleNamespace(forget_plans=lambda: graphs._destroy(2))
    graphs.add(member, HipAdapter(Mock(), 1), Entry("hipLaunchKernel", "hip", 0, 0), 0)
    device.free.assert_not_called()
    graphs._destroy(1)
    device.free.assert_called_once_with(4096)


def test_a_wait_for_the_per_thread_stream_releases_no_other_threads_scratch():
    scratch, lease, taken = Scratch(), Lease(Mock(), 4096, 8), []
    scratch.hold([lease], PER_THREAD_STREAM)
    other = threading.Thread(target=lambda: taken.append(scratch.take_held(lease.device, PER_THREAD_STREAM)))
    other.start()
    other.join()
    assert (taken, scratch.take_held(lease.device, PER_THREAD_STREAM)) == ([[]], [lease])
