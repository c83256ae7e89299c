"""A CANN dump as a case for `msprof op --config`."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from interpose.datatypes import dtypes
from interpose.model.manifest import Export, SavedLaunch
from interpose.model.memory import CHUNK_SIZE
from interpose.model.slots import slot_names
from interpose.runtimes.cann import launcher_files
from interpose.runtimes.cann.launcher_files import Input
from interpose.runtimes.cann.registering import key_for, magic_for
from interpose.text import file_name

_ORDER = ("input", "output", "workspace")  # msprof sorts the parameters so, whatever the file says
_SYNC_BYTES = 64


def export_msprof(dump: SavedLaunch) -> Export:
    manifest = dump.manifest
    image = dump.image()
    inputs, warnings = launcher_files.inputs_of(dump, image)
    export = Export("run `msprof op --config=case.json` in that folder", {"kernel.o": [image.data]}, warnings)
    names = dict(zip(manifest.launch.slots, slot_names(manifest.launch.slots), strict=True))
    parameters: list[dict[str, Any]] = []
    if any(slot.kind == "ffts" for slot in manifest.launch.slots):
        parameters.append({"param_type": "fftsAddr", "data_size": _SYNC_BYTES})
    for entry, role in zip(inputs, _roles(inputs), strict=True):
        name = _identifier(names[entry.slot])
        if not entry.size:
            parameters.append({"param_type": "input", "name": name, "data_path": "null"})
        elif role == "workspace":
            parameters.append({"param_type": role, "user_workspace_size": entry.size})
        else:
            parameters.append({"param_type": role, "name": name, **_type_and_shape(entry)})
            if role == "input":
                parameters[-1]["data_path"] = f"./{entry.file}"
                export.files[entry.file] = _chunks(entry)
    if manifest.launch.tiling and manifest.launch.tiling.as_passed:
        export.files["tiling.bin"] = [manifest.launch.tiling.as_passed]
        tiling = {"tiling_data_size": len(manifest.launch.tiling.as_passed), "tiling_data_path": "./tiling.bin"}
        parameters.append({"param_type": "tiling", **tiling})
    magic = magic_for(image, manifest.launch.kernel.symbol, manifest.magic)
    case = {
        "kernel_name": manifest.launch.kernel.symbol,
        "kernel_path": "./kernel.o",
        "blockdim": manifest.launch.geometry.grid[0],
        "mode": "onboard",
        "device_id": 0,
        **(
            {}
            if key_for(image, manifest.launch.kernel.tiling_key) is None
            else {"tiling_key": manifest.launch.kernel.tiling_key}
        ),
        "magic": launcher_files.magic_name(magic),
        "test_cases": [{"case_name": _identifier(manifest.launch.kernel.name), "param_desc": parameters}],
    }
    export.files["case.json"] = [json.dumps(case, indent=2).encode() + b"\n"]
    return export


def _roles(inputs: list[Input]) -> list[str]:
    """A slot keeps its role only where sorting would leave it in place. msprof needs an input, and forgets all
    workspaces but one."""
    roles: list[str] = []
    latest = _ORDER.index("workspace")
    for entry in reversed(inputs):
        known = entry.size and entry.slot.kind in _ORDER and entry is not inputs[0]
        role = min(latest, _ORDER.index(entry.slot.kind) if known else 0)
        roles.append(_ORDER[role])
        latest = min(role, _ORDER.index("output"))
    return roles[::-1]


def _identifier(name: str) -> str:
    return re.sub(r"\W", "_", file_name(name))


def _type_and_shape(entry: Input) -> dict[str, Any]:
    dtype = (entry.pointer.dtype if entry.pointer else entry.slot.dtype) or "uint8"
    if dtype.startswith(("float8", "complex")) or entry.size % dtypes.item_size(dtype):
        dtype = "uint8"
    count, shape = entry.size // dtypes.item_size(dtype), entry.pointer.shape if entry.pointer else None
    return {"type": dtype, "shape": shape if shape and math.prod(shape) == count else [count]}


def _chunks(entry: Input) -> Iterator[bytes | bytearray]:
    offsets = range(0, entry.size, CHUNK_SIZE)
    return (bytes(entry.read(offset, min(CHUNK_SIZE, entry.size - offset))) for offset in offsets)
