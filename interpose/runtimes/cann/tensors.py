"""The link in the chain of tensor sources that knows what frameworks tell CANN for its exception dumps."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from interpose.binaries import KernelCode
from interpose.datatypes import dtypes
from interpose.errors import InputError, Unavailable
from interpose.model.slots import WORD
from interpose.model.tensors import PointerArgument, Tensor, Tensors
from interpose.runtimes.cann import sizes
from interpose.runtimes.cann.sizes import SlotSize


@dataclass(frozen=True)
class ExceptionInfo:
    code: KernelCode | None
    size_words: list[int]
    ring_entry: list[int]  # the thread's latest, which may be an earlier launch's

    def __call__(self, tensors: Tensors, pointer: PointerArgument, tensor: Tensor) -> Tensor | None:
        source, known = self._known(tensors, pointer.slot.offset // WORD)
        if (data := tensors.launch.arguments.data_behind(pointer.slot.offset)) is not None:
            inside = (pointer.offset or 0) - dict(tensors.launch.arguments.patches)[pointer.slot.offset]
            return self._member(pointer, tensor, data, inside, source, known)
        if known is None or pointer.inner:
            return tensor
        return tensor.with_size(known.size, source)._replace(shape=known.shape)

    def _member(
        self, pointer: PointerArgument, tensor: Tensor, data: bytes, inside: int, source: str, known: SlotSize | None
    ) -> Tensor | None:
        """A host input is a plain array of pointers, or a list with shapes."""
        parameters = (self.code and self.code.parameters) or ()
        parameter = next((each for each in parameters if each.offset == pointer.slot.offset), None)
        position, listed = inside // WORD, known.members if known else ()
        if (known and known.role == "list") or (parameter and parameter.indirection == "list"):
            with suppress(InputError):
                members = sizes.tensor_list(data)
                offsets = [member.pointer_offset for member in members]
                if inside not in offsets:
                    return None
                position, listed = offsets.index(inside), listed if len(listed) == len(members) else ()
                shape = members[position].shape
                element = dtypes.item_size(tensor.dtype) if tensor.dtype else parameter and parameter.element_size
                tensor = tensor._replace(shape=shape).with_size(
                    math.prod(shape) * element if element else None, "shape"
                )
        return tensor.with_size(listed[position], source) if 0 <= position < len(listed) else tensor

    def _known(self, tensors: Tensors, slot: int) -> tuple[str, SlotSize | None]:
        try:
            source, by_slot = self._sizes(tensors)
            return source, by_slot.get(slot)
        except InputError as error:
            tensors.warn(f"its buffer sizes could not be read: {error}", "sizes")
        except Unavailable:  # under capture, with the tiling data on the device
            pass
        return "", None

    def _sizes(self, tensors: Tensors) -> tuple[str, Mapping[int, SlotSize]]:
        if self.size_words:
            return "size_words", sizes.from_size_words(self.size_words)
        parameters = (self.code and self.code.parameters) or ()
        if not any(parameter.kind == "tiling" for parameter in parameters):
            return "dfx", sizes.from_dfx_ring(parameters, ())
        if self.ring_entry and tensors.tiling and tensors.tiling.trailer:  # its index is there, so the entry is ours
            return "dfx_ring", sizes.from_dfx_ring(parameters, self.ring_entry)
        return "dfx", {}
