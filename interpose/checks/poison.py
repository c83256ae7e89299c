"""Fills fresh device memory with NaNs that the nan check knows for "never written"."""

from collections.abc import Iterator

import interpose
from interpose.checks.unwritten import poison_at

_CHUNK_SIZE = 4 << 20


@interpose.on_allocate
def poison(call: interpose.AllocationCall) -> Iterator[None]:
    yield
    allocation = call.allocation
    if allocation is None or allocation.kind == "pinned":
        return
    if allocation.kind == "mapped":
        call.count("mappings left without poison, since they may hold data")
        return
    _fill(call, allocation)


@interpose.on_block
def poison_again(call: interpose.AllocationCall) -> None:
    """A pool hands out memory that earlier tensors have written."""
    if call.allocation:
        _fill(call, call.allocation)


def _fill(call: interpose.AllocationCall, allocation: interpose.Allocation) -> None:
    try:
        for address in range(allocation.address, allocation.end, _CHUNK_SIZE):
            call.memory.write(address, poison_at(address, min(_CHUNK_SIZE, allocation.end - address)))
    except interpose.Error as error:
        call.warn(f"poison could not fill an allocation: {error}")
        call.count("allocations left without poison")
