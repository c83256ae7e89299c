"""A dump's arguments as values that do not depend on addresses."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

from interpose.model import formatting
from interpose.model.manifest import Manifest
from interpose.model.memory import Allocation
from interpose.text import json_number


def locator(manifest: Manifest) -> formatting.Locate:
    numbered = {
        Allocation(
            each.allocation_serial, each.allocation_address, each.allocation_size, "device", manifest.launch.device
        )
        for each in manifest.buffers
        if not each.variable
    }
    allocations = sorted(numbered, key=lambda allocation: allocation.address)

    def locate(address: int) -> Allocation | None:
        position = bisect_right(allocations, address, key=lambda allocation: allocation.address) - 1
        return allocations[position] if position >= 0 and address <= allocations[position].end else None

    return locate


def without_addresses(manifest: Manifest) -> bytes:
    """The argument block with 1 for each pointer that was followed, and 0 in the words that the runtime fills."""
    data = bytearray(manifest.launch.arguments.data)
    filled = [offset for offset, _ in manifest.launch.arguments.patches]
    filled += [slot.offset for slot in manifest.launch.slots if slot.is_runtime_address]
    words = {pointer.offset: 1 for pointer in manifest.argument_pointers} | dict.fromkeys(filled, 0)
    for offset, word in words.items():
        data[offset : offset + 8] = word.to_bytes(8, "little")
    return bytes(data)


def leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Every number in a struct or array, under a name such as tiling.lengths[2]."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(f"{name}.{key}", item)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from leaves(f"{name}[{index}]", item)
    else:
        yield name, as_json(value)


def as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, bytes):
        return value.hex()
    return None if value is None else json_number(value)
