"""A kernel as a run remembers it, with what the user declares about it now."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from interpose.datatypes import dtypes
from interpose.errors import InputError
from interpose.model.description import Conventions, slot_layout
from interpose.model.kernel import Kernel
from interpose.model.record import ArgumentBlock
from interpose.model.slots import Slot

if TYPE_CHECKING:
    from interpose.config import KernelEntry
    from interpose.config.declarations import Declarations
    from interpose.datatypes.layouts import Layout

_DAMAGE = (InputError, LookupError, TypeError, ValueError, AttributeError, RecursionError)


@dataclass(frozen=True)
class StoredKernel(Kernel):
    runtime: str = "unknown"
    by_hook: bool = False
    event: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    entries: Sequence[KernelEntry] = field(default=(), repr=False, compare=False)
    _slots: dict[object, tuple[Slot, ...]] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, event: dict[str, Any], entries: Sequence[KernelEntry] = ()) -> StoredKernel:
        name = event.get("name") or event["symbol"]
        return cls(
            event["symbol"],
            name,
            event.get("demangled") or name,
            event.get("code_hash"),
            event.get("library"),
            event.get("problem"),
            tiling_key=int(event["tiling_key"], 16) if event.get("tiling_key") else None,
            runtime=event["runtime"],
            by_hook=bool(event.get("by_hook")),
            event=event,
            entries=entries,
        )

    @cached_property
    def tiling_layout(self) -> Layout | None:
        if self._declarations and self._declarations.tiling_layout:
            return self._declarations.tiling_layout
        if not self.event.get("tiling"):
            return None
        from interpose.datatypes.layouts import Layout

        try:
            return Layout.from_json(self.event["tiling"])
        except _DAMAGE:
            return None

    def slots(self, block: ArgumentBlock, conventions: Conventions) -> tuple[Slot, ...]:
        """The stored slots are the first launch's. Without exact metadata, the next may have more or fewer."""
        end = min(block.parameters_end, len(block.data))
        if (key := (end, conventions.alignment)) not in self._slots:
            self._slots[key] = slot_layout(self._stored_slots(), block, conventions, self._declarations)
        return self._slots[key]

    def _stored_slots(self) -> tuple[Slot, ...]:
        try:
            slots = tuple(map(Slot.from_json, self.event.get("parameters") or ()))
            slots = tuple(slot._replace(dtype=slot.dtype and dtypes.canonical(slot.dtype)) for slot in slots)
        except _DAMAGE:
            return ()
        return slots if all(slot.offset >= 0 and slot.size >= 0 for slot in slots) else ()

    @cached_property
    def _declarations(self) -> Declarations | None:
        if not self.entries:
            return None
        from interpose.config.declarations import Declarations

        return Declarations(self.entries, self.names, self.code_hash)


class StoredKernels:
    """The kernels of a run. Its ranks mostly have the same ones, and then share one event and one object for each."""

    def __init__(self, entries: Sequence[KernelEntry]) -> None:
        self._entries = entries
        self._by_event: dict[int, StoredKernel] = {}

    def of(self, event: dict[str, Any]) -> StoredKernel:
        if id(event) not in self._by_event:  # the kernel keeps its event alive
            self._by_event[id(event)] = StoredKernel.of(event, self._entries)
        return self._by_event[id(event)]
