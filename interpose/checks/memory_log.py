"""The host's side of the memory check's log. instrument/templates/checks.ll is the device's, and has the layout."""

from __future__ import annotations

import itertools
import json
import re
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from interpose import Buffer

_CONTENTS = re.compile(rb"interpose memory check 1:([0-9a-f]+)")
_HEADER_AT = 2048
_HEADER = struct.Struct("<3Q")
_ROW = struct.Struct("<qQ")
_SITE = struct.Struct("<4QqQ6I")

Extent = tuple[int, int]  # a start and a size


class Site(NamedTuple):
    """`places` are FILE:LINE:COLUMN, innermost first. Unless `is_exact`, they are those of a neighbouring operation."""

    kind: str
    function: str
    places: list[str]
    is_exact: bool


class Variable(NamedTuple):
    name: str
    size: int | None  # None for dynamic shared memory
    space: str


class Build(NamedTuple):
    """An instrumented code object, and what it says about itself."""

    code: bytes
    parameter_rows: int
    code_hash: str | None
    sites: list[Site]
    variables: list[Variable]
    unchecked: dict[str, list[str]]  # by each kernel's symbol

    @classmethod
    def read(cls, code: bytes) -> Build | None:
        if not (found := _CONTENTS.search(code)):
            return None
        fields = json.loads(bytes.fromhex(found[1].decode()))
        sites, variables = [Site(*each) for each in fields["sites"]], [Variable(*each) for each in fields["variables"]]
        return cls(code, **fields | {"sites": sites, "variables": variables})


class Object(NamedTuple):
    """What the accesses through a pointer must stay within. The pointer itself is `lead` bytes after its start."""

    name: str
    start: int
    size: int
    lead: int = 0
    kind: str = "tensor"  # or "allocation", "freed", "null", or a variable's space


UNKNOWN = Object("unknown memory", -1, 0)
_FIRST_ROWS = (Object("unknown memory", 0, 0), Object("null", 0, 0, kind="null"))


class Record(NamedTuple):
    """One site's counts, and its first bad access."""

    site: int
    bad: int
    dropped: int
    unknown: int
    row: int
    offset: int
    size: int
    block: tuple[int, ...]
    thread: tuple[int, ...]


class Table:
    """The rows of one launch: the objects, and then the allocations."""

    def __init__(
        self, build: Build, by_position: Sequence[Object], by_address: Sequence[Object], allocations: Sequence[Extent]
    ) -> None:
        self.objects = [*_FIRST_ROWS, *by_position, *by_address]
        self.allocations = allocations
        self._first_by_address = len(self.objects) - len(by_address)
        self._sites_size = _SITE.size * len(build.sites)

    def allow_all(self) -> None:
        """With one allocation that holds every address, the kernel drops no access."""
        self.allocations = [(0, 1 << 63)]

    def size(self, *, spare_rows: int = 0) -> int:
        rows = len(self.objects) + len(self.allocations) + spare_rows
        return _HEADER_AT + _HEADER.size + _ROW.size * rows + self._sites_size

    def write(self, log: Buffer) -> None:
        rows = [*((each.start, each.size) for each in self.objects), *self.allocations]
        header = _HEADER.pack(self._first_by_address, len(self.objects), len(rows))
        log.write(b"".join([header, *itertools.starmap(_ROW.pack, rows), bytes(self._sites_size)]), _HEADER_AT)

    def records(self, log: Buffer) -> Iterator[Record]:
        """Those of the sites at which something happened."""
        data = log.read(self.size() - self._sites_size, self._sites_size)
        for site, values in enumerate(_SITE.iter_unpack(data)) if data.count(0) < len(data) else ():
            bad, dropped, unknown, row, offset, size = values[:6]
            if bad or unknown:
                yield Record(site, bad, dropped, unknown, row, offset, size, values[6:9], values[9:])
