"""Gives native frames their function and source line, from the symbol table and DWARF of the files that ran.

A wrong line is worse than none. A frame stays as it is if its file has changed or is damaged, or if the linker gave
one address to several functions.
"""

from __future__ import annotations

import os
import struct
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from interpose.caching import cached_property
from interpose.model.frames import StoredFrame, file_identity, is_system

SECONDS = 2.0  # for one report; looked at between steps, whose size the next two limit
MAX_TABLES_SIZE = 128 << 20  # pyelftools holds all of a file's debug sections in memory
MAX_LINE_PROGRAM_SIZE = 512 << 10
_SYMBOL = struct.Struct("<4xBxHQQ")
_FUNCTION, _EXECUTABLE = 2, 4

Place = tuple[str, int]


class SourceLines:
    """Make one for each report: it remembers what it has read, and how long that took."""

    def __init__(self) -> None:
        self._seconds_left = SECONDS
        self._files: dict[tuple[str, str], _File] = {}
        self._found: dict[tuple[str, str, int], dict[str, Any]] = {}

    def added_to(self, stack: Sequence[StoredFrame]) -> list[StoredFrame]:
        stack = [{key: value for key, value in frame.items() if key != "source"} for frame in stack]
        if any(frame.get("line") is not None for frame in stack):  # reports show only its Python frames
            return list(stack)
        return [{**frame, **self._look_up(frame)} for frame in stack]

    def _look_up(self, frame: StoredFrame) -> dict[str, Any]:
        path, identity, offset = frame.get("file"), frame.get("file_id"), frame.get("offset")
        if not (isinstance(path, str) and isinstance(identity, str) and isinstance(offset, int)) or is_system(path):
            return {}
        key = (path, identity, offset)
        if key not in self._found and self._seconds_left > 0:
            start = time.monotonic()
            self._found[key] = {}
            with suppress(Exception):  # pyelftools meets damaged files with any exception
                if file_identity(path) == identity:
                    file = self._files.setdefault((path, identity), _File(path))
                    found = file.describe(offset, start + self._seconds_left)
                    self._found[key] = found if file_identity(path) == identity else {}
            self._seconds_left -= time.monotonic() - start
        return self._found.get(key, {})


class _File:
    def __init__(self, path: str) -> None:
        self._path = path
        self._line_tables: dict[int, _LineTable] = {}

    def describe(self, address: int, deadline: float) -> dict[str, Any]:
        from elftools.elf.elffile import ELFFile

        with open(self._path, "rb") as stream:  # a job can have more files than descriptors, so none stays open
            self._elf: Any = ELFFile(stream)
            functions = self._functions_at(address)
            if len(functions) > 1:
                return {}
            found: dict[str, Any] = {"function": functions.pop()} if functions else {}
            with suppress(Exception):
                ((file, line),) = set(self._places(address, deadline))
                if line:  # 0 is code that the compiler made up
                    found["source"] = {"file": file, "line": line}
            return found

    def _functions_at(self, address: int) -> set[str]:
        from interpose.binaries import demangle

        functions = self._functions
        end = bisect_left(functions, (address + 1,))
        nearest = functions[bisect_left(functions, functions[end - 1][:1]) : end] if end else []
        indexes = [index for start, size, index in nearest if address < start + size]
        table = self._elf.get_section_by_name(".symtab")
        return {demangle(table.get_symbol(index).name.removesuffix(".localalias")) for index in indexes}

    @cached_property
    def _functions(self) -> list[tuple[int, ...]]:
        """Start, size and index. pyelftools would build an object for every symbol."""
        table = self._elf.get_section_by_name(".symtab")
        if table and table.data_size > MAX_TABLES_SIZE:
            raise MemoryError
        rows = enumerate(_SYMBOL.iter_unpack(table.data() if table else b""))
        return sorted(
            (at, size, index) for index, (info, section, at, size) in rows if section and info & 15 == _FUNCTION
        )

    @cached_property
    def _dwarf(self) -> Any:
        sections = [section for section in self._elf.iter_sections() if section.name.startswith(".debug_")]
        if not sections or sum(section.data_size for section in sections) > MAX_TABLES_SIZE:
            return None
        return self._elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)

    @cached_property
    def _code(self) -> list[range]:
        sections = (section for section in self._elf.iter_sections() if section["sh_flags"] & _EXECUTABLE)
        return [range(section["sh_addr"], section["sh_addr"] + section["sh_size"]) for section in sections]

    @cached_property
    def _address_ranges(self) -> Sequence[Any]:
        table = self._dwarf.get_aranges()
        return table.entries if table else ()

    def _places(self, address: int, deadline: float) -> list[Place]:
        for unit in self._units(address) if self._dwarf else ():
            if unit.cu_offset not in self._line_tables:
                if time.monotonic() > deadline:
                    break
                self._line_tables[unit.cu_offset] = _LineTable(self._dwarf, unit, self._code)
            if places := self._line_tables[unit.cu_offset].places(address):
                return places
        return []

    def _units(self, address: int) -> Iterator[Any]:
        """Those that may hold an address. clang writes no .debug_aranges, so its units have to be tried in turn."""
        for entry in self._address_ranges:
            if 0 <= address - entry.begin_addr < entry.length:
                yield self._dwarf.get_CU_at(entry.info_offset)
        listed = {entry.info_offset for entry in self._address_ranges}
        yield from (unit for unit in self._dwarf.iter_CUs() if unit.cu_offset not in listed)


class _LineTable:
    """The lines of one compilation unit."""

    def __init__(self, dwarf: Any, unit: Any, code: Sequence[range]) -> None:
        self._unit = unit
        self._program = program = dwarf.line_program_for_CU(unit)
        self._sequences: list[list[Any]] = []
        rows = []
        for entry in program.get_entries() if program and program["unit_length"] <= MAX_LINE_PROGRAM_SIZE else ():
            if entry.state:
                rows.append(entry.state)
            if entry.state and entry.state.end_sequence:
                # Code that the linker dropped keeps its lines, at addresses from 0 on.
                if any(rows[0].address in section for section in code):
                    self._sequences.append(rows)
                rows = []

    def places(self, address: int) -> list[Place]:
        around = (rows for rows in self._sequences if rows[0].address <= address < rows[-1].address)
        found = (rows[bisect_right(rows, address, key=lambda row: row.address) - 1] for rows in around)
        return [(self._file_name(row.file), row.line) for row in found]

    def _file_name(self, number: int) -> str:
        """Files and folders are counted from 0 since DWARF 5. Before, folder 0 was the compiler's working directory."""
        first = 0 if self._program["version"] >= 5 else 1
        file = dict(enumerate(self._program["file_entry"], first))[number]
        folder = dict(enumerate(self._program["include_directory"], first)).get(file.dir_index, b"")
        working = self._unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
        return os.fsdecode(os.path.normpath(os.path.join(working.value if working else b"", folder, file.name)))
