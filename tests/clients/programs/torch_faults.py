"""Faults inside the pool, each beside correct code that looks like it. Each function starts from an empty pool."""

import os

import torch
from stamping import allocate, begin_capture, end_capture, run_graph, stamp, stamp_range


def ones(*shape):
    return torch.ones(shape, device="hipdev")


def into_padding():
    x = torch.zeros(8, 30, device="hipdev")
    x + x
    os.environ["HIPDEV_OVERRUN"] = "1"
    x.flatten() + x.flatten()
    del os.environ["HIPDEV_OVERRUN"]


def into_a_neighbour():
    first, second = ones(128), ones(4, 32)
    stamp(first.data_ptr(), 128, 7)
    stamp(first[:10].data_ptr(), 100, 8)  # past the view, but that is the extension's own affair
    stamp(first.data_ptr(), 131, 9)
    assert second[0, :4].tolist() == [9, 9, 9, 1]


def through_a_part_of_a_storage():
    """Correct. The tensor's storage starts where its block does, but is shorter, as from_blob's can be."""
    whole = torch.UntypedStorage(1024, device="hipdev")
    torch.empty(0, device="hipdev").set_(whole[:64], 0, (16,), (1,)).as_strided_((4, 4), (4, 1))
    stamp(whole.data_ptr(), 256, 1)


def after_a_free():
    kept, gone = ones(128), ones(5, 7)
    address = gone.data_ptr()
    del gone
    stamp_range(kept.data_ptr(), kept.data_ptr() + 512)  # the end of the one is the start of the other
    stamp_range(address, address + 8)


def after_the_pool_let_go():
    address = ones(100).data_ptr()
    torch.hipdev.empty_cache()
    own = allocate(2 << 20)
    assert own == address
    stamp(own, 1000, 1)


def unwritten():
    ones(100)
    torch.empty(100, device="hipdev") * 2


class Logarithm(torch.nn.Module):
    def forward(self, x):
        return (x * -1).log()


def in_a_graph():
    with torch.Stream() as stream:
        x = ones(3, 4)
        assert begin_capture(stream.stream_id) == 0
        Logarithm()(x)  # both results go back to the pool, while the graph keeps their addresses
        graph = end_capture(stream.stream_id)
        assert graph and run_graph(graph, stream.stream_id) == 0


def in_a_stale_graph():
    with torch.Stream() as stream:
        x, large = ones(100), torch.ones(1 << 22).to("hipdev")
        assert begin_capture(stream.stream_id) == 0
        x.mul_(large[:100])  # the kernel gets this pointer inside a struct
        graph, address = end_capture(stream.stream_id), large.data_ptr()
        del large
        torch.hipdev.empty_cache()
        successor = torch.ones(1 << 22).to("hipdev")
        assert successor.data_ptr() == address and run_graph(graph, stream.stream_id) == 0


def backward():
    x = torch.zeros(6, device="hipdev", requires_grad=True)
    x.sqrt().backward(torch.zeros(6, device="hipdev"))


plain = into_padding, into_a_neighbour, after_a_free, unwritten, after_the_pool_let_go
# A kernel gets a finding only once, so the correct use of stamp comes first.
for scene in through_a_part_of_a_storage, *plain, in_a_graph, in_a_stale_graph, backward:
    scene()
    torch.hipdev.empty_cache()
