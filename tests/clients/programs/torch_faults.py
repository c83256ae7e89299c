"""Faults inside the pool, each beside correct code that looks like it. Each function starts from an empty pool."""

import os

import torch
from stamping import allocate, stamp, stamp_range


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


for scene in into_padding, into_a_neighbour, after_a_free, unwritten, after_the_pool_let_go:
    scene()
    torch.hipdev.empty_cache()
