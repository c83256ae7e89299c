"""What a kernel, its device and the runtime allow a launch. `--check launch` and the run's summary both ask here."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from interpose.model.record import Dimensions
from interpose.text import dimensions


class Limits(NamedTuple):
    """None means that there is no such limit, or that it is unknown."""

    #: Whether the call has a grid at all.
    has_grid: bool = False
    #: Work-items in a block: on the device, and in this build of the kernel.
    device_block: int | None = None
    kernel_block: int | None = None
    required_block: Dimensions | None = None
    #: Whether the kernel was built for grids with only whole blocks.
    whole_blocks: bool = False
    #: Bytes for each block on the device, and how many of them the kernel's own variables take.
    shared_memory: int | None = None
    static_shared_memory: int | None = None
    #: Work-items in one dimension.
    work_items: int | None = None
    #: Blocks in each dimension. Only some versions of the runtime have this limit.
    grid: Dimensions | None = None
    #: Blocks in the whole grid.
    blocks: int | None = None
    #: The same for a kernel whose blocks wait for each other, so that each needs a core.
    cores: int | None = None
    #: The bytes of the kernel's parameters, and the most that a caller has reason to pass.
    argument_size: int | None = None
    padded_argument_size: int | None = None

    def broken_by(
        self, grid: Dimensions, block: Dimensions, shared_memory: int = 0, work_items: Dimensions | None = None
    ) -> dict[str, str]:
        """A sentence with both numbers for each limit that this geometry breaks, by the limit's name."""
        if not self.has_grid:
            return {}
        for name, sizes in ("block", block), ("grid", work_items or grid):
            if 0 in sizes:
                return {"has_grid": f"the {name} is {dimensions(sizes)}, and each size must be at least 1"}
        return dict((*self._of_block(block, shared_memory), *self._of_grid(grid, block, work_items)))

    def _of_block(self, block: Dimensions, shared_memory: int) -> Iterator[tuple[str, str]]:
        size = math.prod(block)
        has = f"the block of {dimensions(block)} has {size:,} work-items"
        if self.device_block and size > self.device_block:
            yield "device_block", f"{has}, and the device allows {self.device_block:,}"
        elif self.kernel_block and size > self.kernel_block:
            yield "kernel_block", f"{has}, and the kernel was built for at most {self.kernel_block:,}"
        elif self.required_block and block != self.required_block:
            needed = dimensions(self.required_block)
            yield "required_block", f"the block is {dimensions(block)}, and the kernel needs {needed}"
        static = self.static_shared_memory or 0
        if self.shared_memory and static + shared_memory > self.shared_memory:
            parts = f" ({static:,} static and {shared_memory:,} dynamic)" if static else ""
            needs = f"a block needs {static + shared_memory:,} bytes of shared memory{parts}"
            yield "shared_memory", f"{needs}, and the device has {self.shared_memory:,}"

    def _of_grid(self, grid: Dimensions, block: Dimensions, work_items: Dimensions | None) -> Iterator[tuple[str, str]]:
        for at, axis in enumerate("xyz"):
            items = work_items[at] if work_items else grid[at] * block[at]
            has = f"the grid has {items:,} work-items in {axis}"
            if self.work_items and items > self.work_items:
                has += f" ({grid[at]:,} blocks of {block[at]:,})"
                yield "work_items", f"{has}, and the limit is {self.work_items:,}"
            elif self.grid and grid[at] > self.grid[at]:
                yield "grid", f"the grid has {grid[at]:,} blocks in {axis}, and the limit is {self.grid[at]:,}"
            elif self.whole_blocks and items > block[at] and items % block[at]:
                yield "whole_blocks", f"{has}, and the kernel was built for a multiple of its block's {block[at]:,}"
        has = f"the launch has {math.prod(grid):,} blocks"
        if self.blocks and math.prod(grid) > self.blocks:
            yield "blocks", f"{has}, and the limit is {self.blocks:,}"
        elif self.cores and math.prod(grid) > self.cores:
            yield "cores", f"{has} that wait for each other, and the device has {self.cores:,} cores for them"
