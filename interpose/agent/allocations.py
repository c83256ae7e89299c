"""Allocations and frees, for the hooks that want them."""

from __future__ import annotations

import operator

from interpose.agent.events import LiveEvent, Resume
from interpose.agent.loading import Hook
from interpose.agent.process import Process
from interpose.errors import InputError, Refused
from interpose.model.launch import AllocationCall
from interpose.model.memory import Allocation
from interpose.runtimes.shim import GUARDABLE, ON_STREAM, Entry

_GUARD_UNIT = 4096
_LARGEST_GUARD = 1 << 30
_RUNTIME_PADDING = 64  # the most that a runtime adds to a size before it chooses the pages


class LiveAllocationCall(LiveEvent, AllocationCall):
    def __init__(self, process: Process, address: int) -> None:
        self._process, self._address = process, address
        call = self._upcall.call.contents
        self._called, self._stream = process.shim.entry_of(call), call.stream
        self._allocation: Allocation = self._upcall.allocation.decoded()._replace(device=self._upcall.device)
        self._is_free = self._allocation.address != 0

    def _before_resuming(self) -> None:
        if not self._is_free and self._status == 0:
            self._allocation = self._upcall.allocation.decoded()

    @property
    def _entry(self) -> Entry:
        return self._called

    def _wait(self) -> None:
        if self._is_free or self._entry.form & ON_STREAM:
            self._wait_for(self._stream)

    @property
    def device(self) -> int:
        return self._allocation.device

    @property
    def size(self) -> int:
        return self._allocation.size

    @property
    def kind(self) -> str:
        return self._allocation.kind

    @property
    def allocation(self) -> Allocation | None:
        return self._allocation if self._allocation.address else None

    def guard(self, size: int) -> None:
        size = operator.index(size)
        if not 0 <= size <= _LARGEST_GUARD or size % _GUARD_UNIT:
            raise InputError(f"a guard's size is a multiple of {_GUARD_UNIT} up to 1 GiB, not {size}")
        if self._returned or not self._entry.form & GUARDABLE or not 0 < self.size < 1 << 62:
            raise Refused(f"this {self.call} cannot be given guard zones")
        page = self._adapter.page_size(self._upcall.call.contents, self.size + 2 * size + _RUNTIME_PADDING)
        if page >= _LARGEST_GUARD:
            raise Refused(f"guard zones would add two pages of 1 GiB to this {self.call}")
        size += -size % page
        self._upcall.allocation.guard = max(self._upcall.allocation.guard, size)


class NewBlock(LiveAllocationCall):
    """No runtime was called. The shim describes it as a finished allocation on the block's stream."""

    _returned, _status = True, 0

    @property
    def call(self) -> str:
        return "the pool"


def enter(
    kind: type[LiveAllocationCall], process: Process, hooks: list[Hook], address: int, _record: None
) -> Resume | None:
    event = kind(process, address)
    event.run_hooks(hooks)
    if event._waiting:
        return event.resume
    event._address = 0
    return None
