"""Changes a HIP launch: its arguments, and the kernel that it runs."""

from __future__ import annotations

import ctypes
import math
import struct
from collections.abc import Sequence

from interpose.binaries import Image, KernelCode
from interpose.errors import Refused
from interpose.model.record import Geometry
from interpose.model.slots import WORD
from interpose.runtimes.device import CallFailed
from interpose.runtimes.editor import Editor, Edits, appended_slot
from interpose.runtimes.hip.adapter import EXTRA_BUFFER, EXTRA_END, EXTRA_SIZE, ApplicationDevice, HipAdapter
from interpose.runtimes.hip.loaded_code import LoadedCode, ModuleCode, RegisteredCode
from interpose.runtimes.hip.machine_code import may_use_variables
from interpose.runtimes.hip.other_build import moved_arguments, pointer_position
from interpose.runtimes.other_build import OtherBuild
from interpose.runtimes.shim import HOST_SYMBOL, Passing, words_at

_CONFIGURED = ("hipLaunchKernelExC", "hipDrvLaunchKernelEx")
_CONFIG_SIZE = 56  # of hipLaunchConfig_t and HIP_LAUNCH_CONFIG alike


class HipEditor(Editor):
    adapter: HipAdapter
    _copies_back: tuple[tuple[int, int, int], ...] = ()
    _original_function = 0

    def check_assignment(self, edits: Edits, offset: int, size: int) -> None:
        code, has_bytes = self.context.code, self.entry.variety == Passing.STAGED or self.call.extra
        if (code is None or code.parameters is None) and not has_bytes:
            raise Refused("the kernel's parameters are unknown, so its arguments cannot be rebuilt")

    def check_skip(self) -> None:
        if self.entry.name.startswith("hipGraph") or self.entry.name.endswith("MultiDevice"):
            raise Refused(f"a launch by {self.entry.name} cannot be skipped")

    def append(self, edits: Edits, pointer: int, offset: int | None) -> tuple[Edits, int]:
        if edits.replacement and edits.replacement.build.wants_pointer and not edits.appended:
            return _with_added_pointer(edits, edits.replacement.build, pointer, offset)
        supplied = len(edits.block.data)
        if self.call.extra and not self.call.params and not edits.replacement:
            supplied = words_at(words_at(self.call.extra, 4)[3], 1)[0]
        return self.fill_declared_pointer(edits, supplied, pointer, offset)

    @property
    def must_match_other_devices(self) -> bool:
        if not self.entry.name.endswith("MultiDevice") or self.call.launch_count < 2:
            return False
        return not (self._device.runtime_version() or "").startswith(("5.", "6."))

    def load(self, build: OtherBuild) -> int:
        if may_use_variables(build.image, build.code.symbol):
            self._check_variables(build.image)
        return self._loaded_code(build.image).function(build.code.symbol)

    def send_geometry(self, geometry: Geometry) -> None:
        super().send_geometry(geometry)
        call = self.call
        if self.entry.name in _CONFIGURED:
            config = bytearray(ctypes.string_at(call.config, _CONFIG_SIZE))
            struct.pack_into("<6IQ", config, 0, *geometry.grid, *geometry.block, geometry.shared_memory)
            call.config = self.keep(config)
        elif "hipLaunchKernelGGL" in self.entry.name:
            call.grid_reference, call.block_reference = ctypes.addressof(call.grid), ctypes.addressof(call.block)

    def send(self, edits: Edits) -> None:
        call, data, code = self.call, edits.block.data, self.context.code
        build = edits.replacement.build if edits.replacement else None
        block, running = edits.geometry.block if edits.geometry else call.block, build.code if build else code
        if running and not _allows(running, block) and _allows(code, call.block):
            raise Refused(f"the block has {math.prod(block)} threads, and the build allows {running.max_block_size}")
        if build and may_use_variables(build.image, build.code.symbol):
            self._share_variables(build.image)
        if self.entry.variety == Passing.STAGED:
            if status := self.adapter.here("hipSetupArgument", data, len(data), 0):
                raise CallFailed("hipSetupArgument", status)
        elif call.extra and not call.params:
            size = self.keep(ctypes.c_uint64(len(data)))
            extra = (EXTRA_BUFFER, self.keep(bytearray(data + bytes(1))), EXTRA_SIZE, size, EXTRA_END)
            call.extra = self.keep((ctypes.c_uint64 * len(extra))(*extra))
        elif code and code.parameters is not None:
            call.params = self.pointer_array(edits)
        self._original_function = call.function
        if edits.replacement:
            call.function = edits.replacement.function

    def finish(self, status: int) -> None:
        self.call.function = self._original_function
        if status == 0 and self._copies_back:
            self.context.wait()
            for original, ours, size in self._copies_back:
                self._device.copy(original, ours, size)

    @property
    def _device(self) -> ApplicationDevice:
        return self.adapter.device(self.upcall.device)

    def _loaded_code(self, image: Image) -> LoadedCode:
        device, adapter, by_symbol = self._device, self.adapter, bool(self.entry.form & HOST_SYMBOL)
        if (key := (image.code_hash, by_symbol)) not in device.loaded_code:
            loaded: LoadedCode
            if by_symbol:
                targets = filter(None, map(adapter.target, range(device.result("hipGetDeviceCount", ...))))
                loaded = RegisteredCode(device, image, adapter.here, targets)
            else:
                loaded = ModuleCode(device, image)
            device.loaded_code.setdefault(key, loaded)
        return device.loaded_code[key]

    def _check_variables(self, image: Image) -> None:
        managed = [each.name.removesuffix(".managed") for each in image.variables if each.name.endswith(".managed")]
        if managed:
            raise Refused(f"the new code cannot share the application's __managed__ variables ({', '.join(managed)})")
        originals = self.adapter.variables(image, self.call, self.upcall.device)
        theirs = {each.name for each in self.context.image.variables} if self.context.image else set()
        if lost := theirs.intersection(each.name for each in image.variables if not each.constant) - set(originals):
            raise Refused(
                f"the runtime does not tell where the application's variables are ({', '.join(sorted(lost))})"
            )
        if originals and self.context.captured:
            raise Refused(f"a graph cannot keep the new code's variables current ({', '.join(originals)})")
        for name, (address, size) in originals.items():
            extent = self._device.address_range(address)
            if extent and address + size > sum(extent):
                raise Refused(f"{name} is larger in the new code than in the application's")

    def _share_variables(self, image: Image) -> None:
        """The new code has variables of its own, which the application knows nothing of."""
        originals = self.adapter.variables(image, self.call, self.upcall.device)
        copies_back = []
        for variable in image.variables:
            if variable.name in originals and (ours := self._loaded_code(image).variable(variable.name)):
                original = originals[variable.name][0]
                self.context.wait()
                self._device.copy(ours, original, variable.size)
                copies_back += [(original, ours, variable.size)] * (not variable.constant)
        self._copies_back = tuple(copies_back)


def _allows(code: KernelCode | None, block: Sequence[int]) -> bool:
    return not (code and code.max_block_size) or math.prod(block) <= code.max_block_size


def _with_added_pointer(edits: Edits, build: OtherBuild, pointer: int, offset: int | None) -> tuple[Edits, int]:
    old, new = build.old.parameters or (), list(build.code.parameters or ())
    position = pointer_position(build.old, build.code, edits.block.data, offset)
    added = new.pop(position)
    data = moved_arguments(edits.block.data, old, new).ljust(added.offset + WORD, b"\0")
    data[added.offset : added.offset + WORD] = pointer.to_bytes(WORD, "little")
    slots = [slot._replace(offset=parameter.offset) for slot, parameter in zip(edits.slots, new, strict=False)]
    slots.insert(position, appended_slot(added.offset))
    return edits._replace(block=edits.block._replace(data=bytes(data)), slots=tuple(slots), appended=True), added.offset
