"""Lets x86-64 ELF files from a newer Debian load on this one, by editing their imports. No code is changed.

A function that this machine really lacks still fails by its name; `ldd -r` lists those.
"""

import functools
import struct
from pathlib import Path

from elftools.elf.elffile import ELFFile

SYSTEM_LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")

_REPLACED_BY_A_STAND_IN = "libhsa-runtime64.so.1"
_C23_PREFIX = "__isoc23_"  # __isoc23_strtol and its like differ from the plain functions only in reading "0b"
_UNVERSIONED = 1
_WEAK_FUNCTION = 0x22


def lower(path, optional=()):
    """Drop the file's need for versions that this machine's libraries lack. Imports named in `optional` become weak."""
    with open(path, "r+b") as file:
        if file.read(4) != b"\x7fELF":
            return
        elf = ELFFile(file)
        dropped = set()
        edits = []
        for offset, need, library, soname_offset in _needs(elf):
            defined = _defined_versions(library)
            if defined and need.name not in defined:
                # Every library with versions has one that is named after the library itself. Ask for that one.
                edits += [(offset, "<I", defined[library]), (offset + 8, "<I", soname_offset)]
                dropped.add(need["vna_other"])
        if dropped:
            edits += _symbol_edits(elf, dropped, optional)
        for offset, layout, value in edits:
            file.seek(offset)
            file.write(struct.pack(layout, value))


def _needs(elf):
    """For each needed version: its record's offset, the record, the library's name, and that name's string offset."""
    for section in elf.iter_sections("SHT_GNU_verneed"):
        library_offset = section["sh_offset"]
        for library, needs in section.iter_versions():
            offset = library_offset + library["vn_aux"]
            for need in needs:
                yield offset, need, library.name, library["vn_file"]
                offset += need["vna_next"]
            library_offset += library["vn_next"]


@functools.cache
def _defined_versions(library):
    """The hash of each version that this machine's library defines, by the version's name."""
    if library == _REPLACED_BY_A_STAND_IN or not (SYSTEM_LIBRARIES / library).exists():
        return {}
    with open(SYSTEM_LIBRARIES / library, "rb") as file:
        sections = ELFFile(file).iter_sections("SHT_GNU_verdef")
        return {next(names).name: entry["vd_hash"] for section in sections for entry, names in section.iter_versions()}


def _symbol_edits(elf, dropped, optional):
    symbols, versions = elf.get_section_by_name(".dynsym"), elf.get_section_by_name(".gnu.version")
    for index, (version,) in enumerate(struct.iter_unpack("<H", versions.data())):
        if version not in dropped:
            continue
        symbol, offset = symbols.get_symbol(index), symbols["sh_offset"] + index * symbols["sh_entsize"]
        yield versions["sh_offset"] + 2 * index, "<H", _UNVERSIONED
        if symbol.name.startswith(_C23_PREFIX):  # the plain name is the end of the same string
            yield offset, "<I", symbol["st_name"] + len(_C23_PREFIX)
        if symbol.name in optional:
            yield offset + 4, "B", _WEAK_FUNCTION
