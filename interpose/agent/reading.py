"""The half of a launch that reads. It serves launches as they happen and the kernels of a graph alike."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from interpose.agent.buffers import Buffers
from interpose.agent.events import LiveStreamEvent
from interpose.agent.kernel_state import KernelState
from interpose.caching import cached_property
from interpose.errors import InputError, Unavailable
from interpose.expressions import Expression
from interpose.files import make_private_folder, write_private
from interpose.frameworks.framework import NO_FACTS, LaunchFacts
from interpose.model import formatting, record
from interpose.model.arguments import Arguments
from interpose.model.description import LaunchDescription, Tiling, attributes_of
from interpose.model.kernel import Kernel, launch_file_name
from interpose.model.launch import Launch
from interpose.model.limits import Limits
from interpose.model.memory import Allocation, Buffer
from interpose.model.origin import Origin
from interpose.model.record import ArgumentBlock, Dimensions, Geometry
from interpose.model.selectors import parse_dimensions, parse_uint32
from interpose.model.slots import WORD, Slot, labelled, tiling_slot
from interpose.model.tensors import Source, Tensors
from interpose.runtimes.editor import Edits
from interpose.runtimes.runtime import runtime_named
from interpose.runtimes.shim import Call
from interpose.text import file_name

if TYPE_CHECKING:
    from interpose.datatypes.declarations import Layout
    from interpose.dumps.dumper import PendingDump

_LONGEST_UNSIZED_TILING = 4096
_LONGEST_DEVICE_ARGUMENTS = 1 << 20
_TILING_SLACK = 64  # frameworks pad tiling data, and add their own words to it
_parsed = lru_cache(maxsize=256)(Expression)


class LaunchReader(LiveStreamEvent, Launch):
    _state: KernelState
    _edits: Edits | None
    _scratch: tuple[tuple[int, int], ...] = ()  # (address, size)
    _dump: PendingDump | None = None
    _dump_is_tentative = False

    @property
    def _subject(self) -> str:
        return f"launch #{self.index} of {self._state.kernel.label}"

    @property
    def _identity(self) -> dict[str, Any]:
        return {"launch": self.index, "kernel": self.kernel.symbol}

    def _warn_once(self, message: str, kind: object) -> None:
        self._process.journal.warn(f"{self._state.kernel.label}: {message}", (self._state.kernel.label, kind))

    @property
    def kernel(self) -> Kernel:
        return self._state.kernel

    @cached_property
    def _facts(self) -> LaunchFacts:
        if not self._address:
            return NO_FACTS
        return self._process.frameworks.launch(self._state.kernel, self._upcall, self._record.arguments.data)

    @property
    def _origin(self) -> Origin:
        return self._facts.origin

    @property
    def operator(self) -> str | None:
        return self._origin.operator

    @property
    def module(self) -> str | None:
        return self._origin.module

    @property
    def backward(self) -> bool | None:
        return self._origin.backward

    @property
    def target(self) -> str | None:
        return self._adapter.target(self.device)

    @property
    def _geometry(self) -> Geometry:
        return (self._edits and self._edits.geometry) or self._record.geometry

    def _change_geometry(self, **parts: Any) -> None:
        raise NotImplementedError

    @property
    def grid(self) -> Dimensions:
        return self._geometry.grid

    @grid.setter
    def grid(self, grid: int | Sequence[int]) -> None:
        self._change_geometry(grid=parse_dimensions(grid))

    @property
    def work_items(self) -> Dimensions | None:
        return self._geometry.work_items

    @property
    def block(self) -> Dimensions:
        return self._geometry.block

    @block.setter
    def block(self, block: int | Sequence[int]) -> None:
        self._change_geometry(block=parse_dimensions(block))

    @property
    def shared_memory(self) -> int:
        return self._geometry.shared_memory

    @shared_memory.setter
    def shared_memory(self, size: int) -> None:
        self._change_geometry(shared_memory=parse_uint32(size))

    @property
    def attributes(self) -> Mapping[str, int]:
        return attributes_of(runtime_named(self.runtime).conventions(self.call), self._record.attributes)

    @property
    def limits(self) -> Limits:
        code = self.kernel.code
        limits = runtime_named(self.runtime).limits(self.call, code, self.target)
        return limits._replace(cores=self._adapter.cores_for(code, self.attributes, self.device)) if code else limits

    @property
    def argument_size(self) -> int | None:
        return None if self.graph or self._edits else self._adapter.argument_size(self._call, self._record)

    @cached_property
    def _original(self) -> ArgumentBlock:
        logged = self._record
        # The log has what the host uploaded, which the device may have changed since.
        can_wait = not self.captured and not isinstance(self._waited, Unavailable)
        if logged.device_address and (logged.flags & record.ARGUMENTS_UNKNOWN or can_wait):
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
            if not self._is_for_later(error):
                self._warn_once(f"its arguments are on the device, and could not be read: {error}", "arguments")
            return logged.arguments
        return ArgumentBlock(bytes(data))

    @cached_property
    def _original_slots(self) -> tuple[Slot, ...]:
        return self._state.slots(self._original, self._entry, lambda: self._upcall)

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

    def _label(self, slot: Slot) -> str:
        return next((label for label, each in labelled(self._slots) if each.offset == slot.offset), slot.kind)

    @cached_property
    def notes(self) -> dict[Any, Any]:
        return {}

    @property
    def _description(self) -> LaunchDescription:
        """As hooks have left it. Nothing here waits for the device, so tiling data that lies there is missing."""
        return self._describe() if self._edits else self._original_description

    @cached_property
    def _original_description(self) -> LaunchDescription:
        return self._describe()

    def _describe(self) -> LaunchDescription:
        logged, (call, runtime, _, _) = self._record, self._entry
        what = (
            runtime_named(runtime).conventions(call),
            self.kernel,
            self._geometry,
            self.argument_block,
            self._slots,
        )
        place = (logged.launch_index, logged.device, logged.stream, self.captured)
        launch = LaunchDescription(runtime, call, *what, *place, origin=self._origin, recorded=logged.attributes)
        if self.graph:
            launch = launch._replace(graph_launch=self.graph.index, spans_graph=self.spans_graph)
        return launch.with_tiling(self._state.declarations.tiling_layout)

    @cached_property
    def _sources(self) -> list[Source]:
        return [*self._adapter.tensor_sources(self._state.kernel.code, self._upcall), *self._facts.sources]

    def _tensors(self, *sources: Source) -> Tensors:
        return Tensors(self._description, sources, self._state.declarations, self._read_tiling, self._warn_once)

    def _buffers(self, slot: Slot) -> tuple[Buffer, ...]:
        if slot.size < WORD:
            return ()
        finder = Buffers(self.memory, self.scratch)
        # The sources describe the arguments as the application passed them.
        has_moved = self._edits and self._edits.appended and slot not in self._original_slots
        return tuple(finder.of(slot, self._tensors(*() if has_moved else self._sources, finder.from_scratch)))

    def evaluate(self, expression: Expression | str) -> int:
        parsed = expression if isinstance(expression, Expression) else _parsed(expression)
        return self._tensors(*self._sources).evaluate(parsed)

    def line(self) -> str:
        launch = self._description
        with suppress(Unavailable):  # the tiling data lies on the device, and the launch is being captured
            launch = launch._replace(tiling=self._read_tiling())
        text = formatting.line(launch, lambda address: self.memory.find(address, freed=True))
        text += " [captured]" * launch.captured
        return f"{text} [in graph launch #{self.graph.index}]" if self.graph else text

    @property
    def tiling_key(self) -> int | None:
        return self.kernel.tiling_key

    @property
    def tiling_layout(self) -> Layout | None:
        slot = tiling_slot(self._slots, self.argument_block)
        return self._state.declarations.tiling_layout or (slot.layout if slot else None)

    def _read_tiling(self) -> Tiling | None:
        launch, layout = self._description, self.tiling_layout
        slot = tiling_slot(launch.slots, launch.arguments)
        if slot is None:
            if layout and launch.arguments.data:
                self._warn_once(f"no argument is known to hold {layout.name}: add a signature to [[kernel]]", "tiling")
            return None
        if launch.tiling is None:
            return launch.with_tiling(layout, self._tiling_on_device(slot, layout)).tiling
        self._compare_tiling_size(len(launch.tiling.data), layout, 0 if slot.is_pointer is False else _TILING_SLACK)
        return launch.tiling

    @property
    def tiling_data(self) -> bytes | None:
        tiling = self._read_tiling()
        return tiling.data if tiling else None

    def _tiling_on_device(self, slot: Slot, layout: Layout | None) -> bytes | None:
        address = int.from_bytes(self.argument_block.data[slot.offset : slot.end], "little")
        allocation = Buffers(self.memory, self.scratch).allocation_at(address, slot)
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
        tiling = self._read_tiling()
        return _with_attributes(tiling.values) if tiling else None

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

    def _own_buffer(self, address: int, size: int, source: str) -> Buffer:
        return Buffer(self.memory, address, size, source, Allocation(0, address, size, "device", self.device))

    def instrumented_code(self) -> bytes:
        return self._process.frameworks.instrumented_code(self.kernel, self._process.invocation)

    def save(self, folder: str, chunks: Iterable[bytes | bytearray]) -> Path:
        make_private_folder(self.folder / file_name(folder))
        names = self._process.folder.numbered(f"{file_name(folder)}/{launch_file_name(self.index, self.kernel)}")
        path = next(path for path in (self.folder / f"{name}.bin" for name in names) if not path.exists())
        write_private(path, chunks)
        return path

    def dump(self, *, only_if_reported: bool = False) -> Path | None:
        if self._dump is None:
            self._upcall  # noqa: B018 - it raises once the launch has expired
            try:
                self._dump = self._process.dumper.begin(
                    self, self._description, inputs=not self._returned, tentative=only_if_reported
                )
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
