"""Applies the [[kernel]] tables that match one kernel to what its binary says."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from interpose.caching import cached_property
from interpose.config.kernel_entries import ArgumentEntry, KernelEntry
from interpose.model.description import Conventions
from interpose.model.slots import WORD, Slot, fit

if TYPE_CHECKING:
    from interpose.datatypes.declarations import Declared, Layout


class Declarations:
    """Where tables disagree, the earlier one wins. `problems` gathers what did not fit."""

    def __init__(self, entries: Iterable[KernelEntry], names: Sequence[str], code_hash: str | None = None) -> None:
        self._entries = [entry for entry in entries if entry.matches(names, code_hash)]
        self.problems: list[str] = []
        self._arguments: dict[object, ArgumentEntry] = {}
        self.symbols = {name: value for entry in reversed(self._entries) for name, value in entry.symbols.items()}

    def __bool__(self) -> bool:
        return bool(self._entries)

    @cached_property
    def tiling_layout(self) -> Layout | None:
        return next((entry.tiling_layout for entry in self._entries if entry.tiling_struct), None)

    def argument(self, position: int | None, name: str | None, inner: str = "") -> ArgumentEntry:
        """`inner` picks a pointer inside the argument: "+8" in a struct, "[2]" in a list."""
        if (key := (position, name, inner)) not in self._arguments:
            self._arguments[key] = self._merged(*key)
        return self._arguments[key]

    def _merged(self, position: int | None, name: str | None, inner: str) -> ArgumentEntry:
        merged = ArgumentEntry()
        for _, given in reversed(self._tables_for(position, name, inner)):
            merged = replace(merged, **{key: value for key, value in vars(given).items() if value is not None})
        return merged

    def apply(self, slots: Sequence[Slot], end: int, conventions: Conventions) -> tuple[Slot, ...]:
        """The slots with the user's names and types, as far as they lie within `end` bytes of parameters."""
        refined = self._refine(slots, conventions) if self else tuple(slots)
        return fit(refined, end) if any(slot.end > end for slot in refined) else refined

    def _refine(self, slots: Sequence[Slot], conventions: Conventions) -> tuple[Slot, ...]:
        signed = next((entry for entry in self._entries if entry.signature is not None), None)
        declared = signed.declared(conventions.alignment) if signed else None
        refined = list(slots if declared is None else self._with_signature(slots, declared, conventions))
        visible = [index for index, slot in enumerate(refined) if not slot.hidden]
        for position, index in enumerate(visible):
            refined[index] = self._with_tiling_role(self._with_argument(refined[index], position), conventions)
        return tuple(refined)

    def _tables_for(
        self, position: int | None, name: str | None, inner: str = ""
    ) -> list[tuple[KernelEntry, ArgumentEntry]]:
        spellings = (name,) if position is None else (name, f"arg{position}", position)
        # Findings print job+0[2] for what a dump calls job[2].
        endings = (inner, f"+0{inner}") if inner.startswith("[") else (inner,)
        keys = [f"{key}{ending}" if inner else key for key in spellings if key is not None for ending in endings]
        return [(entry, entry.args[key]) for entry in self._entries for key in keys if key in entry.args]

    def _with_signature(
        self, slots: Sequence[Slot], declared: Sequence[Declared], conventions: Conventions
    ) -> Sequence[Slot]:
        visible = [slot for slot in slots if not slot.hidden]
        sizes, given = [slot.size for slot in visible], [parameter.size for parameter in declared]
        if sizes[: len(given)] == given and all(slot.kind == "scratch" for slot in visible[len(given) :]):
            described = dict(zip(visible, declared, strict=False))
            return [_described(slot, described[slot]) if slot in described else slot for slot in slots]
        if conventions.exact_metadata and any(slot.kind != "word" for slot in visible):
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

    def _with_tiling_role(self, slot: Slot, conventions: Conventions) -> Slot:
        struct = self.tiling_layout.name.rpartition("::")[2] if self.tiling_layout else None
        has_its_type = struct in (slot.type_name or "").replace("::", " ").replace("*", " ").split()
        has_its_name = (slot.name or "").lower().replace("_", "") in conventions.tiling_names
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
