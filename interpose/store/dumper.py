"""Writes dumps from inside the application, through the public hook API alone."""

from __future__ import annotations

import json
import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from interpose.errors import Unavailable
from interpose.model.formatting import launch_file_name
from interpose.model.slots import WORD, tiling_slot
from interpose.store import launcher_files
from interpose.store.contents import Content, Contents, NoRoom, Read
from interpose.store.dump_folder import DumpFolder
from interpose.store.manifest import MANIFEST, Hex, Manifest, Region, Tiling
from interpose.store.naming import buffer_names, slot_names
from interpose.store.process_writer import ProcessFolder, write_private
from interpose.store.reach import MOST_POINTERS, Reach
from interpose.text import byte_count

if TYPE_CHECKING:
    from interpose.config import Config
    from interpose.model.launch import Launch
    from interpose.model.memory import Allocation

_CODE_FILES = {"hip": "code.hsaco", "cann": "aicore_binary.o"}
_MOST_NAMED = 5


class Dumper:
    def __init__(self, folder: ProcessFolder, config: Config) -> None:
        self.folder = folder
        self.config = config
        self.contents = Contents(folder.path, config.max_size)
        self._kept: list[PendingDump] = []  # under keep_last, oldest first

    def begin(self, launch: Launch, *, inputs: bool = True, tentative: bool = False) -> PendingDump | None:
        """Leave a valid dump of the launch's inputs on disk. None if max_size has no room even for its code."""
        dump = PendingDump(self, launch, self._new_folder(launch), tentative)
        try:
            dump.save_launch(inputs)
        except BaseException as error:
            dump.discard()
            if not isinstance(error, NoRoom):
                raise
            launch.warn(f"max_size ({byte_count(self.config.max_size)}) is used up, so launches go undumped: raise it")
            launch.count("dumps left out by max_size")
            return None
        if not tentative:
            dump.announce()
        return dump

    def keep(self, dump: PendingDump) -> None:
        if self.config.keep_last is None:
            return
        if dump not in self._kept:
            self._kept.append(dump)
        while len(self._kept) > self.config.keep_last and self.evict(self._kept[: -self.config.keep_last]):
            pass

    def evict(self, among: list[PendingDump] | None = None) -> bool:
        """Remove the oldest dump that no thread is still writing."""
        for dump in list(self._kept) if among is None else among:
            if dump.finished and self.forget(dump):
                dump.discard()
                return True
        return False

    def forget(self, dump: PendingDump) -> bool:
        with suppress(ValueError):
            self._kept.remove(dump)
            return True
        return False

    def _new_folder(self, launch: Launch) -> Path:
        dumps = self.folder.path / "dumps"
        dumps.mkdir(mode=0o700, exist_ok=True)
        name = launch_file_name(launch.index, launch.kernel)
        # A graph's kernels keep their indexes each time it is launched.
        for attempt in count(1):
            path = dumps / (name if attempt == 1 else f"{name}.{attempt}")
            with suppress(FileExistsError):
                path.mkdir(mode=0o700)
                break
        return path


class PendingDump:
    def __init__(self, dumper: Dumper, launch: Launch, path: Path, tentative: bool) -> None:
        self.path = path
        self.finished = False
        self._dumper = dumper
        self._launch = launch
        self._tentative = tentative
        self._held: list[tuple[Content, str]] = []
        self._manifest_size = 0
        self._announced: list[str] | None = None

    def save_launch(self, inputs: bool) -> None:
        launch = self._launch
        self._manifest = manifest = _describe(launch)
        (self.path / "buffers").mkdir(mode=0o700)
        if launch.kernel.image:
            manifest.code = self._store_bytes(_CODE_FILES[launch.runtime], launch.kernel.image.data)
        else:
            manifest.left_out.append(f"the code: {launch.kernel.problem or 'its load was not seen'}")
        self._reserve_manifest()
        if launch.captured:
            manifest.left_out.append("device memory: the launch was captured into a graph, so it did not run then")
        elif inputs:
            manifest.has_inputs = self._save_memory("before")
        else:
            manifest.left_out.append("the inputs: the dump was asked for after the launch")
        if launch.runtime == "cann":
            self._save_launcher_files()
        self._write_manifest()

    def finish(self) -> None:
        """Add the outputs, now that the real call has returned."""
        manifest, status = self._manifest, self._launch.status
        manifest.status = status
        try:
            if status is None:
                manifest.left_out.append("the outputs: a hook skipped the launch")
            elif status:
                manifest.left_out.append(f"the outputs: the launch call failed with error {status}")
            elif not manifest.captured:
                manifest.has_outputs = self._save_memory("after")
            self._write_manifest()
        finally:
            self.finished = True
        self.announce()

    def announce(self) -> None:
        manifest = self._manifest
        if manifest.left_out != self._announced:
            if self._announced is None:
                for warning in manifest.launcher_warnings:
                    self._launch.warn(f"kernel_config.bin cannot describe {manifest.name} exactly: {warning}")
            self._announced = list(manifest.left_out)
            path = str(self.path.relative_to(self._dumper.folder.path))
            event = {"launch": manifest.index, "kernel": manifest.kernel, "path": path, "left_out": self._announced}
            self._dumper.folder.append("dump", **event)
        self._dumper.keep(self)

    def discard(self) -> None:
        self._dumper.forget(self)
        with suppress(OSError):
            (self.path / MANIFEST).unlink()  # first, so that what a kill leaves is not taken for a dump
        held, self._held = self._held, []
        for content, name in held:
            self._dumper.contents.release(content, self.path / name)
        self._dumper.contents.used -= self._manifest_size
        self._manifest_size = 0
        shutil.rmtree(self.path, ignore_errors=True)

    def _save_memory(self, moment: str) -> bool:
        manifest = self._manifest
        what = "inputs" if moment == "before" else "outputs"
        try:
            self._launch.wait()
            if manifest.buffers:
                for region in manifest.buffers:
                    # Outputs without their inputs would only use up the room that later dumps need.
                    if region.before or not manifest.has_inputs:
                        self._save_region(region, moment, self._reader(region))
            elif not manifest.has_inputs:
                self._follow_pointers(moment)
        except Unavailable as error:
            manifest.left_out.append(f"the {what}: {error}")
            return False
        missing = [position for position, region in enumerate(manifest.buffers) if not getattr(region, moment)]
        if moment == "after" and manifest.has_inputs:
            missing = [position for position in missing if manifest.buffers[position].before]
        self._leave_out(f"the {what} in", missing, "max_size", self._dumper.config.max_size)
        return True

    def _follow_pointers(self, moment: str) -> None:
        manifest = self._manifest
        reach = Reach(self._launch, manifest.pointers, manifest.buffers)
        reach.add_variables()
        try:
            reach.add_arguments()
        finally:
            reach.settle()
        done = 0
        while done < len(manifest.buffers):
            positions, done = range(done, len(manifest.buffers)), len(manifest.buffers)
            # Variables last: where room is short, the arguments matter more.
            found = {
                position: self._save_and_scan(reach, position, moment)
                for position in sorted(positions, key=lambda position: bool(manifest.buffers[position].variable))
            }
            for position, pointers in found.items():
                reach.add_found(position, pointers)
            reach.settle()
        if reach.overflowed:
            manifest.left_out.append(f"pointers past the first {MOST_POINTERS:,}, and what they lead to")
        cut = [position for position, region in enumerate(manifest.buffers) if _ends_early(region, manifest.buffers)]
        self._leave_out("the rest of the allocation after", cut, "max_buffer", self._launch.memory.window)
        self._name_stray_pointers()

    def _save_and_scan(self, reach: Reach, position: int, moment: str) -> list[tuple[int, int, Allocation]]:
        region = self._manifest.buffers[position]
        read = self._reader(region)
        found: list[tuple[int, int, Allocation]] = []

        def read_and_scan(offset: int, size: int) -> bytes | bytearray:
            chunk = read(offset, size)
            if offset == 0:  # the store has started over
                found.clear()
            if len(found) <= MOST_POINTERS:
                found.extend(reach.scan(position, offset, chunk))
            return chunk

        saved = self._save_region(region, moment, read_and_scan if position in reach.worth_scanning else read)
        return found if saved else []

    def _reader(self, region: Region) -> Read:
        return lambda offset, size: self._launch.memory.read(region.address + offset, size) if size else b""

    def _save_region(self, region: Region, moment: str, read: Read) -> bool:
        try:
            setattr(region, moment, self._store("buffers/{}.bin", read, region.size))
        except NoRoom:
            region.truncated = True
            return False
        return True

    def _leave_out(self, what: str, positions: list[int], setting: str, limit: int) -> None:
        if positions:
            names = buffer_names(self._manifest)
            named = ", ".join(names[position] for position in positions[:_MOST_NAMED])
            more = f" and {len(positions) - _MOST_NAMED:,} more" if len(positions) > _MOST_NAMED else ""
            flag = "--" + setting.replace("_", "-")
            self._manifest.left_out.append(f"{what} {named}{more}: past {flag} ({byte_count(limit)})")

    def _name_stray_pointers(self) -> None:
        manifest = self._manifest
        followed = {pointer.offset for pointer in manifest.pointers if pointer.holder is None}
        followed.update(offset for offset, _ in manifest.argument_block.patches)
        for slot, name in zip(manifest.parameters, slot_names(manifest.parameters), strict=True):
            address = int.from_bytes(manifest.raw(slot), "little")
            if slot.is_pointer and slot.size == WORD and address and not slot.hidden and slot.offset not in followed:
                manifest.left_out.append(f"what {name} points to: {address:#x} is in no live allocation")

    def _save_launcher_files(self) -> None:
        manifest = self._manifest
        try:
            if manifest.tiling:
                self._store_bytes(launcher_files.TILING, manifest.tiling.hex)
            if not manifest.has_inputs or not manifest.code:
                return
            saved = DumpFolder(self.path, manifest, trusted=True)
            inputs, manifest.launcher_warnings = launcher_files.inputs_of(saved)
            for entry in inputs:
                if entry.size:
                    self._store(entry.file, entry.read, entry.size)
            self._store_bytes(
                launcher_files.CONFIG, launcher_files.kernel_config(manifest, inputs, self._launch.kernel.image)
            )
        except NoRoom:
            manifest.launcher_warnings = []
            manifest.left_out.append("kernel_config.bin and its input files: past --max-size")

    def _store_bytes(self, name: str, data: bytes) -> str:
        return self._store(name, lambda offset, size: data[offset : offset + size], len(data))

    def _store(self, name: str, read: Read, size: int) -> str:
        content, name = self._dumper.contents.store(read, size, self.path, name, self._make_room)
        self._held.append((content, name))
        self._manifest.files[name] = content.hash
        return name

    def _make_room(self) -> bool:
        """Under keep_last the newest dump is the one that matters, so older ones give way to it."""
        return not self._tentative and self._dumper.evict()

    def _reserve_manifest(self) -> None:
        size = len(json.dumps(self._manifest.to_json()))
        self._dumper.contents.reserve(size, self._make_room)
        self._manifest_size = size

    def _write_manifest(self) -> None:
        data = json.dumps(self._manifest.to_json()).encode()
        write_private(self.path / MANIFEST, data)
        self._dumper.contents.used += len(data) - self._manifest_size
        self._manifest_size = len(data)


def _ends_early(region: Region, regions: list[Region]) -> bool:
    """Whether max_buffer cut this region, and no later round went on where it stopped."""
    cut = region.truncated and region.end < region.allocation_address + region.allocation_size
    return cut and bool(region.before or region.after) and all(other.address != region.end for other in regions)


def _describe(launch: Launch) -> Manifest:
    """All that the host knows."""
    kernel, block = launch.kernel, launch.argument_block
    slots = sorted((argument.slot for argument in (*launch.args, *launch.hidden)), key=lambda slot: slot.offset)
    magic = kernel.image.magic if kernel.image else None
    manifest = Manifest(
        index=launch.index,
        pid=os.getpid(),
        rank=launch.rank,
        runtime=launch.runtime,
        call=launch.call,
        kernel=kernel.symbol,
        name=kernel.name,
        demangled=kernel.demangled,
        code_hash=kernel.code_hash,
        library=kernel.library,
        magic=None if magic is None else Hex(magic),
        target=launch.target,
        device=launch.device,
        stream=Hex(launch.stream),
        captured=launch.captured,
        grid=launch.grid,
        work_items=launch.work_items,
        block=launch.block,
        shared_memory=launch.shared_memory,
        argument_block=block,
        parameters=slots,
        tiling_key=None if launch.tiling_key is None else Hex(launch.tiling_key),
        stack=[frame._asdict() for frame in launch.stack],
    )
    try:
        data = launch.tiling_data
    except Unavailable as error:
        manifest.left_out.append(f"the tiling data: {error}")
        return manifest
    if data is not None:
        slot, layout = tiling_slot(slots, block), launch.tiling_layout
        manifest.tiling = Tiling(slot.offset if slot else None, bytes(data), layout.to_json() if layout else None)
    return manifest
