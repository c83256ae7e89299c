"""The half of a launch that reads. It serves launches as they happen and the kernels of a graph alike."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from interpose.agent.events import LiveStreamEvent
from interpose.agent.kernel_state import Site
from interpose.caching import cached_property
from interpose.errors import InputError, Unavailable
from interpose.expressions import Expression
from interpose.model import record
from interpose.model.arguments import Arguments
from interpose.model.kernel import Kernel
from interpose.model.launch import Launch
from interpose.model.memory import Allocation, Buffer
from interpose.model.record import ArgumentBlock, Dimensions
from interpose.model.slots import Slot, decode_tiling, host_tiling, tiling_slot
from interpose.runtimes.adapter import Edits, KnownSizes
from interpose.runtimes.shim import Call

if TYPE_CHECKING:
    from interpose.agent.buffers import Buffers
    from interpose.datatypes.declarations import Layout
    from interpose.dumps.dumper import PendingDump

_LONGEST_UNSIZED_TILING = 4096
_LONGEST_DEVICE_ARGUMENTS = 1 << 20
_TILING_SLACK = 64  # frameworks pad tiling data, and add their own words to it
_parsed = lru_cache(maxsize=256)(Expression)


class LaunchReader(LiveStreamEvent, Launch):
    _site: Site
    _edits: Edits | None
    _scratch: tuple[tuple[int, int], ...] = ()  # (address, size)
    _dump: PendingDump | None = None
    _dump_is_tentative = False
    _evaluating: tuple[Expression, ...] = ()

    @property
    def _subject(self) -> str:
        return f"launch #{self.index} of {self._site.kernel.label}"

    @property
    def _identity(self) -> dict[str, Any]:
        return {"launch": self.index, "kernel": self.kernel.symbol}

    def _warn_once(self, message: str, kind: object) -> None:
        self._process.journal.warn(f"{self._site.kernel.label}: {message}", (self._site.kernel.label, kind))

    @property
    def kernel(self) -> Kernel:
        return self._site.kernel

    @property
    def target(self) -> str | None:
        return self._adapter.target(self.device)

    @property
    def grid(self) -> Dimensions:
        return self._record.grid

    @property
    def work_items(self) -> Dimensions | None:
        return self._record.grid_as_given if self._record.flags & record.WORK_ITEMS else None

    @property
    def block(self) -> Dimensions:
        return self._record.block

    @property
    def shared_memory(self) -> int:
        return self._record.shared_memory

    @cached_property
    def _original(self) -> ArgumentBlock:
        logged = self._record
        # The log has what the host uploaded, which the device may have changed since.
        if logged.device_address and (logged.flags & record.ARGUMENTS_UNKNOWN or not self.captured):
            return self._from_device()
        if logged.flags & record.ARGUMENTS_UNKNOWN:
            return logged.arguments
        if logged.argument_size > record.ARGUMENT_LIMIT:
            return logged.arguments._replace(data=ctypes.string_at(self._upcall.arguments, logged.argument_size))
        return logged.arguments

    def _from_device(self) -> ArgumentBlock:
        logged, code = self._record, self.kernel.code
        size = logged.argument_size or (code and code.argument_size) or 0
        try:
            data = self.memory.read(logged.device_address or 0, min(size, _LONGEST_DEVICE_ARGUMENTS))
        except (Unavailable, InputError) as error:
            self._warn_once(f"its arguments are on the device, and could not be read: {error}", "arguments")
            return logged.arguments
        return ArgumentBlock(bytes(data))

    @cached_property
    def _original_slots(self) -> tuple[Slot, ...]:
        return self._site.slots(self._original, self._entry, lambda: self._upcall)

    @property
    def _slots(self) -> tuple[Slot, ...]:
        return self._edits.slots if self._edits else self._original_slots

    @property
    def argument_block(self) -> ArgumentBlock:
        return self._edits.block if self._edits else self._original

    @property
    def args(self) -> Arguments:
        return self._arguments(hidden=False)

    @property
    def hidden(self) -> Arguments:
        return self._arguments(hidden=True)

    def _arguments(self, *, hidden: bool) -> Arguments:
        return Arguments.of(self, [slot for slot in self._slots if slot.hidden == hidden])

    def _raw(self, slot: Slot) -> bytes:
        return self.argument_block.data[slot.offset : slot.end]

    def _assign(self, offset: int, raw: bytes) -> None:
        raise NotImplementedError

    @cached_property
    def _known_sizes(self) -> KnownSizes:
        return self._adapter.sizes(self._site.kernel.code, self._upcall)

    def _finder(self) -> Buffers:
        from interpose.agent.buffers import Buffers

        return Buffers(self)

    def _buffers(self, slot: Slot) -> tuple[Buffer, ...]:
        return self._finder().of(slot)

    @property
    def tiling_key(self) -> int | None:
        return self.kernel.code.tiling_key if self.kernel.code else None

    @property
    def tiling_layout(self) -> Layout | None:
        slot = tiling_slot(self._slots, self.argument_block)
        return self._site.knowledge.tiling_layout or (slot.layout if slot else None)

    @property
    def tiling_data(self) -> bytes | None:
        block, layout = self.argument_block, self.tiling_layout
        slot = tiling_slot(self._slots, block)
        if slot is None:
            if layout and block.data:
                self._warn_once(f"no argument is known to hold {layout.name}: add a signature to [[kernel]]", "tiling")
            return None
        data = host_tiling(slot, block)
        if data is None:
            return self._tiling_on_device(slot, layout)
        self._compare_tiling_size(len(data), layout, 0 if slot.is_pointer is False else _TILING_SLACK)
        return data

    def _tiling_on_device(self, slot: Slot, layout: Layout | None) -> bytes | None:
        address = int.from_bytes(self.argument_block.data[slot.offset : slot.end], "little")
        allocation = self._finder().allocation_at(address, slot)
        if allocation is None:
            return None
        parameters = (self.kernel.code and self.kernel.code.parameters) or ()
        recorded = next((each.buffer_size for each in parameters if each.offset == slot.offset), None)
        size = min(allocation.end - address, recorded or (layout.size if layout else _LONGEST_UNSIZED_TILING))
        self._compare_tiling_size(size, layout, _TILING_SLACK)
        return bytes(self.memory.read(address, size))

    def _compare_tiling_size(self, size: int, layout: Layout | None, slack: int) -> None:
        if layout and not layout.size <= size <= layout.size + slack:
            message = f"{layout.name} has {layout.size} bytes, but the launch has {size} bytes of tiling data"
            self._warn_once(f"{message}; is the header the right one?", "tiling size")

    @property
    def tiling(self) -> dict[str, Any] | tuple[int, ...] | None:
        data = self.tiling_data
        return None if data is None else _with_attributes(decode_tiling(data, self.tiling_layout))

    @property
    def _call(self) -> Call:
        return self._upcall.call.contents  # type: ignore[no-any-return]

    @cached_property
    def variables(self) -> Mapping[str, Buffer]:
        image = self.kernel.image
        found = self._adapter.variables(image, self._call, self._upcall.device) if image else {}
        return {name: self._own_buffer(*place, "variable") for name, place in found.items()}

    @property
    def scratch(self) -> Sequence[Buffer]:
        return [self._own_buffer(*place, "scratch") for place in self._scratch]

    def _scratch_at(self, address: int) -> Allocation | None:
        return next((each.allocation for each in self.scratch if 0 <= address - each.address < each.size), None)

    def _own_buffer(self, address: int, size: int, source: str) -> Buffer:
        return Buffer(self.memory, address, size, source, Allocation(0, address, size, "device", self.device))

    def evaluate(self, expression: Expression | str) -> int:
        from interpose.model.scope import scope

        parsed = expression if isinstance(expression, Expression) else _parsed(expression)
        if parsed in self._evaluating:
            raise InputError(f"the expression {str(parsed)!r} depends on its own value")
        self._evaluating += (parsed,)
        try:
            return parsed.evaluate(scope(self, self._site.knowledge.symbols, self._finder().shape))
        finally:
            self._evaluating = self._evaluating[:-1]

    def dump(self, *, only_if_reported: bool = False) -> Path | None:
        if self._dump is None:
            self._upcall  # noqa: B018 - it raises once the launch has expired
            try:
                self._dump = self._process.dumper.begin(self, inputs=not self._returned, tentative=only_if_reported)
            except OSError as error:
                self._process.journal.storage_failed(error)
            self._dump_is_tentative = only_if_reported
        elif self._dump_is_tentative and not only_if_reported:
            self._dump_is_tentative = False
            self._dump.announce()
        return self._dump.path if self._dump else None

    def _finish_dump(self) -> None:
        if self._dump is None:
            return
        try:
            if self._dump_is_tentative and not self._reported:
                self._dump.discard()
            else:
                self._dump.finish()
        except OSError as error:
            self._process.journal.storage_failed(error)


class _Fields(dict[str, Any]):
    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the tiling data has no field {name!r}; it has {', '.join(self)}")
        return self[name]


def _with_attributes(value: Any) -> Any:
    if isinstance(value, dict):
        return _Fields({name: _with_attributes(inner) for name, inner in value.items()})
    return list(map(_with_attributes, value)) if isinstance(value, list) else value
