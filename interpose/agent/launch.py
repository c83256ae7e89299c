"""A launch on its way to the runtime, which hooks may change."""

from __future__ import annotations

import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from interpose.agent.graphs import Change, Graphs, Member
from interpose.agent.kernel_state import KernelState, Selection
from interpose.agent.kernels import Kernels
from interpose.agent.loading import Hook
from interpose.agent.reading import LaunchReader
from interpose.agent.scratch import Lease
from interpose.caching import cached_property
from interpose.errors import Error, InputError, Refused
from interpose.model import record
from interpose.model.arguments import Arguments
from interpose.model.kernel import Kernel
from interpose.model.memory import Buffer
from interpose.model.record import FLAGS_AT, WORK_ITEMS, Dimensions, Geometry, read_grid
from interpose.model.selectors import parse_dimensions
from interpose.model.slots import Slot
from interpose.runtimes.device import CallFailed, as_word
from interpose.runtimes.editor import Context, Editor, Edits, Replacement
from interpose.runtimes.runtime import runtime_named
from interpose.runtimes.shim import Call

_NOT_IN_RECORD = record.ARGUMENTS_ON_DEVICE | record.ARGUMENTS_UNKNOWN
_ARGUMENTS_AT = record.LAUNCH.size
_ARGUMENTS_END = _ARGUMENTS_AT + record.ARGUMENT_LIMIT


class Tables(NamedTuple):
    kernels: Kernels
    graphs: Graphs


class LiveLaunch(LaunchReader):
    """launch_entry.py fills it in."""

    _tables: Tables
    _leases: tuple[Lease, ...] = ()
    _sent = False
    _changes: Mapping[int, Change] = {}  # by the id of the hook

    @property
    def _running_kernel(self) -> KernelState:
        replacement = self._edits.replacement if self._edits else None
        if replacement is None:
            return self._state
        return self._tables.kernels.state_of_replacement(self._state, replacement.build)

    @property
    def kernel(self) -> Kernel:
        return self._running_kernel.kernel if self._edits else self._state.kernel

    # Most hooks read little else than these three, so they spare decoding the whole record where they can.
    @property
    def grid(self) -> Dimensions:
        data = self._data
        return self._geometry.grid if self._edits or data[FLAGS_AT] & WORK_ITEMS else read_grid(data)

    @grid.setter
    def grid(self, grid: int | Sequence[int]) -> None:
        self._change_geometry(grid=parse_dimensions(grid))

    @property
    def args(self) -> Arguments:
        if self._edits is not None:
            return self._arguments(hidden=False)
        arguments = Arguments()
        arguments._owner = self
        arguments._slots = self._state.fixed_args or self._args_by_shape()
        return arguments

    def _args_by_shape(self) -> Sequence[Slot]:
        if self._data[FLAGS_AT] & _NOT_IN_RECORD:
            return self._arguments(hidden=False)._slots
        shape, known = record.shape(self._data), self._state.args_by_shape
        if shape not in known:
            known[shape] = self._arguments(hidden=False)._slots
        return known[shape]

    def _raw(self, slot: Slot) -> bytes:
        data, start = self._data, _ARGUMENTS_AT + slot.offset
        end = start + slot.size
        if self._edits is not None or data[FLAGS_AT] & _NOT_IN_RECORD or end > _ARGUMENTS_END:
            return LaunchReader._raw(self, slot)
        return data[start:end]

    @cached_property
    def _editor(self) -> Editor:
        kernel = self._state.kernel
        facts = (kernel.image, kernel.code, self._original, self.captured, self._record.device_address)
        context = Context(*facts, self._upload, self._wait, lambda message: self._warn_once(message, message))
        return runtime_named(self.runtime).editor(self._adapter, self._upcall, context)

    def _editable(self) -> Edits:
        if self._returned or not self._address:
            raise Refused("the launch has already been made: change it before the yield")
        return self._edits or Edits(self._original, self._original_slots)

    def _assign(self, offset: int, raw: bytes) -> None:
        edits = self._editable()
        self._editor.check_assignment(edits, offset, len(raw))
        data = edits.block.data
        self._edits = edits._replace(block=edits.block._replace(data=data[:offset] + raw + data[offset + len(raw) :]))

    def allocate(self, size: int) -> Buffer:
        size = operator.index(size)
        if not 0 < size < 1 << 48:
            raise InputError(f"cannot allocate {size:,} bytes")
        lease = self._lease(size)
        lease.device.fill(lease.address, size, 0)
        self._scratch += ((lease.address, size),)
        return self.scratch[-1]

    def _upload(self, data: bytes) -> int:
        lease = self._lease(len(data))
        lease.device.write(lease.address, data)
        return lease.address

    def _lease(self, size: int) -> Lease:
        device, scratch = self._device(), self._process.scratch
        if scratch.is_holding(device, self.stream) and not self.captured:
            self._wait()  # which frees what earlier launches held
        self._leases += (lease := scratch.take(device, size),)
        return lease

    def _wait_to_reach(self, address: int, size: int) -> None:
        """Nothing else uses a hook's own buffer before the launch, so it can be filled even under capture."""
        own = (start <= address and address + size <= start + length for start, length in self._scratch)
        if self._returned or not any(own):
            self._wait()

    def append_pointer(self, buffer: Buffer | int, offset: int | None = None) -> int:
        pointer = buffer.address if isinstance(buffer, Buffer) else operator.index(buffer)
        if not 0 < pointer < 1 << 64:
            raise Refused(f"cannot append {pointer:#x}: it is null, or no address")
        offset = None if offset is None else operator.index(offset)
        self._edits, offset = self._editor.append(self._editable(), pointer, offset)
        return offset

    def swap(self, code: str | os.PathLike[str] | bytes) -> None:
        edits, kernels = self._editable(), self._tables.kernels
        if edits.appended and edits.replacement:
            raise Refused("the appended pointer lies where the build that was swapped in before reads it")
        self._check_all_devices_change()
        image = kernels.replacement_image(code, self.runtime, self.device)
        # A hook that takes many kernels would have them all replaced by a file's only one.
        any_name = bool(self._hook and self._hook.selectors.names_one_kernel)
        build = kernels.other_build(self._state, self._original_slots, image, any_name=any_name)
        if image.code_hash != self._state.kernel.code_hash:
            geometry, guess = build.geometry(self._geometry)
            edits = self._with_geometry(edits, geometry)._replace(guess=guess)
        try:
            self._edits = edits._replace(replacement=Replacement(build, self._editor.load(build)))
        except CallFailed as error:
            raise Refused(f"the runtime did not load the new code: {error}") from None

    def _check_all_devices_change(self) -> None:
        if self._editor.must_match_other_devices and self._hook and self._hook.selectors.picks_among_launches:
            raise Refused(
                f"{self.call} needs the same kernel and geometry on every device: "
                "use this hook without skip, count, when and unique"
            )

    def _change_geometry(self, **parts: Any) -> None:
        edits = self._with_geometry(self._editable(), self._geometry.changed(**parts))
        self._edits = edits._replace(guess=None) if "shared_memory" in parts else edits

    def _with_geometry(self, edits: Edits, geometry: Geometry) -> Edits:
        if geometry == self._record.geometry:
            return edits._replace(geometry=None)
        self._check_all_devices_change()
        self._editor.check_geometry(self._record.geometry, geometry)
        return edits._replace(geometry=geometry)

    def skip(self) -> None:
        edits = self._editable()
        self._editor.check_skip()
        self._edits = edits._replace(skipped=True)

    def is_wanted_by(self, selection: Selection, ordinal: int) -> bool:
        self._hook = selection.hook
        try:
            return selection.wants(self, ordinal)
        except Exception as error:
            self._failed(error)
            return False

    def run_noting_changes(self, hook: Hook) -> None:
        edits, leases = self._edits, self._leases
        self.run_hooks([hook])
        if self._edits is not edits or self._leases is not leases:
            change = Change(self._edits, self._scratch, self._leases[len(leases) :])
            self._changes = {**self._changes, id(hook): change}

    def begin_capture(self) -> None:
        plan = self._state.plan
        if plan and self._state.may_stop_graphs(plan) and not self._upcall.skip:
            self._tables.graphs.stepper(self.runtime).before_capture(self._upcall)

    def send_edits(self) -> None:
        """Hand the hooks' changes to the shim or, if they cannot arrive whole, none of them."""
        edits, self._hook = self._edits, None
        if edits is None:
            return
        if edits.skipped:
            self._upcall.skip = True
            return
        try:
            if edits.replacement and edits.replacement.build.wants_pointer and not edits.appended:
                raise Refused("the new build takes one more pointer, and no hook appended one; use meminfo with `code`")
            self._editor.send(edits)
        except Error as error:
            self._refuse_edits(error)
            return
        if edits.geometry:
            self._editor.send_geometry(edits.geometry)
        if edits.guess:
            self._warn_once(edits.guess, "shared memory")
        self._upcall.edited = self._sent = True
        self._log_edits()

    def _refuse_edits(self, error: Error) -> None:
        self._edits, self._changes = None, {}
        self._warn_once(f"launched unchanged: {error}", str(error))
        self.count("launches whose changes were refused")

    def _log_edits(self) -> None:
        assert self._edits is not None
        number = self._tables.kernels.announce_once(self._running_kernel, self._edits.slots, by_hook=True)
        geometry = self._geometry
        sent = self._record._replace(kernel=number, arguments=self._edits.block, shared_memory=geometry.shared_memory)
        sent = sent._replace(grid_as_given=geometry.work_items or geometry.grid, block=geometry.block)
        self._as_sent = record.encode(sent, record.SENT)  # the shim reads it again if the launch goes into a graph
        self._process.shim.agent.append_record(self._as_sent)
        self._upcall.record = as_word(self._as_sent)

    def _before_resuming(self) -> None:
        if self.captured and self._process.opens_graphs:
            self._tables.graphs.stepper(self.runtime).after_capture(self._upcall)
        if self._sent:
            status, is_reshaped = self._upcall.status, self._geometry != self._record.geometry
            if status and (is_reshaped or self._editor.must_match_other_devices):
                self._warn_once(f"the runtime refused the launch, as hooks had changed it, with error {status}", "sent")
            try:
                self._editor.finish(self._upcall.status)
            except Error as error:
                self._failed(error)

    def _add_to_graph(self) -> None:
        arguments = None if self._record.device_address else self._original
        given = (self._state, self._data, Call.from_buffer_copy(self._call), arguments)
        result = Change(self._edits, self._scratch, self._leases)
        member = Member(*given, self._facts, self._sources, self.notes, self._changes, result)
        self._tables.graphs.add(self.index, member)

    def _after_hooks(self) -> None:
        try:
            self._finish_dump()
        finally:
            if self.captured and self._status == 0 and not self._adapter.was_captured(self._call):
                message = f"this runtime cannot capture {self.call}: the kernel ran at once, and is not in the graph"
                self._warn_once(message, self.call)
                self._process.scratch.hold(self._leases, self.stream)
            elif self.captured and self._status == 0:
                self._add_to_graph()
            elif self._status != 0 or self._waited is True:
                self._process.scratch.give_back(self._leases)
            else:
                self._process.scratch.hold(self._leases, self.stream)
