"""The part of a replay that uses the device. A faulty kernel can end its process."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import xxhash

from interpose.compare.buffers import Tolerance, compare_buffers
from interpose.compare.relocation import Move, Relocation
from interpose.dumps import reproducer
from interpose.dumps.folder import DumpFolder
from interpose.dumps.views import View, covering
from interpose.errors import InputError
from interpose.model.manifest import Pointer
from interpose.model.memory import ALIGNMENT, CHUNK_SIZE
from interpose.model.record import ArgumentBlock
from interpose.model.slots import WORD
from interpose.replay.code import Overrides, choose, described
from interpose.replay.edits import Edits
from interpose.runtimes import library
from interpose.runtimes.device import CallFailed, TimedOut
from interpose.runtimes.replayer import LaunchRefused
from interpose.runtimes.runtime import runtime_named
from interpose.text import byte_count


class Plan(NamedTuple):
    dump: DumpFolder
    edits: Edits
    overrides: Overrides
    tolerance: Tolerance
    repeat: int
    timeout: float


class Session:
    """`tell` passes on parts of the report as they become known, so that they outlive a crash."""

    def __init__(self, plan: Plan, tell: Callable[[dict[str, Any]], None]) -> None:
        self._plan = plan
        self._dump, self._manifest = plan.dump, plan.dump.manifest
        self._runtime = runtime_named(self._manifest.launch.runtime)
        self._tell = tell
        self._notes: list[str] = []
        self._originals = reproducer.originals(self._manifest)
        self._tables: dict[int | None, list[Pointer]] = {}
        for pointer in self._manifest.pointers:
            self._tables.setdefault(pointer.holder, []).append(pointer)

    def run(self) -> bool:
        """Whether the kernel ran to its end."""
        self._replayer = self._runtime.replayer(self._manifest, library.load(self._runtime.installation))
        self._device = self._replayer.device
        image, launch, self._notes = choose(self._dump, self._plan.overrides, self._device.target)
        self._replayer.check_geometry(launch.geometry)
        self._replayer.launch = launch
        self._replayer.load(image)
        self._variable_sizes = {variable.name: variable.size for variable in image.variables}
        self._moved = Relocation([Move(old.address, old.size, self._place(old)) for old in self._originals])
        self._tell({"device": self._device.target, "notes": self._notes, "moves": self._moved.moves})
        return self._launch_and_compare()

    def _launch_and_compare(self) -> bool:
        arguments, views = self._arguments(), _distinct(covering(self._manifest))
        seconds: list[float] = []
        hashes: list[set[int]] = [set() for _ in views]
        worst: dict[int, dict[str, Any]] = {}
        for _ in range(self._plan.repeat):
            self._restore()
            self._tell({"running": True})
            try:
                seconds.append(self._replayer.timed_launch(arguments, self._plan.timeout))
            except TimedOut:
                self._tell(
                    {"fault": f"the kernel still ran after {self._plan.timeout:g} s; --wait-timeout allows more"}
                )
                return False
            except CallFailed as error:
                self._tell({"fault": self._explain(error), "address": self._replayer.fault_address(error.status)})
                return False
            self._tell({"running": False})
            for position, view in enumerate(views):
                result, contents = self._compare(view)
                hashes[position].add(contents)
                if result and (position not in worst or result["differing"] > worst[position]["differing"]):
                    worst[position] = result
        varying = [view.name for view, seen in zip(views, hashes, strict=True) if len(seen) > 1]
        uncompared = [view.name for position, view in enumerate(views) if position not in worst]
        self._tell({"seconds": seconds, "varying": varying, "buffers": list(worst.values()), "uncompared": uncompared})
        return True

    def _explain(self, error: CallFailed) -> str:
        codes = self._runtime.error_codes
        meaning = codes.explain(error.status)
        text = f"error {error.status}" + (f": {meaning}" if meaning else "")
        if isinstance(error, LaunchRefused) and error.status not in codes.on_device:
            raise InputError(
                f"the runtime refused to launch {described(self._replayer.launch.geometry)}, so the kernel did not run "
                f"({text}); --grid, --block and --shared-memory change the launch"
            )
        return f"the runtime reported {text}"

    def _place(self, old: reproducer.Original) -> int:
        if old.variable:
            same = self._variable_sizes.get(old.variable) == old.size
            if same and (address := self._replayer.variable(old.variable)):
                return address
            self._notes.append(f"the variable {old.variable} was not restored: the code has none of that name and size")
        try:
            address = self._replayer.allocate(max(old.size, 1))
            if (old.address - address) % ALIGNMENT:
                self._device.free(address)
                address = self._replayer.allocate(old.size + ALIGNMENT)
        except CallFailed as error:
            raise InputError(
                f"the device has no room for the {byte_count(old.size)} around {old.name}: {error}"
            ) from None
        return address + (old.address - address) % ALIGNMENT

    def _arguments(self) -> ArgumentBlock:
        block, data = self._manifest.launch.arguments, self._plan.edits.data[:]
        for offset, kind in self._manifest.runtime_slots.items():
            if data[offset : offset + WORD] == block.data[offset : offset + WORD]:
                struct.pack_into("<Q", data, offset, self._replayer.hidden_word(kind) or 0)
        for pointer in self._tables.get(None, ()):
            (address,) = struct.unpack_from("<Q", data, pointer.offset)  # --set may have changed it
            struct.pack_into("<Q", data, pointer.offset, self._moved(address))
        return block._replace(data=bytes(data))

    def _restore(self) -> None:
        for old in self._originals:
            if old.zero_first:
                self._device.fill(self._moved(old.address), old.size, 0)
        for position, region in enumerate(self._manifest.buffers):
            words = {pointer.offset: self._moved(pointer.address) for pointer in self._tables.get(position, ())}
            offset = 0
            for chunk in self._dump.chunks(region.address, region.size, "before"):
                data, address = _patched(chunk, offset, words), self._moved(region.address + offset)
                # A constant may lie in read-only memory, and then it already holds these bytes.
                if not region.variable or data != self._read(address, len(data)):
                    self._device.write(address, data)
                offset += len(chunk)
        for overlay in self._plan.edits.overlays:
            for address, chunk in overlay.chunks():
                self._device.write(self._moved(address), chunk)

    def _read(self, address: int, size: int) -> bytearray:
        data = bytearray(size)
        self._device.read(address, data)
        return data

    def _compare(self, view: View) -> tuple[dict[str, Any] | None, int]:
        """How a view compares with the recorded outputs, if there are any, and a hash of what it now holds."""
        hasher = xxhash.xxh3_64()
        recorded = self._dump.saved_size(view.address, view.size, "after")

        def pairs() -> Iterator[tuple[bytes, bytearray]]:
            size = recorded or self._dump.saved_size(view.address, view.size, "before") or view.size
            for offset in range(0, size, CHUNK_SIZE):
                found = self._read(self._moved(view.address + offset), min(CHUNK_SIZE, size - offset))
                hasher.update(found)
                if recorded:
                    yield self._plan.edits.expected(view.address + offset, len(found)), found

        result = compare_buffers(view, pairs(), self._plan.tolerance, self._moved_back)
        return result if recorded else None, hasher.intdigest()

    @cached_property
    def _moved_back(self) -> Relocation:
        return self._moved.reversed()


def _patched(chunk: bytes, start: int, words: dict[int, int]) -> bytes | bytearray:
    inside = [(offset - start, word) for offset, word in words.items() if -WORD < offset - start < len(chunk)]
    if not inside:
        return chunk
    data = bytearray(bytes(WORD) + chunk + bytes(WORD))  # a word may straddle either end
    for offset, word in inside:
        struct.pack_into("<Q", data, WORD + offset, word)
    return data[WORD:-WORD]


def _distinct(views: list[View]) -> list[View]:
    """Aliased pointers are compared once, under all their names."""
    distinct: dict[tuple[int, int], View] = {}
    for view in views:
        same = distinct.get((view.address, view.size))
        if same is None:
            distinct[view.address, view.size] = view
        elif view.pointer and view.pointer.holder is None:
            distinct[view.address, view.size] = (same if same.dtype else view)._replace(
                name=f"{same.name} = {view.name}"
            )
    return list(distinct.values())
