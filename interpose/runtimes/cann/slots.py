"""Works out what each part of a CANN argument block is. Most binaries say little, so the launch has to tell."""

from collections.abc import Callable, Mapping

from interpose.binaries import KernelCode, Parameter
from interpose.binaries.names import parameter_types
from interpose.model.record import ArgumentBlock
from interpose.model.slots import WORD, Slot, fit, tiling_slot
from interpose.runtimes.adapter import typed_slot
from interpose.runtimes.cann.sizes import SlotSize

_HIDDEN_ROLES = ("ffts", "overflow", "log")


def lay_out(
    code: KernelCode | None,
    block: ArgumentBlock,
    from_handle: bool,
    size_words: Mapping[int, SlotSize],
    is_overflow_address: Callable[[int], bool],
) -> tuple[Slot, ...]:
    end = block.parameters_end
    declared = _declared(code) if code and code.parameters else _leading(code, size_words, from_handle)
    slots = list(fit(declared, end))
    for position, slot in enumerate(slots):
        if slot.kind == "word" and not slot.hidden and (known := size_words.get(slot.offset // WORD)):
            slots[position] = slot._replace(kind="tensor" if known.size is None else known.role, is_pointer=True)
    if (tiling := tiling_slot(slots, block)) in slots and tiling.kind in ("word", "tensor"):
        slots[slots.index(tiling)] = tiling._replace(kind="tiling", is_pointer=True)
    if slots and slots[-1].kind == "word" and slots[-1].size == WORD and slots[-1].offset not in dict(block.patches):
        address = int.from_bytes(block.data[end - WORD : end], "little")
        if from_handle or is_overflow_address(address):
            slots[-1] = _hidden(slots[-1].offset, "overflow")
    return tuple(slots)


def _hidden(offset: int, kind: str) -> Slot:
    return Slot(offset, WORD, kind, is_pointer=True, hidden=True)


def _leading(code: KernelCode | None, size_words: Mapping[int, SlotSize], from_handle: bool) -> list[Slot]:
    """A generated stub describes nothing but its print buffer, which it calls a workspace."""
    has_print_buffer = not from_handle and list(size_words) == [0] and size_words[0].role == "workspace"
    kinds = ["log"] * has_print_buffer + ["ffts"] * bool(code and code.needs_sync_slot)
    return [_hidden(WORD * position, kind) for position, kind in enumerate(kinds)]


def _declared(code: KernelCode) -> list[Slot]:
    parameters = code.parameters or ()
    types = parameter_types(code.name) or []
    slots = list(map(_slot, parameters))
    if len(types) == len(slots) and all(parameter.kind == "by_value" for parameter in parameters):
        return [_with_type(slot, name) for slot, name in zip(slots, types, strict=True)]
    if code.needs_sync_slot and slots[0].kind == "value" and slots[0].size == WORD:
        slots[0] = _hidden(0, "ffts")
    return slots


def _with_type(slot: Slot, name: str) -> Slot:
    is_pointer = name.endswith("*")
    return typed_slot(slot._replace(kind="pointer" if is_pointer else "value", is_pointer=is_pointer), name)


def _slot(parameter: Parameter) -> Slot:
    offset, size, kind = parameter.offset, parameter.size, parameter.kind
    if kind == "by_value":  # pointers too
        return Slot(offset, size, "value", is_pointer=None if size == WORD else False)
    dtype, hidden = parameter.dtype, kind in _HIDDEN_ROLES
    return Slot(offset, size, kind, kind != "word" or None, hidden, parameter.name, None, dtype, dtype and "operator")
