"""What reports call the parameters, pointers and buffers of a dump."""

from collections import Counter

from interpose.model.manifest import Manifest
from interpose.model.slots import slot_names

_LONGEST_PATH = 100  # a linked list would otherwise give names as long as itself


def pointer_names(manifest: Manifest) -> list[str]:
    """x for a parameter, x+8 for a pointer inside a struct, x[2] for one in a list or in the buffer x."""
    return _names(manifest)[0]


def buffer_names(manifest: Manifest) -> list[str]:
    """A buffer is named after the first pointer into it."""
    return _names(manifest)[1]


def _names(manifest: Manifest) -> tuple[list[str], list[str]]:
    slots = dict(zip((slot.offset for slot in manifest.launch.slots), slot_names(manifest.launch.slots), strict=True))
    owners = {
        position: (region.variable, region.address)
        for position, region in enumerate(manifest.buffers)
        if region.variable
    }
    members: Counter[int] = Counter()
    names = []
    for pointer in manifest.pointers:
        if pointer.holder is not None:
            owner, start = owners.get(pointer.holder, ("", 0))
            if not 0 < len(owner) < _LONGEST_PATH:
                owner, start = f"buffers[{pointer.holder}]", manifest.buffers[pointer.holder].address
            name = f"{owner}[{(manifest.buffers[pointer.holder].address + pointer.offset - start) // 8}]"
        elif pointer.slot not in slots or pointer.slot is None:
            name = slots.get(pointer.offset, f"arguments+{pointer.offset}")
        elif pointer.offset >= manifest.launch.arguments.parameters_end:
            name = f"{slots[pointer.slot]}[{members[pointer.slot]}]"
            members[pointer.slot] += 1
        else:
            name = slots[pointer.slot] + (f"+{pointer.offset - pointer.slot}" if pointer.offset != pointer.slot else "")
        names.append(name)
        owners.setdefault(pointer.buffer, (name, pointer.address))
    regions = range(len(manifest.buffers))
    return names, [owners[position][0] if position in owners else f"buffers[{position}]" for position in regions]
