"""Applies the [[kernel]] tables that match one kernel to what its binary says."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from interpose.caching import cached_property
from interpose.config.kernel_entries import ArgumentEntry, KernelEntry
from interpose.model.slots import WORD, Slot

if TYPE_CHECKING:
    from interpose.datatypes.declarations import Declared, Layout

_TILING_NAMES = ("tiling", "tilingdata", "tilinggm", "gmtiling", "tilingptr")
_STUB_ALIGNMENT = 4


class Knowledge:
    """Where tables disagree, the earlier one wins. `problems` gathers what did not fit."""

    def __init__(self, entries: Iterable[KernelEntry], names: Sequence[str]) -> None:
        self._entries = [entry for entry in entries if entry.matches(names)]
        self.problems: list[str] = []
        self.symbols = {name: value for entry in reversed(self._entries) for name, value in entry.symbols.items()}

    @cached_property
    def tiling_layout(self) -> Layout | None:
        return next((entry.tiling_layout for entry in self._entries if entry.tiling_struct), None)

    def argument(self, position: int, name: str | None, inner: str = "") -> ArgumentEntry:
        """`inner` picks a pointer inside the argument: "+8" in a struct, "[2]" in a list."""
        merged = ArgumentEntry()
        for _, given in reversed(self._tables_for(position, name, inner)):
            merged = replace(merged, **{key: value for key, value in vars(given).items() if value is not None})
        return merged

    def refine(self, slots: Sequence[Slot], runtime: str, *, word_aligned: bool = False) -> tuple[Slot, ...]:
        """`word_aligned` is for CANN's argument handles, which give each parameter a slot of its own."""
        if not self._entries:
            return tuple(slots)
        alignment = WORD if word_aligned else _STUB_ALIGNMENT if runtime == "cann" else 1
        declared = next((entry.declared(alignment) for entry in self._entries if entry.signature is not None), None)
        refined = list(slots if declared is None else self._with_signature(slots, declared, runtime))
        visible = [index for index, slot in enumerate(refined) if not slot.hidden]
        for position, index in enumerate(visible):
            refined[index] = self._with_tiling_role(self._with_argument(refined[index], position), runtime)
        return tuple(refined)

    def _tables_for(self, position: int, name: str | None, inner: str = "") -> list[tuple[KernelEntry, ArgumentEntry]]:
        keys: list[str | int] = [name or f"arg{position}", position]  # as reports print it
        if inner:
            keys = [f"{key}{inner}" for key in (*keys, f"arg{position}")]
        return [(entry, entry.args[key]) for entry in self._entries for key in keys if key in entry.args]

    def _with_signature(self, slots: Sequence[Slot], declared: Sequence[Declared], runtime: str) -> Sequence[Slot]:
        visible = [slot for slot in slots if not slot.hidden]
        sizes, given = [slot.size for slot in visible], [parameter.size for parameter in declared]
        if sizes == given:
            described = dict(zip(visible, declared, strict=True))
            return [_described(slot, described[slot]) if slot in described else slot for slot in slots]
        if runtime == "hip" and any(slot.kind != "word" for slot in visible):
            self.problems.append(f"the signature gives parameters of {given} bytes, but the code object says {sizes}")
            return slots
        start = visible[0].offset if visible else max((slot.end for slot in slots), default=0)
        kinds = {(slot.offset, slot.size): slot.kind for slot in visible}
        places = [(start + parameter.offset, parameter.size) for parameter in declared]
        laid_out = [
            _described(Slot(*place, kinds.get(place, "word")), parameter)
            for place, parameter in zip(places, declared, strict=True)
        ]
        end, available = laid_out[-1].end if laid_out else start, max((slot.end for slot in slots), default=0)
        if end > available:
            self.problems.append(f"the signature needs {end} bytes of arguments, but the launch has {available}")
        after = [slot._replace(hidden=True) for slot in slots if slot.offset >= end]
        return [*(slot for slot in slots if slot.end <= start), *laid_out, *after]

    def _with_argument(self, slot: Slot, position: int) -> Slot:
        given = self.argument(position, slot.name)
        # --dtype reaches every kernel, and must not retype another kernel's scalar.
        if given.dtype and not (slot.is_pointer is False and slot.dtype and slot.size <= WORD):
            slot = slot._replace(dtype=given.dtype, dtype_source="configuration")
        if given.struct:
            owner = next(entry for entry, table in self._tables_for(position, slot.name) if table.struct)
            layout = owner.struct_layout(given.struct)
            if layout.size == slot.size and not slot.is_pointer:
                return slot._replace(layout=layout, is_pointer=False, type_name=slot.type_name or layout.name)
            self.problems.append(f"{layout.name} has {layout.size} bytes, but argument {position} has {slot.size}")
        return slot

    def _with_tiling_role(self, slot: Slot, runtime: str) -> Slot:
        struct = self.tiling_layout.name.rpartition("::")[2] if self.tiling_layout else None
        has_its_type = struct in (slot.type_name or "").replace("::", " ").replace("*", " ").split()
        has_its_name = runtime == "cann" and (slot.name or "").lower().replace("_", "") in _TILING_NAMES
        return slot._replace(kind="tiling") if has_its_type or has_its_name else slot


def _described(slot: Slot, parameter: Declared) -> Slot:
    has_role = slot.kind not in ("word", "value", "pointer")
    return slot._replace(
        kind=slot.kind if has_role else "pointer" if parameter.is_pointer else "value",
        is_pointer=parameter.is_pointer,
        name=parameter.name or slot.name,
        type_name=parameter.type_name,
        dtype=parameter.dtype or slot.dtype,
        dtype_source="signature" if parameter.dtype else slot.dtype_source,
        layout=parameter.layout or slot.layout,
    )
