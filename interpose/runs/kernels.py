"""A kernel as a run remembers it, with what the user knows about it now."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from interpose.datatypes import dtypes
from interpose.errors import InputError
from interpose.model.formatting import short_name
from interpose.model.record import ArgumentBlock
from interpose.model.selectors import spellings
from interpose.model.slots import Slot, fit

if TYPE_CHECKING:
    from interpose.config import KernelEntry
    from interpose.config.declarations import Knowledge
    from interpose.datatypes.declarations import Layout

_DAMAGE = (InputError, LookupError, TypeError, ValueError, AttributeError, RecursionError)


class StoredKernel:
    def __init__(self, event: dict[str, Any], entries: Sequence[KernelEntry] = ()) -> None:
        self._event = event
        self._entries = entries
        self._fitted: dict[int, tuple[Slot, ...]] = {}
        self.runtime: str = event["runtime"]
        self.symbol: str = event["symbol"]
        self.name: str = event.get("name") or self.symbol
        self.demangled: str = event.get("demangled") or self.name
        self.code_hash: str | None = event.get("code_hash")
        self.problem: str | None = event.get("problem")
        self.tiling_key = int(event["tiling_key"], 16) if event.get("tiling_key") else None
        self.by_hook = bool(event.get("by_hook"))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return spellings(self.symbol, self.name, self.demangled)

    @cached_property
    def label(self) -> str:
        return short_name(self.symbol, self.name, self.demangled)

    @cached_property
    def tiling_layout(self) -> Layout | None:
        if self._knowledge and self._knowledge.tiling_layout:
            return self._knowledge.tiling_layout
        if not self._event.get("tiling"):
            return None
        from interpose.datatypes.declarations import Layout

        try:
            return Layout.from_json(self._event["tiling"])
        except _DAMAGE:
            return None

    def slots(self, block: ArgumentBlock) -> tuple[Slot, ...]:
        """The stored slots come from the first launch, and on CANN the next may have more or fewer."""
        end = block.parameters_end
        if end not in self._fitted:
            slots = self._stored_slots()
            if self.runtime == "cann" or not slots or any(slot.end > end for slot in slots):
                slots = fit(slots, min(end, len(block.data)))
            if self._knowledge:
                slots = self._knowledge.refine(slots, self.runtime)
                if any(slot.end > end for slot in slots):
                    slots = fit(slots, min(end, len(block.data)))
            self._fitted[end] = slots
        return self._fitted[end]

    def _stored_slots(self) -> tuple[Slot, ...]:
        try:
            slots = tuple(map(Slot.from_json, self._event.get("parameters") or ()))
            slots = tuple(slot._replace(dtype=slot.dtype and dtypes.canonical(slot.dtype)) for slot in slots)
        except _DAMAGE:
            return ()
        return slots if all(slot.offset >= 0 and slot.size >= 0 for slot in slots) else ()

    @cached_property
    def _knowledge(self) -> Knowledge | None:
        if not self._entries:
            return None
        from interpose.config.declarations import Knowledge

        return Knowledge(self._entries, self.names)
