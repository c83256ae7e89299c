"""CANN's limits on a launch, as in its api_error.cc and CheckBlockDim."""

from __future__ import annotations

from typing import TYPE_CHECKING

from interpose.model.limits import Limits
from interpose.model.slots import WORD

if TYPE_CHECKING:
    from interpose.binaries import KernelCode

CUBE_CORES, VECTOR_CORES = 102, 201  # attributes of a device
# A task has 16 bits for its number of blocks. Some calls refuse more, and the others drop the upper bits.
_MOST_BLOCKS = (1 << 16) - 1
_MOST_SIMT_THREADS = 2048
_WITHOUT_GRID = ("rtKernelLaunchFwk", "rtKernelLaunchEx", "rtFusionLaunch", "rtMultipleTask", "rtFftsPlus")
_ADDED_BY_CALLERS = 3 * WORD  # the overflow address, a spare word, and a buffer for printing


def limits(call: str, code: KernelCode | None) -> Limits:
    if call.startswith(_WITHOUT_GRID):
        return Limits()
    found = Limits(has_grid=True, blocks=_MOST_BLOCKS, device_block=_MOST_SIMT_THREADS if "SIMT" in call else None)
    if code is None or not code.argument_size:
        return found
    # Without a table of parameters, the size may have been rounded up to a word.
    ends = [parameter.offset + parameter.size for parameter in code.parameters or ()]
    least = max(ends) if ends else code.argument_size - WORD // 2 * (code.argument_size % WORD == 0)
    return found._replace(argument_size=least, padded_argument_size=code.argument_size + _ADDED_BY_CALLERS)


def synchronised_cores(code: KernelCode, in_batch_mode: bool) -> int | None:
    """The kind of core that each block needs for itself, if the blocks wait for each other.

    The halves of a mixed kernel wait for each other too, but within one block, so that alone says nothing.
    """
    is_mixed = code.kernel_type in ("mix_aic", "mix_aiv")
    has_one_half = is_mixed and 0 in (code.task_ratio or ())  # the usual way to ask for SyncAll
    if not (in_batch_mode or has_one_half or (code.kernel_type in ("aic", "aiv") and code.needs_sync_slot)):
        return None
    kinds = {"aic": CUBE_CORES, "mix_aic": CUBE_CORES, "aiv": VECTOR_CORES, "mix_aiv": VECTOR_CORES}
    return kinds.get(code.kernel_type or "")
