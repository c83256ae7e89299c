"""What it takes to launch a dumped kernel again, in a replay or in an exported program."""

from __future__ import annotations

from typing import NamedTuple

from interpose.dumps.folder import DumpFolder
from interpose.dumps.manifest import Manifest
from interpose.dumps.naming import buffer_names
from interpose.errors import InputError
from interpose.runtimes.replaying import Request

#: In allocations up to this size, memory that was not saved is zeroed. In a pool that would take too long.
_LARGEST_ZEROED = 64 << 20
_OTHER_AI_CPU_CALLS = ("rtKernelLaunchEx", "rtKernelLaunchFwk", "rtFusionLaunch")


class Original(NamedTuple):
    """An allocation or a device variable of the application."""

    name: str
    address: int
    size: int
    variable: str | None
    zero_first: bool  # parts of it were not saved


def check_complete(dump: DumpFolder) -> None:
    manifest = dump.manifest
    if "cpu" in manifest.call.lower() or manifest.call in _OTHER_AI_CPU_CALLS:
        raise InputError(f"{manifest.call} launches AI CPU work, which cannot run apart from its framework")
    unsaved = any(region.truncated and not region.before for region in manifest.buffers)
    if not manifest.has_inputs or unsaved or not manifest.code:
        raise InputError(f"the dump {dump.path} is incomplete; it lacks {'; '.join(manifest.lacks) or 'its inputs'}")
    dump.check_files()


def originals(manifest: Manifest) -> list[Original]:
    found: dict[int, Original] = {}
    for region, name in zip(manifest.buffers, buffer_names(manifest), strict=True):
        whole = region.size == region.allocation_size and region.before is not None
        zero_first = not whole and region.allocation_size <= _LARGEST_ZEROED
        original = Original(name, region.allocation_address, region.allocation_size, region.variable, zero_first)
        if found.setdefault(original.address, original).size != original.size:
            raise InputError(f"the manifest gives two sizes for the allocation at {original.address:#x}")
    return list(found.values())


def request(manifest: Manifest) -> Request:
    identity = (manifest.call, manifest.kernel, manifest.tiling_key, manifest.magic)
    crashed = manifest.pid is not None and not manifest.has_outputs  # MindStudio records neither
    return Request(*identity, manifest.grid, manifest.work_items, manifest.block, manifest.shared_memory, crashed)


def runtime_slots(manifest: Manifest) -> dict[int, str]:
    """The kind of each hidden slot that the new process must fill, by offset. An overflow slot that leads to an
    ordinary allocation is relocated like any pointer."""
    relocated = {pointer.offset for pointer in manifest.pointers if pointer.holder is None}
    wanted = (slot for slot in manifest.parameters if slot.kind in ("ffts", "overflow") and slot.size == 8)
    return {slot.offset: slot.kind for slot in wanted if slot.offset not in relocated}
