"""Writes dumps from inside the application, through the public hook API alone."""

from __future__ import annotations

import json
import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from interpose.datatypes.layouts import is_pointer_at
from interpose.dumps import launcher_files
from interpose.dumps.contents import Content, Contents, NoRoom, Read
from interpose.dumps.folder import DumpFolder
from interpose.dumps.likely_pointers import Found
from interpose.dumps.manifest import MANIFEST, Hex, Manifest, Region, Tiling
from interpose.dumps.naming import buffer_names, slot_names
from interpose.dumps.regions import MOST_POINTERS, Reach
from interpose.errors import InputError, Unavailable
from interpose.files import write_private
from interpose.model.formatting import launch_file_name
from interpose.model.slots import WORD, Slot, tiling_slot
from interpose.runs.writer import ProcessFolder
from interpose.runtimes.cann.registering import magic_for
from interpose.text import byte_count

if TYPE_CHECKING:
    from interpose.config import Config
    from interpose.model.launch import Launch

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
        for surplus in self._least_wanted()[: -self.config.keep_last]:
            self._evict(surplus)

    def make_room(self) -> bool:
        """Under keep_last the newest dump is the one that matters, so an older one gives way to it."""
        return any(map(self._evict, self._least_wanted()))

    def _least_wanted(self) -> list[PendingDump]:
        """Oldest first, but those without inputs before any other: after a fault, no later launch has them."""
        return sorted(self._kept, key=lambda dump: dump.manifest.has_inputs)

    def _evict(self, dump: PendingDump) -> bool:
        if not (dump.finished and self.forget(dump)):  # some thread is still writing it, or has removed it
            return False
        dump.discard()
        return True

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
        self._unsaved: dict[int, str] = {}  # why, by position in the manifest's buffers

    def save_launch(self, inputs: bool) -> None:
        launch = self._launch
        self.manifest = manifest = _describe(launch)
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
        launch, manifest = self._launch, self.manifest
        manifest.status = status = launch.status
        try:
            if status is None:
                manifest.left_out.append("the outputs: a hook skipped the launch")
            elif status:
                manifest.left_out.append(f"the outputs: the launch call failed with error {status}")
            elif not manifest.captured:
                manifest.has_outputs = self._save_memory("after")
            if (launch.argument_block, launch.kernel.code_hash) != (manifest.argument_block, manifest.code_hash):
                manifest.left_out.append("what a later hook changed in the launch: put dump after that hook")
            self._write_manifest()
        finally:
            self.finished = True
        self.announce()

    def announce(self) -> None:
        manifest = self.manifest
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
        manifest = self.manifest
        what = "inputs" if moment == "before" else "outputs"
        self._unsaved.clear()
        try:
            self._launch.wait()
            if manifest.has_inputs or manifest.buffers:
                for position, region in enumerate(manifest.buffers):
                    # Outputs without their inputs would only use up the room that later dumps need.
                    if region.before or not manifest.has_inputs:
                        self._save_region(position, moment, self._reader(region))
            else:
                self._follow_pointers(moment)
        except Unavailable as error:
            manifest.left_out.append(f"the {what}: {error}")
            return False
        for reason in list(dict.fromkeys(self._unsaved.values()))[:_MOST_NAMED]:
            positions = [position for position, why in sorted(self._unsaved.items()) if why == reason]
            self._leave_out(f"the {what} in", positions, reason)
        return True

    def _follow_pointers(self, moment: str) -> None:
        manifest = self.manifest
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
        limit = byte_count(self._launch.memory.window)
        self._leave_out("the rest of the allocation after", cut, f"past --max-buffer ({limit})")
        for offset in reach.doubtful:
            reason = "it looks like a small number beside stale padding; a signature in [[kernel]] settles that"
            manifest.left_out.append(f"what the word at offset {offset} of the arguments may point to: {reason}")
        self._name_stray_pointers()

    def _save_and_scan(self, reach: Reach, position: int, moment: str) -> list[Found]:
        read = self._reader(self.manifest.buffers[position])
        found: list[Found] = []

        def read_and_scan(offset: int, size: int) -> bytes | bytearray:
            chunk = read(offset, size)
            if offset == 0:  # the store has started over
                found.clear()
            if len(found) <= MOST_POINTERS:
                found.extend(reach.scan(position, offset, chunk))
            return chunk

        saved = self._save_region(position, moment, read_and_scan if position in reach.worth_scanning else read)
        return found if saved else []

    def _reader(self, region: Region) -> Read:
        return lambda offset, size: self._launch.memory.read(region.address + offset, size) if size else b""

    def _save_region(self, position: int, moment: str, read: Read) -> bool:
        region = self.manifest.buffers[position]
        try:
            setattr(region, moment, self._store("buffers/{}.bin", read, region.size))
            return True
        except NoRoom:
            self._unsaved[position] = f"past --max-size ({byte_count(self._dumper.config.max_size)})"
        except (InputError, Unavailable) as error:  # another thread may have freed it
            self._unsaved[position] = str(error)
        region.truncated = True
        return False

    def _leave_out(self, what: str, positions: list[int], reason: str) -> None:
        if positions:
            names = buffer_names(self.manifest)
            named = ", ".join(names[position] for position in positions[:_MOST_NAMED])
            more = f" and {len(positions) - _MOST_NAMED:,} more" if len(positions) > _MOST_NAMED else ""
            self.manifest.left_out.append(f"{what} {named}{more}: {reason}")

    def _name_stray_pointers(self) -> None:
        manifest = self.manifest
        followed = {pointer.offset for pointer in manifest.pointers if pointer.holder is None}
        followed.update(offset for offset, _ in manifest.argument_block.patches)
        for slot, name in zip(manifest.parameters, slot_names(manifest.parameters), strict=True):
            for inside in () if slot.hidden else _declared_pointers(slot):
                address = int.from_bytes(manifest.raw(slot)[inside : inside + WORD], "little")
                if address and slot.offset + inside not in followed:
                    place = f"{name}+{inside}" if inside else name
                    manifest.left_out.append(f"what {place} points to: {address:#x} is in no live allocation")

    def _save_launcher_files(self) -> None:
        manifest = self.manifest
        try:
            if manifest.tiling:
                self._store_bytes(launcher_files.TILING, manifest.tiling.hex)
            if not manifest.has_inputs or not manifest.code:
                return
            saved = DumpFolder(self.path, manifest, trusted=True)
            image = self._launch.kernel.image
            inputs, manifest.launcher_warnings = launcher_files.inputs_of(saved, image)
            for entry in inputs:
                if entry.size:
                    self._store(entry.file, entry.read, entry.size)
            self._store_bytes(launcher_files.CONFIG, launcher_files.kernel_config(manifest, inputs, image))
        except NoRoom:
            manifest.launcher_warnings = []
            manifest.left_out.append("kernel_config.bin and its input files: past --max-size")

    def _store_bytes(self, name: str, data: bytes) -> str:
        return self._store(name, lambda offset, size: data[offset : offset + size], len(data))

    def _store(self, name: str, read: Read, size: int) -> str:
        content, name = self._dumper.contents.store(read, size, self.path, name, self._make_room)
        self._held.append((content, name))
        self.manifest.files[name] = content.hash
        return name

    def _make_room(self) -> bool:
        return not self._tentative and self._dumper.make_room()

    def _reserve_manifest(self) -> None:
        size = len(json.dumps(self.manifest.to_json()))
        self._dumper.contents.reserve(size, self._make_room)
        self._manifest_size = size

    def _write_manifest(self) -> None:
        data = json.dumps(self.manifest.to_json()).encode()
        write_private(self.path / MANIFEST, data)
        self._dumper.contents.used += len(data) - self._manifest_size
        self._manifest_size = len(data)


def _declared_pointers(slot: Slot) -> list[int]:
    """Their offsets within the argument."""
    if slot.is_pointer or slot.layout is None:
        return [0] if slot.is_pointer and slot.size == WORD else []
    return [offset for offset in range(0, slot.size, WORD) if is_pointer_at(slot.layout, offset)]


def _ends_early(region: Region, regions: list[Region]) -> bool:
    """Whether max_buffer cut this region, and no later round went on where it stopped."""
    cut = region.truncated and region.end < region.allocation_end
    return cut and bool(region.before or region.after) and all(other.address != region.end for other in regions)


def _describe(launch: Launch) -> Manifest:
    """All that the host knows."""
    kernel, block = launch.kernel, launch.argument_block
    slots = sorted((argument.slot for argument in (*launch.args, *launch.hidden)), key=lambda slot: slot.offset)
    magic = kernel.image.magic if kernel.image else None
    if kernel.code and kernel.code.kernel_type:  # which is what the runtime goes by when it is given no magic
        magic = magic_for(kernel.image, kernel.symbol, magic)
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
    if launch.call.startswith("rtVectorCore"):
        manifest.left_out.append("the block offset that a vector-core launch may have: a replay starts at block 0")
    try:
        data = launch.tiling_data
    except Unavailable as error:
        manifest.left_out.append(f"the tiling data: {error}")
        return manifest
    if data is not None:
        slot = tiling_slot(slots, block)
        manifest.tiling = Tiling(slot.offset if slot else None, bytes(data), launch.tiling_layout)
    return manifest
