"""A second thread's step is put at the worst moment of the first one's."""

import threading
from unittest.mock import Mock

import interpose
from interpose.agent.scratch import Lease, Scratch
from interpose.checks.bounds import Bounds
from interpose.runtimes.shim import PER_THREAD_STREAM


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


def test_a_wait_for_the_per_thread_stream_releases_no_other_threads_scratch():
    scratch, lease, taken = Scratch(), Lease(Mock(), 4096, 8), []
    scratch.hold([lease], PER_THREAD_STREAM)
    other = threading.Thread(target=lambda: taken.append(scratch.take_held(lease.device, PER_THREAD_STREAM)))
    other.start()
    other.join()
    assert (taken, scratch.take_held(lease.device, PER_THREAD_STREAM)) == ([[]], [lease])
