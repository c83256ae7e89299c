"""The kernels that a process has launched, and the builds that hooks swap in for them."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from interpose import binaries
from interpose.agent.code import kernel_of
from interpose.agent.kernel_state import KernelState
from interpose.agent.process import Process
from interpose.binaries import Image
from interpose.errors import InputError, Refused
from interpose.model.kernel import Kernel
from interpose.model.slots import Slot
from interpose.runtimes.runtime import runtime_named

if TYPE_CHECKING:
    from interpose.runtimes.other_build import OtherBuild


class Kernels:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._states: dict[tuple[str | None, ...], KernelState] = {}
        self._announced: dict[KernelState, dict[object, int]] = {}
        self._replacements: dict[object, Image] = {}
        self._builds: dict[object, OtherBuild] = {}
        self._first_replaced: dict[tuple[str, str], str | None] = {}  # a code hash, by the new kernel

    def state_of(self, runtime: str, kernel: Kernel, target: str | None) -> KernelState:
        key = (runtime, kernel.code_hash or kernel.library, kernel.symbol)
        return self._states.get(key) or self._states.setdefault(
            key, KernelState(self._process, runtime, kernel, target)
        )

    def announce_once(self, state: KernelState, slots: tuple[Slot, ...], *, by_hook: bool = False) -> int:
        """The number under which the run knows the kernel with these slots, which an appended pointer changes."""
        numbers, shape = self._announced.setdefault(state, {}), tuple((slot.offset, slot.kind) for slot in slots)
        if shape not in numbers:
            numbers[shape] = next(self._process.ids) if numbers else state.id
            state.announce(numbers[shape], slots, by_hook)
        return numbers[shape]

    def replacement_image(self, code: str | os.PathLike[str] | bytes, runtime: str, device: int) -> Image:
        """A file is read again when it changes, so that a kernel can be rebuilt while the application runs."""
        adapter = self._process.adapter(runtime)
        target = adapter.target(device)
        name = "the given code" if isinstance(code, bytes) else os.fspath(code)
        try:
            key = (code if isinstance(code, bytes) else (name, os.stat(name).st_mtime_ns), runtime, target)
            if key not in self._replacements:
                data, path = (code, None) if isinstance(code, bytes) else (Path(name).read_bytes(), name)
                binary = binaries.parse(data, path)
                if binary.runtime != runtime:
                    raise InputError(f"it is {binary.runtime.upper()} code")
                self._replacements[key] = adapter.choose_image(binary, target)
        except (InputError, OSError) as error:
            raise Refused(f"cannot swap in {name}: {error}") from None
        return self._replacements[key]

    def other_build(
        self, original: KernelState, slots: tuple[Slot, ...], image: Image, *, any_name: bool
    ) -> OtherBuild:
        from interpose.frameworks.triton_cache import dtypes_of_build

        kernel = original.kernel
        if kernel.code is None:
            raise Refused("the application's kernel could not be read, so the new one cannot be checked against it")
        if (key := (original, image, any_name)) not in self._builds:
            build = runtime_named(original.runtime).other_build()(kernel.code, [image], any_name=any_name)
            build.check_dtypes(slots, dtypes_of_build(image, build.code.symbol))
            self._builds[key] = build
            first = self._first_replaced.setdefault((image.code_hash, build.code.symbol), kernel.code_hash)
            if first != kernel.code_hash:
                self._process.journal.warn(
                    f"{kernel.label}: one build is swapped in for two code hashes, {first} and {kernel.code_hash}, "
                    "which may differ in types or constants: select one with --code-hash, or code_hash in [[hook]]"
                )
        return self._builds[key]

    def state_of_replacement(self, original: KernelState, build: OtherBuild) -> KernelState:
        return self.state_of(original.runtime, kernel_of(build.image, build.code, None), original.target)
