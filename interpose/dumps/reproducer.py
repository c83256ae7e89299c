"""What it takes to launch a dumped kernel again, in a replay or in an exported program."""

from __future__ import annotations

from typing import NamedTuple

from interpose.dumps.folder import DumpFolder
from interpose.dumps.naming import buffer_names
from interpose.errors import InputError
from interpose.model.manifest import Manifest
from interpose.runtimes.runtime import runtime_named

#: In allocations up to this size, memory that was not saved is zeroed. In a pool that would take too long.
_LARGEST_ZEROED = 64 << 20


class Original(NamedTuple):
    """An allocation or a device variable of the application."""

    name: str
    address: int
    size: int
    variable: str | None
    zero_first: bool  # parts of it were not saved


def check_complete(dump: DumpFolder) -> None:
    manifest = dump.manifest
    runtime_named(manifest.launch.runtime).check_replayable(manifest.launch)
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
