"""A CANN reset takes memory away unnamed. The stand-in frees nothing, so this drives the agent alone."""

from unittest.mock import Mock

from interpose.agent.scratch import Lease, free
from interpose.runtimes.cann.adapter import ApplicationDevice, CannAdapter


def test_scratch_from_before_a_reset_is_not_freed_after_it():
    adapter, call = CannAdapter(Mock(), 1), Mock(return_value=0)
    adapter._devices[1] = device = ApplicationDevice(call, 0)
    free([Lease(device, 4096, 8)])
    adapter.reset()
    free([Lease(device, 8192, 8)])
    call.assert_called_once_with("rtFree", 4096)
