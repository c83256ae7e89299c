"""Works out what each part of a CANN argument block is. Most binaries say little, so the launch has to tell."""

from collections.abc import Mapping
from typing import Protocol

from interpose.binaries import KernelCode, Parameter
from interpose.binaries.names import parameter_types
from interpose.model.record import ArgumentBlock
from interpose.model.slots import WORD, Slot, fit, tiling_slot
from interpose.runtimes.adapter import typed_slot
from interpose.runtimes.cann.sizes import SlotSize

_HIDDEN_ROLES = ("ffts", "overflow", "log")


class Addresses(Protocol):
    """Recognises the runtime's own addresses."""

    def is_sync(self, word: int) -> bool | None:
        """None where the value does not tell."""

    def is_overflow(self, word: int) -> bool: ...


def lay_out(
    code: KernelCode | None,
    block: ArgumentBlock,
    from_handle: bool,
    size_words: Mapping[int, SlotSize],
    addresses: Addresses,
) -> tuple[Slot, ...]:
    # A generated stub describes nothing but its print buffer, which it calls a workspace.
    has_log = not from_handle and list(size_words) == [0] and size_words[0].role == "workspace"
    has_log = has_log and not (code and code.parameters)
    # Callers differ on which kernels get the sync address, so the binary decides only where the launch cannot.
    by_value = None if from_handle or roles_end(code) else addresses.is_sync(_word(block, WORD * has_log))
    has_sync = bool(code and code.needs_sync_slot) if by_value is None else by_value
    leading = [_hidden(WORD * at, kind) for at, kind in enumerate(["log"] * has_log + ["ffts"] * has_sync)]
    slots = list(fit(_declared(code, has_sync) if code and code.parameters else leading, block.parameters_end))
    for position, slot in enumerate(slots):
        if slot.kind == "word" and not slot.hidden and (known := size_words.get(slot.offset // WORD)):
            slots[position] = slot._replace(kind="tensor" if known.size is None else known.role, is_pointer=True)
    if (tiling := tiling_slot(slots, block)) in slots and tiling.kind in ("word", "tensor"):
        slots[slots.index(tiling)] = tiling._replace(kind="tiling", is_pointer=True)
    return _with_overflow_slot(code, block, from_handle, slots, addresses)


def _with_overflow_slot(
    code: KernelCode | None, block: ArgumentBlock, from_handle: bool, slots: list[Slot], addresses: Addresses
) -> tuple[Slot, ...]:
    """aclnn's op executor ends with that slot, and mostly leaves it null. nnopbase has one unwritten word after it."""
    patched = dict(block.patches)

    def is_free(slot: Slot) -> bool:
        return slot.kind == "word" and slot.size == WORD and slot.offset not in patched

    for count in (1,) if from_handle else (2, 1):  # the unwritten word may hold an earlier launch's overflow address
        if len(slots) < count or not all(map(is_free, slots[-count:])):
            continue
        start = slots[-count].offset
        follows_data = start - WORD in patched
        is_outside = start == roles_end(code) or (follows_data and code is not None and start == code.argument_size)
        word = _word(block, start)
        if from_handle or (is_outside and not word) or ((count == 1 or follows_data) and addresses.is_overflow(word)):
            spare = [Slot(start + WORD, WORD, "spare", is_pointer=False, hidden=True)] * (count - 1)
            return (*slots[:-count], _hidden(start, "overflow"), *spare)
    return tuple(slots)


def roles_end(code: KernelCode | None) -> int | None:
    """Where the slots of a framework's operator end."""
    if code is None or not code.parameters or code.parameters[-1].kind == "by_value":
        return None
    return code.parameters[-1].offset + WORD


def _word(block: ArgumentBlock, offset: int) -> int:
    """A patched word holds junk until the launch."""
    return 0 if offset in dict(block.patches) else int.from_bytes(block.data[offset : offset + WORD], "little")


def _hidden(offset: int, kind: str) -> Slot:
    return Slot(offset, WORD, kind, is_pointer=True, hidden=True)


def _declared(code: KernelCode, has_sync: bool) -> list[Slot]:
    parameters = code.parameters or ()
    types = parameter_types(code.name) or []
    slots = list(map(_slot, parameters))
    if len(types) == len(slots) and all(parameter.kind == "by_value" for parameter in parameters):
        return [_with_type(slot, name) for slot, name in zip(slots, types, strict=True)]
    if has_sync and slots[0].kind == "value" and slots[0].size == WORD:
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
