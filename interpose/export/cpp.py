"""A dump as a C++ program that needs only the vendor's toolkit."""

from __future__ import annotations

from collections.abc import Iterable

from interpose.dumps import reproducer
from interpose.dumps.folder import DumpFolder
from interpose.dumps.naming import buffer_names
from interpose.model.manifest import Export
from interpose.model.memory import ALIGNMENT
from interpose.model.slots import WORD
from interpose.runtimes.runtime import runtime_named
from interpose.templates import c_string, template
from interpose.text import file_name


def export_cpp(dump: DumpFolder) -> Export:
    manifest = dump.manifest
    reproducer.check_complete(dump)
    export = Export("run `make run` in that folder", warnings=[f"the dump lacks {what}" for what in manifest.lacks])
    tables = _tables(dump, export)
    image = dump.image()
    vendor = runtime_named(manifest.launch.runtime).cpp_parts(manifest, image)
    source = template(__file__, "reproduce.cpp.in").substitute(tables, vendor=vendor.source)
    export.files |= {
        vendor.code_file: [image.data],
        "reproduce.cpp": [source.encode()],
        "Makefile": [vendor.makefile.encode()],
    }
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
            files.append(c_string(exported.get(stored)))
        buffers.append((c_string(name), hex(region.address), region.size, *files))
    in_arguments = [(each.offset, hex(each.address)) for each in manifest.argument_pointers]
    in_memory = [
        (hex(manifest.buffers[each.holder].address + each.offset), hex(each.address))
        for each in manifest.pointers
        if each.holder is not None
    ]
    data = manifest.launch.arguments.data
    return {
        "kernel": c_string(manifest.launch.kernel.symbol),
        "allocations": _rows(
            (hex(old.address), old.size, c_string(old.variable), str(old.zero_first).lower()) for old in originals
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


def _rows(rows: Iterable[Iterable[object]]) -> str:
    return "".join("    {" + ", ".join(map(str, row)) + "},\n" for row in rows)
