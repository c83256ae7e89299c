import math
import random

from interpose.model.limits import Limits
from interpose.runtimes.runtime import runtime_named

HIP = runtime_named("hip")
SIZES = (0, 1, 2, 31, 32, 33, 256, 1024, 1025, 1 << 22, (1 << 32) - 1)


def test_a_geometry_is_accepted_exactly_when_it_keeps_every_limit():
    rng = random.Random(1)
    limits = HIP.limits("hipLaunchKernel", None, "gfx942:xnack-")._replace(kernel_block=256, static_shared_memory=16)
    accepted = 0
    for _ in range(3000):
        grid, block = (tuple(rng.choice(SIZES) if rng.random() < 0.4 else 1 for _ in "xyz") for _ in range(2))
        shared = rng.choice((0, 65520, 65521))
        items = [blocks * size for blocks, size in zip(grid, block, strict=True)]
        is_right = min(items) > 0 and max(items) < 1 << 32 and math.prod(block) <= 256 and shared <= 65520
        assert (not limits.broken_by(grid, block, shared)) == is_right, (grid, block, shared)
        accepted += is_right
    assert accepted > 100


def test_shared_memory_follows_the_chip_and_is_unknown_for_a_future_one():
    chips = ("gfx908", "gfx90a", "gfx950:sramecc+", "gfx1100", "gfx1250", "gfx1300", None)
    sizes = [HIP.limits("hipLaunchKernel", None, chip).shared_memory for chip in chips]
    assert sizes == [65536, 65536, 163840, 65536, 327680, None, None]


def test_a_kernel_can_need_one_block_or_whole_blocks():
    limits = Limits(has_grid=True, required_block=(64, 1, 1), whole_blocks=True)
    assert limits.broken_by((1, 1, 1), (64, 1, 1), 0, (10, 1, 1)) == {}, "HIP shrinks a block that is the only one"
    assert limits.broken_by((2, 1, 1), (32, 1, 1), 0, (33, 1, 1)) == {
        "required_block": "the block is 32x1x1, and the kernel needs 64x1x1",
        "whole_blocks": "the grid has 33 work-items in x, and the kernel was built for a multiple of its block's 32",
    }


def test_a_call_without_a_grid_breaks_no_limit():
    assert runtime_named("cann").limits("rtKernelLaunchFwk", None, None).broken_by((0, 1, 1), (1, 1, 1)) == {}
