"""The files of MindStudio's kernel-launcher: written into every CANN dump, and read from its own dumps."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from interpose.binaries import Image, description
from interpose.files import file_inside, read_json
from interpose.model.description import LaunchDescription, Tiling
from interpose.model.kernel import Kernel
from interpose.model.manifest import Hex, Manifest, Pointer, Read, Region, SavedLaunch, SideFile, only_image
from interpose.model.record import HAS_TILING, ArgumentBlock, Geometry
from interpose.model.slots import WORD, Slot, slot_names
from interpose.runtimes.cann.registering import key_for, magic_for
from interpose.runtimes.runtime import runtime_named

CONFIG = "kernel_config.bin"
TILING = "input_tiling.bin"
MAGICS = {name: magic for name, magic in description.MAGICS.items() if "AICPU" not in name}
_EMPTY = "n"
_MAX_CONFIG_SIZE = 1 << 20
_MAX_TILING_SIZE = 16 << 20
_MAX_TENSORS = 4096
_WORKSPACE_EXTRA = 16 << 20
_MADE_UP_SPACING = 1 << 40


class Input(NamedTuple):
    """One slot of the launcher's argument list. With size 0 it passes a null pointer."""

    file: str
    slot: Slot
    size: int
    read: Read
    pointer: Pointer | None = None


def side_files(dump: SavedLaunch) -> Iterator[SideFile]:
    manifest = dump.manifest
    if manifest.launch.tiling:
        yield SideFile.of(TILING, manifest.launch.tiling.as_passed)
    if manifest.has_inputs and (image := manifest.launch.kernel.image):
        inputs, manifest.launcher_warnings = inputs_of(dump, image)
        yield from (SideFile(entry.file, entry.size, entry.read) for entry in inputs if entry.size)
        yield SideFile.of(CONFIG, kernel_config(manifest, inputs, image))


def inputs_of(dump: SavedLaunch, image: Image | None) -> tuple[list[Input], list[str]]:
    """The launch as a list of separate buffers, and what is lost that way."""
    manifest = dump.manifest
    tiling_at = manifest.launch.tiling.offset if manifest.launch.tiling else None
    inputs: list[Input] = []
    lost: dict[str, list[str]] = {}
    for slot, name in zip(manifest.launch.slots, slot_names(manifest.launch.slots), strict=True):
        problem = None
        if slot.offset == tiling_at:
            problem = "tiling passed by value is passed by pointer" if slot.is_pointer is False else None
        elif tiling_at is not None and slot.offset > tiling_at:
            problem = None if slot.hidden else "parameters after the tiling are dropped"
        elif not slot.is_runtime_address:
            entry, problem = _input(dump, slot, f"input_{len(inputs)}.bin")
            if entry.pointer and any(other.pointer and _overlap(other.pointer, entry.pointer) for other in inputs):
                problem = "aliased buffers, or ones that may be, become separate copies"
            inputs.append(entry)
        if problem:
            lost.setdefault(problem, []).append(name)
    warnings = [f"{problem} ({', '.join(names)})" for problem, names in lost.items()]
    kernel = image.kernel(manifest.launch.kernel.symbol) if image else None
    if manifest.magic not in MAGICS.values() and (manifest.magic or not (kernel and kernel.kernel_type)):
        warnings.append("the binary's magic is unknown, so it is guessed")
    if manifest.launch.attributes:
        warnings.append(f"the launcher cannot give launch attributes ({', '.join(manifest.launch.attributes)})")
    if "SIMT" in manifest.launch.call:
        warnings.append("the launcher cannot give a SIMT grid")
    if (
        key_for(image, manifest.launch.kernel.tiling_key) is not None
        and not manifest.launch.tiling
        and not _through_acl(manifest)
    ):
        warnings.append("the launcher cannot pass a tiling key without tiling data")
    return inputs, warnings


def _input(dump: SavedLaunch, slot: Slot, file: str) -> tuple[Input, str | None]:
    manifest = dump.manifest
    pointers = [pointer for pointer in manifest.pointers if pointer.holder is None and pointer.slot == slot.offset]
    stale = "the pointers in a list or table are not relocated"
    data = manifest.launch.arguments.data_behind(slot.offset)
    if data is not None:
        return Input(file, slot, len(data), lambda at, size: data[at : at + size]), stale if pointers else None
    if len(pointers) == 1 and slot.size == WORD:
        pointer = pointers[0]
        saved = dump.saved_size(pointer.address, pointer.size, "before")
        entry = Input(file, slot, saved, lambda at, size: dump.read(pointer.address + at, size, "before"), pointer)
        if saved < pointer.size:
            return entry, "buffers that were not saved whole are cut short"
        return entry, stale if any(other.holder == pointer.buffer for other in manifest.pointers) else None
    is_null = slot.size == WORD and slot.is_pointer is not False and not any(manifest.launch.raw(slot))
    return Input(file, slot, 0, lambda at, size: b""), None if is_null else "scalars become null pointers"


def _overlap(one: Pointer, other: Pointer) -> bool:
    return max(one.address, other.address) < min(one.address + one.size, other.address + other.size)


def _through_acl(manifest: Manifest) -> bool:
    return manifest.launch.call.startswith("acl")


def magic_name(magic: int | None) -> str:
    return next((name for name, known in MAGICS.items() if known == magic), "RT_DEV_BINARY_MAGIC_ELF")


def kernel_config(manifest: Manifest, inputs: list[Input], image: Image | None) -> bytes:
    """Every value is a string, and a key that the launcher does not know can make it reorder the arguments."""
    config = {
        "bin_path": manifest.code,
        "block_dim": str(math.prod(manifest.launch.geometry.grid)),
        "device_id": str(manifest.launch.device),
        "ffts": "Y" if any(slot.kind == "ffts" for slot in manifest.launch.slots) else "N",
        "input_path": ";".join(entry.file if entry.size else _EMPTY for entry in inputs) or _EMPTY,
        "input_size": ";".join(str(entry.size) for entry in inputs) or "0",
        "kernel_name": manifest.launch.kernel.symbol,
        "magic": magic_name(magic_for(image, manifest.launch.kernel.symbol, manifest.magic)),
        "old_mode": "0" if _through_acl(manifest) else "1",
    }
    if manifest.launch.tiling:
        config["tiling_data_path"] = f"{TILING};{len(manifest.launch.tiling.as_passed)}"
    if key_for(image, manifest.launch.kernel.tiling_key) is not None:
        config["tiling_key"] = str(manifest.launch.kernel.tiling_key)
    return json.dumps(config).encode()


def read_kernel_config(folder: Path) -> Manifest:
    """A manifest for a folder that MindStudio wrote. It records no addresses, so they are made up."""
    config = read_json(file_inside(folder, CONFIG), _MAX_CONFIG_SIZE)
    if not isinstance(config, dict) or not all(isinstance(value, str) for value in config.values()):
        raise ValueError("it is not a JSON object of strings")
    for key in ("bin_path", "block_dim", "kernel_name", "input_path", "input_size"):
        if key not in config:
            raise ValueError(f"{key} is missing")
    if "magic" in config and config["magic"] not in MAGICS:
        raise ValueError(f"the magic is none of {', '.join(MAGICS)}")

    def listed(key: str) -> list[str]:
        return [item for item in config.get(key, "").split(";") if item]

    def local(path: str) -> str:
        """Paths are those of the machine that wrote them, and the files lie beside this one."""
        return PurePosixPath(path).name

    if len(listed("input_path")) != len(listed("input_size")):
        raise ValueError("input_path and input_size differ in length")
    inputs = zip(listed("input_path"), map(int, listed("input_size")), strict=True)
    tensors: list[tuple[str, str | None, int]] = [
        ("tensor", local(path), 0 if path == _EMPTY else size) for path, size in inputs
    ]
    tensors += [("output", None, int(size)) for size in listed("output_size")]
    tensors += [("workspace", None, int(size) + _WORKSPACE_EXTRA) for size in listed("workspace_size")]
    if len(tensors) > _MAX_TENSORS:
        raise ValueError(f"it is past the limit of {_MAX_TENSORS:,} tensors")

    symbol, acl = config["kernel_name"], config.get("old_mode", "1") != "1"
    call = "aclrtLaunchKernelWithConfig" if acl else "rtKernelLaunch"
    kernel = Kernel(symbol, symbol, symbol, tiling_key=int(config["tiling_key"]) if "tiling_key" in config else None)
    geometry = Geometry((int(config["block_dim"]), 1, 1), (1, 1, 1))
    conventions = runtime_named("cann").conventions(call)
    manifest = Manifest(
        LaunchDescription("cann", call, conventions, kernel, geometry, ArgumentBlock(b""), ()), finished=True
    )
    manifest.code, manifest.has_inputs = local(config["bin_path"]), True
    manifest.magic = Hex(MAGICS[config["magic"]]) if "magic" in config else None
    manifest.left_out.append("the outputs: MindStudio does not record them")

    slots: list[Slot] = []
    words: list[int] = []

    def add_slot(kind: str, word: int = 0) -> int:
        offset = WORD * len(words)
        slots.append(Slot(offset, WORD, kind, is_pointer=True, hidden=kind in ("ffts", "overflow")))
        words.append(word)
        return offset

    # On the ACL path the launcher leaves that slot to the runtime, which goes by the kernel.
    if _needs_sync_slot(folder, manifest) if acl else config.get("ffts", "").startswith("Y"):
        add_slot("ffts")
    for kind, file, size in tensors:
        position = len(manifest.buffers)
        address = Hex(_MADE_UP_SPACING * (position + 1) if size else 0)
        offset = add_slot(kind, address)
        if size:
            manifest.buffers.append(Region(address, size, "kernel_config", address, size, before=file))
            manifest.pointers.append(Pointer(None, offset, address, size, "kernel_config", offset, position))
    tiling = None
    if listed("tiling_data_path"):
        if len(listed("tiling_data_path")) != 2:
            raise ValueError("tiling_data_path is not PATH;SIZE")
        path, size_text = listed("tiling_data_path")
        with file_inside(folder, local(path)).open("rb") as source:
            data = source.read(min(max(int(size_text), 0), _MAX_TILING_SIZE + 1))
        if len(data) > _MAX_TILING_SIZE:
            raise ValueError(f"the tiling data is larger than the limit of {_MAX_TILING_SIZE >> 20} MiB")
        tiling = Tiling(add_slot("tiling"), data)
    add_slot("overflow")  # kernels for some chips read one, and the others never look
    head = struct.pack(f"<{len(words)}Q", *words)
    block = ArgumentBlock(head)
    if tiling and tiling.data:
        block = ArgumentBlock(head + tiling.data, ((tiling.offset or 0, len(head)),), HAS_TILING)
    manifest.launch = manifest.launch._replace(arguments=block, slots=tuple(slots), tiling=tiling)
    return manifest


def _needs_sync_slot(folder: Path, manifest: Manifest) -> bool:
    image = only_image(file_inside(folder, manifest.code or "").read_bytes())
    key = key_for(image, manifest.launch.kernel.tiling_key)
    kernel = image.kernel(manifest.launch.kernel.symbol) if key is None else image.kernel_for_key(key)
    return bool(kernel and kernel.needs_sync_slot)
