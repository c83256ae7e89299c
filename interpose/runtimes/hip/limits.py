"""HIP's limits on a launch, as in ihipLaunchKernel_validate and its callers."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from interpose.model.limits import Limits

if TYPE_CHECKING:
    from interpose.binaries import KernelCode

_EVERY_LAUNCH = Limits(has_grid=True, device_block=1024, work_items=(1 << 32) - 1)
_GRID = ((1 << 31) - 1, 1 << 16, 1 << 16)
_SHARED_MEMORY = {r"gfx95\w": 160 << 10, r"gfx125\w": 320 << 10, r"gfx([7-9]|1[0-2])\w\w": 64 << 10}


def limits(call: str, code: KernelCode | None, target: str | None) -> Limits:
    chip = (target or "").partition(":")[0]
    found = _EVERY_LAUNCH._replace(
        shared_memory=next((size for chips, size in _SHARED_MEMORY.items() if re.fullmatch(chips, chip)), None),
        grid=_GRID if call == "hipModuleLaunchKernel" or chip.startswith("gfx12") else None,
    )
    if code is None:
        return found
    found = found._replace(
        kernel_block=code.max_block_size,
        required_block=code.required_block,
        whole_blocks=code.whole_blocks,
        static_shared_memory=code.shared_memory,
    )
    if code.parameters is None:
        return found
    end = max((parameter.offset + parameter.size for parameter in code.parameters), default=0)
    # Kernels in assembly name their parameters. rocBLAS passes those more than they declare, and HIP drops the rest.
    if any(parameter.name for parameter in code.parameters):
        return found._replace(argument_size=end)
    # Callers pass a struct, which is padded to the alignment of its members.
    alignment = 16 if any(each.size % 16 == each.offset % 16 == 0 for each in code.parameters) else 8
    return found._replace(argument_size=end, padded_argument_size=end + -end % alignment)
