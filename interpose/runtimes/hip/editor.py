"""Changes a HIP launch: its arguments, and the kernel that it runs."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING

from interpose.binaries import Image, KernelCode, Parameter, demangle
from interpose.errors import Refused
from interpose.model.formatting import short_name
from interpose.runtimes.adapter import Editor, Edits, Replacement, only_candidate
from interpose.runtimes.device import CallFailed
from interpose.runtimes.shim import HOST_SYMBOL, Passing, words_at

if TYPE_CHECKING:
    from interpose.runtimes.hip.adapter import HipAdapter

_EXTRA_BUFFER, _EXTRA_SIZE, _EXTRA_END = 1, 2, 3
_LEGACY = "_ZN8hip_impl22hipLaunchKernelGGLImplEmRK4dim3S2_jP12ihipStream_tPPv"
_EXT = "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j"
# A kernel from another code object has no host symbol, so it goes through the call that takes a function handle.
_TAKING_A_FUNCTION = {
    "hipLaunchKernel": "hipModuleLaunchKernel",
    "hipLaunchKernel_spt": "hipModuleLaunchKernel",
    _LEGACY: "hipModuleLaunchKernel",
    "hipExtLaunchKernel": _EXT,
    "hipLaunchCooperativeKernel": "hipModuleLaunchCooperativeKernel",
    "hipLaunchCooperativeKernel_spt": "hipModuleLaunchCooperativeKernel",
    "hipLaunchKernelExC": "hipDrvLaunchKernelEx",
}


class HipEditor(Editor):
    adapter: HipAdapter
    _copies_back: tuple[tuple[int, int, int], ...] = ()

    def check_assignment(self, edits: Edits, offset: int, size: int) -> None:
        if self.context.code is None and not self.call.extra:
            raise Refused("the kernel's parameters are unknown, so its arguments cannot be rebuilt")

    def check_skip(self) -> None:
        if self._is_node or self._is_list:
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
        self._substitute()
        new = image.kernel(old.symbol) or only_candidate(_namesakes(image, old), _name(old.symbol), image)
        wants_pointer = _compare(old, new)
        device = self.adapter.device(self.visit.device)
        try:
            if image.code_hash not in device.modules:
                device.modules[image.code_hash] = device.load_module(image.data)
            module = device.modules[image.code_hash]
            return Replacement(image, new, module, device.function(module, new.symbol), wants_pointer)
        except CallFailed as error:
            raise Refused(f"the runtime did not load the new code: {error}") from None

    def send(self, edits: Edits) -> None:
        call, data = self.call, edits.block.data
        substitute = self._substitute() if edits.replacement else None
        if edits.replacement:
            self._share_variables(edits.replacement)
        code = self.context.code
        if self.entry.variety == Passing.STAGED:
            if status := self.adapter.here("hipSetupArgument", data, len(data), 0):
                raise CallFailed("hipSetupArgument", status)
        elif code is None or code.parameters is None or (self.entry.name == _LEGACY and not substitute):
            size = self.keep(ctypes.c_uint64(len(data)))
            extra = (_EXTRA_BUFFER, self.keep(bytearray(data + bytes(1))), _EXTRA_SIZE, size, _EXTRA_END)
            call.params, call.extra = 0, self.keep((ctypes.c_uint64 * len(extra))(*extra))
        else:
            call.params, call.extra = self.pointer_array(edits), 0
        if edits.replacement:
            call.function = edits.replacement.function
        if substitute:
            call.stream = self.adapter.shim.stream_of(call)
            if substitute == _EXT:
                call.grid = tuple(blocks * size for blocks, size in zip(call.grid, call.block, strict=True))
            self.adapter.shim.redirect(call, substitute)

    def finish(self, status: int) -> None:
        if status == 0 and self._copies_back:
            self.context.wait()
            for original, ours, size in self._copies_back:
                self.adapter.device(self.visit.device).copy(original, ours, size)

    @property
    def _is_node(self) -> bool:
        return self.entry.name.startswith("hipGraph")

    @property
    def _is_list(self) -> bool:
        return self.entry.name.endswith("MultiDevice")

    def _substitute(self) -> str | None:
        """The call that a swapped kernel goes through, where it is not the application's."""
        if self._is_node or not (self.entry.form & HOST_SYMBOL or self._is_list):
            return None
        name = _TAKING_A_FUNCTION.get(self.entry.name)
        if name is None or not self.adapter.here.has(name):
            raise Refused(f"this runtime has no counterpart of {self.entry.name} for a kernel from another code object")
        return name

    def _share_variables(self, replacement: Replacement) -> None:
        """The new module has variables of its own, which the application knows nothing of."""
        device = self.adapter.device(self.visit.device)
        originals = self.adapter.variables(replacement.image, self.call, self.visit.device)
        if originals and self.context.captured:
            raise Refused(f"a graph cannot keep the new code's variables current ({', '.join(originals)})")
        copies_back = []
        for variable in replacement.image.variables:
            ours = device.variable(replacement.module, variable.name) if variable.name in originals else None
            if ours is None:
                continue
            original = originals[variable.name][0]
            extent = device.address_range(original)
            if extent and original + variable.size > sum(extent):
                raise Refused(f"{variable.name} is larger in the new code than in the application's")
            self.context.wait()
            device.copy(ours, original, variable.size)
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
