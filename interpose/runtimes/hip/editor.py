"""Changes a HIP launch: its arguments, and the kernel that it runs."""

from __future__ import annotations

import ctypes

from interpose.binaries import Image, KernelCode, Parameter, demangle
from interpose.errors import Refused
from interpose.model.kernel import short_name
from interpose.runtimes.device import CallFailed
from interpose.runtimes.editor import Editor, Edits, Replacement, only_candidate
from interpose.runtimes.hip.adapter import ApplicationDevice, HipAdapter
from interpose.runtimes.hip.loaded_code import LoadedCode, ModuleCode, RegisteredCode
from interpose.runtimes.hip.variable_use import may_use_variables
from interpose.runtimes.shim import HOST_SYMBOL, Passing, words_at

_EXTRA_BUFFER, _EXTRA_SIZE, _EXTRA_END = 1, 2, 3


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
        supplied = len(edits.block.data)
        if self.call.extra and not self.call.params and not edits.replacement:
            supplied = words_at(words_at(self.call.extra, 4)[3], 1)[0]
        return self.fill_declared_pointer(edits, supplied, pointer, offset)

    def replace(self, image: Image) -> Replacement:
        old = self.context.code
        if old is None:
            raise Refused("the application's kernel could not be read, so the new one cannot be checked against it")
        new = image.kernel(old.symbol) or only_candidate(_namesakes(image, old), _name(old.symbol), image)
        wants_pointer = _compare(old, new)
        if may_use_variables(image, new.symbol):
            self._check_variables(image)
        try:
            loaded = self._loaded_code(image)
            return Replacement(image, new, loaded.module, loaded.function(new.symbol), wants_pointer)
        except CallFailed as error:
            raise Refused(f"the runtime did not load the new code: {error}") from None

    def send(self, edits: Edits) -> None:
        call, data, code = self.call, edits.block.data, self.context.code
        if edits.replacement and may_use_variables(edits.replacement.image, edits.replacement.code.symbol):
            self._share_variables(edits.replacement.image)
        if self.entry.variety == Passing.STAGED:
            if status := self.adapter.here("hipSetupArgument", data, len(data), 0):
                raise CallFailed("hipSetupArgument", status)
        elif call.extra and not call.params:
            size = self.keep(ctypes.c_uint64(len(data)))
            extra = (_EXTRA_BUFFER, self.keep(bytearray(data + bytes(1))), _EXTRA_SIZE, size, _EXTRA_END)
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


def _name(symbol: str) -> str:
    return short_name(symbol, symbol, demangle(symbol))


def _namesakes(image: Image, old: KernelCode) -> list[KernelCode]:
    """One more parameter changes the mangled name."""
    name = _name(old.symbol)
    return [kernel for symbol in image.symbols if _name(symbol) == name and (kernel := image.kernel(symbol))]


def _compare(old: KernelCode, new: KernelCode) -> bool:
    """Whether the new kernel has one more pointer. Any other difference is refused."""
    if old.parameters is None or new.parameters is None:
        if old.argument_size != new.argument_size or old.parameters != new.parameters:
            raise Refused("one build does not describe its parameters, and their sizes are not known to agree")
        return False
    more = new.parameters[len(old.parameters) :]
    if len(new.parameters) < len(old.parameters) or [each.kind for each in more] not in ([], ["global_buffer"]):
        raise Refused(
            f"the new build has {len(new.parameters)} parameters and the application's has {len(old.parameters)}: "
            "it may add only one trailing pointer"
        )
    for position, (ours, theirs) in enumerate(zip(old.parameters, new.parameters, strict=False)):
        types = {_plain(each.type_name) for each in (ours, theirs) if each.type_name}
        if (ours.offset, ours.size, ours.kind) != (theirs.offset, theirs.size, theirs.kind) or len(types) > 1:
            raise Refused(f"parameter {position} is {_shown(theirs)} in the new build, but {_shown(ours)} is passed")
    return bool(more)


def _plain(type_name: str) -> str:
    return type_name.replace(" const", "").replace(" volatile", "").replace(" restrict", "")


def _shown(parameter: Parameter) -> str:
    kind = "a pointer" if parameter.kind == "global_buffer" else f"{parameter.size} bytes"
    return f"{parameter.type_name or kind} at offset {parameter.offset}"
