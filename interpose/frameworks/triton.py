"""What Triton's cache knows of a kernel: its arguments' names and dtypes, its source line and its IR."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from interpose.frameworks.framework import NO_FACTS, Framework, LaunchFacts
from interpose.frameworks.triton_cache import CacheIndex, TritonParameter, cache_folders, read_signature
from interpose.frameworks.triton_inputs import only_read
from interpose.model.origin import Origin
from interpose.runtimes.callers import OwnThread

if TYPE_CHECKING:
    from interpose.model.kernel import Kernel
    from interpose.model.manifest import SideFile
    from interpose.model.slots import Slot
    from interpose.runtimes.shim import Shim, Upcall

_KEPT_IN_DUMPS = (".ttir", ".ttgir", ".llir", ".json")
_MOST_SCRATCH_POINTERS = 2


class _Entry(NamedTuple):
    file: Path  # the .hsaco, beside which the other stages lie
    parameters: tuple[TritonParameter, ...]
    inputs: set[int]  # the positions of the parameters that it only reads through
    facts: LaunchFacts


class Triton(Framework):
    name = "Triton"

    def __init__(self, shim: Shim, warn: Callable[[str], None]) -> None:
        super().__init__(shim, warn)
        self._index = CacheIndex()
        self._entries: dict[str | None, _Entry | None] = {}  # by code hash

    def launch(self, kernel: Kernel, upcall: Upcall, arguments: bytes) -> LaunchFacts:
        entry = self._entry(kernel)
        return entry.facts if entry else NO_FACTS

    def slots(self, kernel: Kernel, slots: tuple[Slot, ...]) -> tuple[Slot, ...]:
        entry = self._entry(kernel)
        return with_parameters(slots, entry.parameters, entry.inputs) if entry else slots

    def side_files(self, kernel: Kernel) -> Iterator[SideFile]:
        from interpose.model.manifest import SideFile

        if entry := self._entry(kernel):
            for suffix in _KEPT_IN_DUMPS:
                with suppress(FileNotFoundError):
                    yield SideFile.of(f"code{suffix}", entry.file.with_suffix(suffix).read_bytes())

    def instrumented_code(self, kernel: Kernel, invocation: str | None) -> bytes | None:
        from interpose.frameworks.triton_builds import instrumented_build

        entry = self._entry(kernel)
        return instrumented_build(entry.file, kernel.code_hash, invocation) if entry and kernel.code_hash else None

    def _entry(self, kernel: Kernel) -> _Entry | None:
        if kernel.code_hash not in self._entries:
            self._entries[kernel.code_hash] = self._find(kernel)
        return self._entries[kernel.code_hash]

    def _find(self, kernel: Kernel) -> _Entry | None:
        if not (kernel.image and kernel.code and kernel.code.by_triton):
            return None
        if not (file := self._index.find(kernel.image.data, cache_folders(self._getenv))):
            return None
        parameters, line = read_signature(_stage(file, ".ttgir"))
        return _Entry(file, parameters, only_read(_stage(file, ".ttir")), LaunchFacts(Origin(source_line=line)))

    def _getenv(self, name: str) -> str | None:
        """Our own copy of the environment does not follow the application's changes."""
        value = OwnThread(self.shim).returning(ctypes.c_char_p, "getenv", name.encode() + bytes(1))
        return None if value is None else os.fsdecode(value)


def _stage(file: Path, suffix: str) -> str:
    """Empty if the cache has not kept it."""
    try:
        return file.with_suffix(suffix).read_text("utf-8", "replace")
    except OSError:
        return ""


def with_parameters(
    slots: tuple[Slot, ...], parameters: tuple[TritonParameter, ...], inputs: Collection[int] = ()
) -> tuple[Slot, ...]:
    """Unchanged unless the two lists line up. Triton's scratch pointers follow the declared parameters."""
    pairs, scratch = list(zip(slots, parameters, strict=False)), slots[len(parameters) :]
    if not 0 <= len(slots) - len(parameters) <= _MOST_SCRATCH_POINTERS or not all(slot.is_pointer for slot in scratch):
        return slots
    if any(slot.is_pointer != parameter.is_pointer for slot, parameter in pairs):
        return slots
    described = (
        slot._replace(
            name=name or slot.name,
            type_name=f"const {dtype or 'void'} *" if is_pointer and position in inputs else slot.type_name,
            dtype=dtype,
            dtype_source=dtype and "Triton IR",
        )
        for position, (slot, (name, is_pointer, dtype)) in enumerate(pairs)
    )
    return (*described, *scratch)


FRAMEWORK = Triton
