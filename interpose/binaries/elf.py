"""The parts of little-endian ELF64 that lead to kernels.

This runs at a kernel's first launch and once per code object of gigabyte libraries; pyelftools is too slow for both.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from interpose.binaries.span import MAX_ENTRIES, MAX_METADATA_SIZE, MAX_RECORDS, Span, align, text
from interpose.caching import cached_property

ELF_MAGIC = b"\x7fELF"
ELF64_LITTLE = ELF_MAGIC + b"\x02\x01"
EM_AARCH64, EM_AMDGPU, EM_ASCEND = 183, 224, 0x1029
SHT_SYMTAB, SHT_NOTE, SHT_NOBITS, SHT_DYNSYM = 2, 7, 8, 11
SHF_WRITE = 1
STT_OBJECT, STT_FUNC = 1, 2
STB_LOCAL, STB_GLOBAL = 0, 1
STV_HIDDEN = 2
_PT_NOTE = 4
_SHN_XINDEX = 0xFFFF

_HEADER = struct.Struct("<8xB9xH12xQQI2xHHHHH")
_SECTION = struct.Struct("<IIQQQQI20x")
_SEGMENT = struct.Struct("<I4xQ16xQ16x")
_SYMBOL = struct.Struct("<IBBHQQ")
_NAME_SHARING = 64  # names may share their tails, but not so much that a small table takes long to read


class Section(NamedTuple):
    name_offset: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


class Symbol(NamedTuple):
    name: str
    type: int
    binding: int
    visibility: int
    section: Section | None
    value: int
    size: int


class Elf:
    def __init__(self, span: Span) -> None:
        header = span.read(0, _HEADER.size, "the ELF header")
        if not header.startswith(ELF64_LITTLE):
            raise span.error(0, "not a little-endian 64-bit ELF file")
        self.span = span
        self.abi_version: int
        self.machine: int
        self.flags: int
        (
            self.abi_version,
            self.machine,
            self._segments_at,
            self._sections_at,
            self.flags,
            self._segment_size,
            self._segment_count,
            self._section_size,
            self._section_count,
            self._names_index,
        ) = _HEADER.unpack(header)

    @cached_property
    def sections(self) -> list[Section]:
        if not self._sections_at:
            return []
        # A count too large for the header is kept in the first section.
        count = self._section_count or self._section_table(1)[0].size
        return self._section_table(count)

    @cached_property
    def named_sections(self) -> list[tuple[str, Section]]:
        if not self.sections or not self._names_index:
            return []
        table = self.sections[0].link if self._names_index == _SHN_XINDEX else self._names_index
        names = self._names(table, [section.name_offset for section in self.sections])
        return list(zip(names, self.sections, strict=True))

    def contents(self, section: Section) -> Span:
        if section.type == SHT_NOBITS:
            return self.span.part(0, 0, "a section")
        return self.span.part(section.offset, section.size, "a section")

    def size(self) -> int:
        """Where the file ends, judged by its tables alone."""
        ends = [_HEADER.size, self._sections_at + len(self.sections) * _SECTION.size]
        ends += [section.offset + section.size for section in self.sections[1:] if section.type != SHT_NOBITS]
        segments = self._segments()
        if segments:
            ends.append(self._segments_at + len(segments) * _SEGMENT.size)
            ends += [offset + size for _, offset, size in segments if size]
        return self.span.part(0, max(ends), "the ELF file").size

    def symbols(self) -> list[Symbol]:
        tables = {section.type: section for section in self.sections}
        table = tables.get(SHT_SYMTAB) or tables.get(SHT_DYNSYM)
        if table is None:
            return []
        rows = self._table(_SYMBOL, table.offset, table.size // _SYMBOL.size, _SYMBOL.size, "symbol")
        names = self._names(table.link, [row[0] for row in rows])
        sections = dict(enumerate(self.sections[1:], 1))
        return [
            Symbol(name, info & 15, info >> 4, other & 3, sections.get(index), value, size)
            for name, (_, info, other, index, value, size) in zip(names, rows, strict=True)
        ]

    def notes(self) -> Iterator[tuple[bytes, int, Span]]:
        """Each note's owner, type and contents."""
        ranges = [(section.offset, section.size) for section in self.sections if section.type == SHT_NOTE]
        ranges = ranges or [(offset, size) for kind, offset, size in self._segments() if kind == _PT_NOTE]
        areas = [self.span.part(offset, size, "the notes") for offset, size in ranges]
        self.span.limit(0, "the size of the notes", sum(area.size for area in areas), MAX_METADATA_SIZE)
        count = 0
        for area in areas:
            at = 0
            while at + 12 <= area.size:
                count += 1
                area.limit(at, "the note count", count, MAX_ENTRIES)
                owner_size, size, kind = area.unpack("<III", at, "a note")
                if not owner_size:  # padding to the end
                    break
                contents = align(at + 12 + owner_size, 4)
                owner = area.read(at + 12, owner_size, "a note's owner").rstrip(b"\0")
                yield owner, kind, area.part(contents, size, "a note")
                at = align(contents + size, 4)

    def _section_table(self, count: int) -> list[Section]:
        return list(map(Section._make, self._table(_SECTION, self._sections_at, count, self._section_size, "section")))

    def _segments(self) -> list[tuple[int, ...]]:
        return self._table(_SEGMENT, self._segments_at, self._segment_count, self._segment_size, "segment")

    def _table(self, row: struct.Struct, offset: int, count: int, row_size: int, what: str) -> list[tuple[int, ...]]:
        if not count:
            return []
        if row_size != row.size:
            raise self.span.error(offset, f"{what} headers are said to be {row_size} bytes long, not {row.size}")
        self.span.limit(offset, f"the {what} count", count, MAX_RECORDS)
        return list(row.iter_unpack(self.span.read(offset, count * row.size, f"the {what} table")))

    def _names(self, table_index: int, offsets: list[int]) -> list[str]:
        if table_index >= len(self.sections):
            raise self.span.error(self._sections_at, f"names are said to be in section {table_index}, which is absent")
        span = self.contents(self.sections[table_index])
        span.limit(0, "the size of a string table", span.size, MAX_METADATA_SIZE)
        table = span.whole()
        budget = _NAME_SHARING * (len(table) + len(offsets))
        names = []
        for offset in offsets:
            end = table.find(0, offset)
            budget -= end - offset
            if end < 0 or budget < 0:
                raise span.error(offset, "corrupt string table: a name does not end where it should")
            names.append(text(table[offset:end]))
        return names
