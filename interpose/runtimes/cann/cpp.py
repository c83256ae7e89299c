"""CANN's share of an exported C++ program."""

import re

from interpose.binaries import Image
from interpose.binaries.description import MAGIC_CUBE, MAGIC_VECTOR
from interpose.model.manifest import Manifest
from interpose.model.record import HAS_TILING
from interpose.model.slots import WORD
from interpose.runtimes.cann.registering import key_for, magic_for
from interpose.runtimes.cann.replayer import SIMT_LAUNCH, launch_call, launch_options, padding, task_config
from interpose.runtimes.cann.sizes import MOST_SIZE_WORDS
from interpose.runtimes.runtime import CppParts
from interpose.templates import c_string, template

_CONTAINER_TYPES = {MAGIC_VECTOR: 1, MAGIC_CUBE: 2}  # 0 is mix
_LIST_WORD, _WORKSPACE_WORD = 2 << 56, 4 << 56


def cpp_parts(manifest: Manifest, image: Image) -> CppParts:
    return CppParts(_device(manifest, image), template(__file__, "Makefile").template, "data/kernel.o")


def _device(manifest: Manifest, image: Image) -> str:
    magic = magic_for(image, manifest.launch.kernel.symbol, manifest.magic)
    soc = re.sub(r"\W", "_", (manifest.target or image.target).lower(), flags=re.ASCII)
    family = re.match(r"ascend\d+([a-z]|_\d\d)?", soc)
    patches = list(manifest.launch.arguments.patches)
    tiling = patches.pop(0) if manifest.launch.arguments.flags & HAS_TILING else None
    fills = {"ffts": "sync_address", "overflow": "overflow_address"}
    return template(__file__, "device.cpp.in").substitute(
        statements=_launch(manifest, image),
        padding=padding(manifest),
        soc=soc,
        family=c_string(family[0] if family else "ascend"),
        type=_CONTAINER_TYPES.get(magic, 0),
        size=len(image.data),
        padded_size=len(image.data) + -len(image.data) % 4,
        magic=hex(magic),
        host_inputs=", ".join(f"{{{at}, {to}}}" for at, to in patches),
        tiling="{}, {}".format(*tiling or (0, 0)),
        has_tiling=int(bool(tiling)),
        size_words=", ".join(map(hex, _size_words(manifest))),
        hidden="".join(f"    set_word({at}, {fills[kind]}());\n" for at, kind in manifest.runtime_slots.items()),
    )


def _launch(manifest: Manifest, image: Image) -> str:
    key, kernel = key_for(image, manifest.launch.kernel.tiling_key), image.kernel(manifest.launch.kernel.symbol)
    call = launch_call(manifest.launch, key)
    ordinary = "launch_by_name.cpp.in" if key is None else "launch_by_key.cpp.in"
    return template(__file__, "launch_simt.cpp.in" if call == SIMT_LAUNCH else ordinary).substitute(
        call=call,
        key=key,
        task_config=_task_config(manifest),
        options=", ".join(f"{{{number}, {{{value}}}}}" for number, value in launch_options(manifest.launch).items()),
        symbol=c_string(kernel.symbol if kernel else manifest.launch.kernel.symbol),
        blocks=manifest.launch.geometry.grid[0],
        grid=", ".join(map(str, manifest.launch.geometry.grid)),
        block=", ".join(map(str, manifest.launch.geometry.block)),
        shared_memory=manifest.launch.geometry.shared_memory,
    )


def _task_config(manifest: Manifest) -> str:
    """Statements that declare `config`."""
    if not (fields := task_config(manifest.launch)):
        return "    rtTaskCfgInfo_t *config = nullptr;"
    assignments = "".join(f"\n    config->{name} = {value};" for name, value in fields.items())
    return f"    rtTaskCfgInfo_t attributes = {{}}, *config = &attributes;{assignments}"


def _size_words(manifest: Manifest) -> list[int]:
    """What rtSetExceptionExtInfo is told of each 8-byte slot up to the tiling, with the count word in front."""
    block, kinds = manifest.launch.arguments, {slot.offset: slot.kind for slot in manifest.launch.slots}
    pointers = manifest.argument_pointers
    sizes = {pointer.offset: pointer.size for pointer in pointers}
    skipped = int(kinds.get(0) == "ffts")
    end = (
        manifest.launch.tiling.offset
        if manifest.launch.tiling and manifest.launch.tiling.offset is not None
        else block.parameters_end
    )
    words: list[int] = []
    for offset in range(WORD * skipped, end - WORD + 1, WORD):
        inline = block.data_behind(offset)
        if inline is not None and (members := [pointer.size for pointer in pointers if pointer.slot == offset]):
            entry = [_LIST_WORD | len(members), *members]
        else:
            size = sizes.get(offset, 0) if inline is None else len(inline)
            entry = [size | _WORKSPACE_WORD * (kinds.get(offset) == "workspace")]
        if kinds.get(offset) == "overflow" or 2 + len(words) + len(entry) > MOST_SIZE_WORDS:
            break
        words += entry
    return [skipped << 32 | len(words), *words]
