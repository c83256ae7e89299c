"""A dump as a C++ program that needs only the vendor's toolkit."""

from __future__ import annotations

import re
from collections.abc import Iterable
from string import Template

from interpose.binaries import Image
from interpose.binaries.description import MAGIC_CUBE, MAGIC_VECTOR
from interpose.dumps import reproducer
from interpose.dumps.folder import DumpFolder
from interpose.dumps.manifest import Manifest
from interpose.dumps.naming import buffer_names
from interpose.export import cpp_cann_text, cpp_text
from interpose.export.files import Export
from interpose.model.memory import ALIGNMENT
from interpose.model.record import HAS_TILING
from interpose.model.slots import WORD
from interpose.runtimes.cann.registering import key_for, magic_for
from interpose.runtimes.cann.replaying import SIMT_LAUNCH, launch_call, padding
from interpose.text import file_name

_CONTAINER_TYPES = {MAGIC_VECTOR: 1, MAGIC_CUBE: 2}  # 0 is mix
_LIST_WORD, _WORKSPACE_WORD = 2 << 56, 4 << 56
_MOST_SIZE_WORDS = 998


def export_cpp(dump: DumpFolder) -> Export:
    manifest = dump.manifest
    reproducer.check_complete(dump)
    export = Export("run `make run` in that folder", warnings=[f"the dump lacks {what}" for what in manifest.lacks])
    tables = _tables(dump, export)
    image = dump.image()
    if manifest.runtime == "hip":
        vendor, makefile, code = _hip(manifest, image), cpp_text.HIP_MAKEFILE, "data/code.hsaco"
    else:
        vendor, makefile, code = _cann(manifest, image), cpp_text.CANN_MAKEFILE, "data/kernel.o"
    source = Template(cpp_text.PROGRAM).substitute(tables, vendor=vendor)
    export.files |= {code: [image.data], "reproduce.cpp": [source.encode()], "Makefile": [makefile.encode()]}
    return export


def _tables(dump: DumpFolder, export: Export) -> dict[str, object]:
    manifest = dump.manifest
    originals = reproducer.originals(manifest)
    exported: dict[str, str] = {}
    buffers = []
    for position, (region, name) in enumerate(zip(manifest.buffers, buffer_names(manifest), strict=True)):
        files = []
        for moment in ("before", "after"):
            stored = getattr(region, moment)
            if stored and stored not in exported:
                exported[stored] = f"data/{position}-{file_name(name)}.{moment}.bin"
                export.files[exported[stored]] = dump.chunks(region.address, region.size, moment)
            files.append(_literal(exported.get(stored)))
        buffers.append((_literal(name), hex(region.address), region.size, *files))
    in_arguments = [(each.offset, hex(each.address)) for each in manifest.pointers if each.holder is None]
    in_memory = [
        (hex(manifest.buffers[each.holder].address + each.offset), hex(each.address))
        for each in manifest.pointers
        if each.holder is not None
    ]
    data = manifest.argument_block.data
    return {
        "kernel": _literal(manifest.kernel),
        "allocations": _rows(
            (hex(old.address), old.size, _literal(old.variable), str(old.zero_first).lower()) for old in originals
        ),
        "buffers": _rows(buffers),
        "argument_pointers": _rows(in_arguments),
        "memory_pointers": _rows(in_memory),
        "arguments": "".join(
            "    " + " ".join(f"0x{byte:02x}," for byte in data[offset : offset + WORD]) + f" // {offset}\n"
            for offset in range(0, len(data), WORD)
        ),
        "alignment": ALIGNMENT,
    }


def _hip(manifest: Manifest, image: Image) -> str:
    request = reproducer.request(manifest)
    kernel = image.kernel(manifest.kernel)
    sizes = {"grid": request.grid, "block": request.block, "work_items": request.work_items or ()}
    offsets = [parameter.offset for parameter in (kernel and kernel.parameters) or ()]
    launch = cpp_text.HIP_LAUNCH
    if "Cooperative" in request.call:
        launch = cpp_text.HIP_COOPERATIVE_LAUNCH
    elif request.has_partial_blocks:
        launch = cpp_text.HIP_WORK_ITEM_LAUNCH
    return Template(cpp_text.HIP + launch).substitute(
        {key: ", ".join(map(str, numbers)) for key, numbers in sizes.items()},
        shared_memory=request.shared_memory,
        parameters=", ".join(f"&arguments[{offset}]" for offset in offsets) or "nullptr",
        target=_literal(image.target),
    )


def _cann(manifest: Manifest, image: Image) -> str:
    magic = magic_for(image, manifest.kernel, manifest.magic)
    soc = re.sub(r"\W", "_", (manifest.target or image.target).lower(), flags=re.ASCII)
    family = re.match(r"ascend\d+([a-z]|_\d\d)?", soc)
    patches = list(manifest.argument_block.patches)
    tiling = patches.pop(0) if manifest.argument_block.flags & HAS_TILING else None
    fills = {"ffts": "sync_address", "overflow": "overflow_address"}
    return Template(cpp_cann_text.DEVICE).substitute(
        statements=_cann_launch(manifest, image),
        padding=padding(reproducer.request(manifest)),
        soc=soc,
        family=_literal(family[0] if family else "ascend"),
        type=_CONTAINER_TYPES.get(magic, 0),
        size=len(image.data),
        padded_size=len(image.data) + -len(image.data) % 4,
        magic=hex(magic),
        host_inputs=", ".join(f"{{{at}, {to}}}" for at, to in patches),
        tiling="{}, {}".format(*tiling or (0, 0)),
        has_tiling=int(bool(tiling)),
        size_words=", ".join(map(hex, _size_words(manifest))),
        hidden="".join(
            f"    set_word({at}, {fills[kind]}());\n" for at, kind in reproducer.runtime_slots(manifest).items()
        ),
    )


def _cann_launch(manifest: Manifest, image: Image) -> str:
    key, kernel = key_for(image, manifest.tiling_key), image.kernel(manifest.kernel)
    call = launch_call(manifest.call, key)
    ordinary = cpp_cann_text.BY_NAME if key is None else cpp_cann_text.BY_KEY
    return Template(cpp_cann_text.SIMT if call == SIMT_LAUNCH else ordinary).substitute(
        call=call,
        key=key,
        symbol=_literal(kernel.symbol if kernel else manifest.kernel),
        blocks=manifest.grid[0],
        grid=", ".join(map(str, manifest.grid)),
        block=", ".join(map(str, manifest.block)),
        shared_memory=manifest.shared_memory,
    )


def _size_words(manifest: Manifest) -> list[int]:
    """What rtSetExceptionExtInfo is told of each 8-byte slot up to the tiling, with the count word in front."""
    block, kinds = manifest.argument_block, {slot.offset: slot.kind for slot in manifest.parameters}
    pointers = [pointer for pointer in manifest.pointers if pointer.holder is None]
    sizes = {pointer.offset: pointer.size for pointer in pointers}
    skipped = int(kinds.get(0) == "ffts")
    end = manifest.tiling.slot if manifest.tiling and manifest.tiling.slot is not None else block.parameters_end
    words: list[int] = []
    for offset in range(WORD * skipped, end - WORD + 1, WORD):
        inline = block.data_behind(offset)
        if inline is not None and (members := [pointer.size for pointer in pointers if pointer.slot == offset]):
            entry = [_LIST_WORD | len(members), *members]
        else:
            size = sizes.get(offset, 0) if inline is None else len(inline)
            entry = [size | _WORKSPACE_WORD * (kinds.get(offset) == "workspace")]
        if kinds.get(offset) == "overflow" or len(words) + len(entry) > _MOST_SIZE_WORDS:
            break
        words += entry
    return [skipped << 32 | len(words), *words]


def _rows(rows: Iterable[Iterable[object]]) -> str:
    return "".join("    {" + ", ".join(map(str, row)) + "},\n" for row in rows)


def _literal(text: str | None) -> str:
    """A C string. Octal escapes have a fixed length, so no name can end the string or join the next character."""
    if text is None:
        return "nullptr"
    data = text.encode(errors="backslashreplace")
    return (
        '"' + "".join(chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}" for byte in data) + '"'
    )
