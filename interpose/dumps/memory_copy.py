"""Copies the device memory that a launch can reach into its dump, and says what it had to leave out."""

from __future__ import annotations

from collections.abc import Callable

from interpose.datatypes.layouts import is_pointer_at
from interpose.dumps.contents import NoRoom
from interpose.dumps.files import DumpFiles
from interpose.dumps.likely_pointers import Found
from interpose.dumps.naming import buffer_names
from interpose.dumps.regions import MOST_POINTERS, RegionFinder
from interpose.errors import InputError, Unavailable
from interpose.model.launch import Launch
from interpose.model.manifest import Region
from interpose.model.memory import Bytes
from interpose.model.slots import WORD, Slot, slot_names
from interpose.runtimes.runtime import runtime_named
from interpose.text import byte_count, some_of

_MOST_NAMED = 5


class MemoryCopy:
    """The first copy also finds the regions, since a buffer's contents can point to further ones."""

    def __init__(self, launch: Launch, files: DumpFiles) -> None:
        self._launch = launch
        self._files = files
        self._manifest = files.manifest
        self._unsaved: dict[int, str] = {}  # why, by position in the manifest's buffers

    def save(self, moment: str) -> bool:
        manifest = self._manifest
        what = "inputs" if moment == "before" else "outputs"
        self._unsaved.clear()
        try:
            self._launch.wait()
            if manifest.has_inputs or manifest.buffers:
                for position, region in enumerate(manifest.buffers):
                    # Outputs without their inputs would only use up the room that later dumps need.
                    if region.before or not manifest.has_inputs:
                        self._save_region(position, moment)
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
        manifest = self._manifest
        finder = RegionFinder(self._launch, manifest.pointers, manifest.buffers)
        finder.add_variables()
        try:
            finder.add_arguments()
        finally:
            finder.settle()
        done = 0
        while done < len(manifest.buffers):
            positions, done = range(done, len(manifest.buffers)), len(manifest.buffers)
            # Variables last: where room is short, the arguments matter more.
            found = {
                position: self._save_and_scan(finder, position, moment)
                for position in sorted(positions, key=lambda position: bool(manifest.buffers[position].variable))
            }
            for position, pointers in found.items():
                finder.add_found(position, pointers)
            finder.settle()
        if finder.overflowed:
            manifest.left_out.append(f"pointers past the first {MOST_POINTERS:,}, and what they lead to")
        cut = [position for position, region in enumerate(manifest.buffers) if _ends_early(region, manifest.buffers)]
        limit = byte_count(self._launch.memory.window)
        self._leave_out("the rest of the allocation after", cut, f"past --max-buffer ({limit})")
        for offset in finder.doubtful:
            reason = "it looks like a small number beside stale padding; a signature in [[kernel]] settles that"
            manifest.left_out.append(f"what the word at offset {offset} of the arguments may point to: {reason}")
        self._name_stray_pointers()
        self._name_unreached_variables()

    def _save_and_scan(self, finder: RegionFinder, position: int, moment: str) -> list[Found]:
        found: list[Found] = []

        def scan(offset: int, chunk: Bytes) -> None:
            if offset == 0:  # the store has started over
                found.clear()
            if len(found) <= MOST_POINTERS:
                found.extend(finder.scan(position, offset, chunk))

        saved = self._save_region(position, moment, scan if position in finder.worth_scanning else None)
        return found if saved else []

    def _save_region(self, position: int, moment: str, scan: Callable[[int, Bytes], None] | None = None) -> bool:
        region = self._manifest.buffers[position]

        def read_and_scan(offset: int, size: int) -> Bytes:
            chunk = read(offset, size)
            if scan:
                scan(offset, chunk)
            return chunk

        try:
            with self._launch.memory.pieces(region.address, region.size) as read:
                setattr(region, moment, self._files.store("buffers/{}.bin", region.size, read_and_scan))
            return True
        except NoRoom:
            self._unsaved[position] = f"past --max-size ({byte_count(self._files.max_size)})"
        except (InputError, Unavailable) as error:  # another thread may have freed it
            self._unsaved[position] = str(error)
        region.truncated = True
        return False

    def _leave_out(self, what: str, positions: list[int], reason: str) -> None:
        if positions:
            names = buffer_names(self._manifest)
            named = some_of([names[position] for position in positions], _MOST_NAMED)
            self._manifest.left_out.append(f"{what} {named}: {reason}")

    def _name_unreached_variables(self) -> None:
        launch = self._launch
        wanted = runtime_named(launch.runtime).changing_variables(launch.kernel)
        if names := [name for name in wanted if name not in launch.variables]:
            self._manifest.left_out.append(
                f"the device variables {', '.join(names[:_MOST_NAMED])}{', ...' * (len(names) > _MOST_NAMED)}: "
                "the runtime does not tell where they are, so a replay starts from their first values"
            )

    def _name_stray_pointers(self) -> None:
        manifest = self._manifest
        followed = {pointer.offset for pointer in manifest.argument_pointers}
        followed.update(offset for offset, _ in manifest.launch.arguments.patches)
        for slot, name in zip(manifest.launch.slots, slot_names(manifest.launch.slots), strict=True):
            for inside in () if slot.hidden else _declared_pointers(slot):
                address = int.from_bytes(manifest.launch.raw(slot)[inside : inside + WORD], "little")
                if address and slot.offset + inside not in followed:
                    place = f"{name}+{inside}" if inside else name
                    manifest.left_out.append(f"what {place} points to: {address:#x} is in no live allocation")


def _declared_pointers(slot: Slot) -> list[int]:
    """Their offsets within the argument."""
    if slot.is_pointer or slot.layout is None:
        return [0] if slot.is_pointer and slot.size == WORD else []
    return [offset for offset in range(0, slot.size, WORD) if is_pointer_at(slot.layout, offset)]


def _ends_early(region: Region, regions: list[Region]) -> bool:
    """Whether max_buffer cut this region, and no later round went on where it stopped."""
    cut = region.truncated and region.end < region.allocation_end
    return cut and bool(region.before or region.after) and all(other.address != region.end for other in regions)
