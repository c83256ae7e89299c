"""torch_races.py DEVICE: two mistakes with streams, each followed by its correction."""

import sys

import torch

device = sys.argv[1]
if device == "npu":
    import torch_npu  # noqa: F401

main, side = torch.accelerator.current_stream(), torch.Stream()
source = torch.ones(256).to(device)


def read_on_the_side(*, waits):
    made = source + source  # made
    if waits:
        side.wait_stream(main)
    with side:
        made * source  # read too early
    torch.accelerator.synchronize()


def drop_while_in_use(*, tells_the_pool):
    dropped = source + source
    address = dropped.data_ptr()
    side.wait_stream(main)
    with side:
        dropped * source  # still in use
    if tells_the_pool:
        dropped.record_stream(side)
    del dropped
    successor = source - source  # reuses the block
    assert tells_the_pool or successor.data_ptr() == address
    torch.accelerator.synchronize()


def write_halves_of_one_tensor():
    halves = torch.zeros(2, 256).to(device)
    with side:
        halves[0].add_(source)
    halves[1].add_(source)
    torch.accelerator.synchronize()


read_on_the_side(waits=False)
read_on_the_side(waits=True)
drop_while_in_use(tells_the_pool=False)
drop_while_in_use(tells_the_pool=True)
write_halves_of_one_tensor()
