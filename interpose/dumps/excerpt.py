"""A dump with only some of its memory, and the writing of that as a dump of its own."""

from __future__ import annotations

import sys
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from interpose.dumps.contents import Contents
from interpose.dumps.files import DumpFiles
from interpose.dumps.folder import DumpFolder
from interpose.files import make_private_folder
from interpose.model.manifest import Hex, Pointer, Region, SideFile
from interpose.model.slots import WORD
from interpose.runtimes.runtime import runtime_named

Range = tuple[int, int]  # a start and an end


def merged(ranges: Iterable[Range], gap: int = 0) -> list[Range]:
    """In order, and joined where no more than `gap` lies between them."""
    joined: list[Range] = []
    for start, end in sorted(each for each in ranges if each[0] < each[1]):
        if joined and start <= joined[-1][1] + gap:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def within(ranges: list[Range], start: int, end: int) -> list[Range]:
    """The parts of merged ranges that lie between two addresses."""
    parts = []
    for position in range(bisect_right(ranges, start, key=lambda each: each[1]), len(ranges)):
        if ranges[position][0] >= end:
            break
        parts.append((max(start, ranges[position][0]), min(end, ranges[position][1])))
    return parts


def outside(ranges: list[Range], start: int, end: int) -> list[Range]:
    """What merged ranges leave free between two addresses."""
    edges = [start, *(edge for part in within(ranges, start, end) for edge in part), end]
    return [(first, last) for first, last in zip(edges[::2], edges[1::2], strict=True) if first < last]


class Excerpt(DumpFolder):
    """It keeps the ranges, and always the variables and the words that hold pointers. Allocations keep their sizes."""

    def __init__(self, source: DumpFolder, ranges: Iterable[Range]) -> None:
        old = source.manifest
        places = (old.buffers[each.holder].address + each.offset for each in old.pointers if each.holder is not None)
        kept = merged([*ranges, *((place, place + WORD) for place in places)])
        regions: list[Region] = []
        self._parts_of: list[range] = []  # positions in `regions`, for each of the source's buffers
        for region in old.buffers:
            whole = region.variable or region.before is None
            parts = [(region.address, region.end)] if whole else within(kept, region.address, region.end)
            first = len(regions)
            regions += [replace(region, address=Hex(start), size=end - start) for start, end in parts]
            regions += [] if parts else [replace(region, size=0)]
            self._parts_of.append(range(first, len(regions)))
        super().__init__(source.path, replace(old, buffers=regions))
        self._source = source
        self.manifest.pointers = list(map(self._pointer, old.pointers))

    def file(self, name: str) -> Path:
        return self._source.file(name)

    def read(self, address: int, size: int, moment: str) -> bytes:
        return self._source.read(address, self.saved_size(address, size, moment), moment)

    def write(self, path: Path, left_out: str) -> None:
        """Into a new or empty folder."""
        runtime, image, old = runtime_named(self.manifest.launch.runtime), self.image(), self.manifest
        launch = old.launch._replace(kernel=replace(old.launch.kernel, image=image))
        buffers = [replace(region) for region in old.buffers]
        manifest = replace(old, launch=launch, buffers=buffers, files={}, left_out=[*old.left_out, left_out])
        files = DumpFiles(path, manifest, Contents(path / "buffers", sys.maxsize), lambda: False)
        make_private_folder(path)
        try:
            make_private_folder(path / "buffers")
            manifest.code = files.store(*SideFile.of(runtime.code_file, image.data))
            for name in old.files:
                if name.startswith("code.") and "/" not in name and name != manifest.code:  # such as Triton's IR
                    files.store(*SideFile.of(name, self.file(name).read_bytes()))
            for region in buffers:
                for moment in filter(partial(getattr, region), ("before", "after")):
                    read = partial(self._read_in, region, moment)
                    setattr(region, moment, files.store("buffers/{}.bin", region.size, read))
            for file in runtime.side_files(DumpFolder(path, manifest, trusted=True)):
                files.store(*file)
            files.write_manifest()
        except BaseException:
            files.remove()
            raise

    def _read_in(self, region: Region, moment: str, offset: int, size: int) -> bytes:
        return self.read(region.address + offset, size, moment)

    def _pointer(self, old: Pointer) -> Pointer:
        buffer, offset = self._position(old.buffer, old.address)
        new = replace(old, buffer=buffer, buffer_offset=max(offset, 0))
        if old.size_source == "allocation" and self.manifest.buffers[buffer].before:
            new.size = self.saved_size(old.address, old.size, "before")
        if old.holder is not None:
            place = self._source.manifest.buffers[old.holder].address + old.offset
            new.holder, new.offset = self._position(old.holder, place)
        return new

    def _position(self, old_buffer: int, address: int) -> tuple[int, int]:
        """Which part of one of the source's buffers holds an address, and at which offset."""
        parts, regions = self._parts_of[old_buffer], self.manifest.buffers
        position = parts[max(bisect_right(parts, address, key=lambda each: regions[each].address) - 1, 0)]
        return position, address - regions[position].address
