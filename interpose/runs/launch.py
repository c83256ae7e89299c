"""One launch read back from a run, as a line of text and in its JSON form."""

from __future__ import annotations

import struct
from typing import Any

from interpose.caching import cached_property
from interpose.model import formatting, record
from interpose.model.description import LaunchDescription, tiling_length
from interpose.model.memory import Allocation
from interpose.model.record import FLAGS_AT, ArgumentBlock, LaunchRecord
from interpose.model.slots import Slot
from interpose.runs.graph_log import Reference
from interpose.runs.kernels import StoredKernel
from interpose.runs.lanes import decode_launch
from interpose.runs.process_files import ProcessFiles
from interpose.runtimes.runtime import runtime_named

_ARGUMENTS_AT = record.LAUNCH.size
_RING_INDEX = record.ATTRIBUTE_IDS["ring_index"].to_bytes(4, "little")
_read_time = struct.Struct("<8xQ").unpack_from
_read_kernel = struct.Struct("<40xI").unpack_from
_read_form = struct.Struct("<8sQ12s4xQ32sIH").unpack_from


class StoredLaunch:
    """`data` is decoded only when needed, which is seldom in a long log whose launches resemble each other.

    For a kernel inside a graph, `record` has the graph launch's time and stream, and its own index from capture.
    """

    def __init__(self, process: ProcessFiles, thread: int, data: bytes) -> None:
        self.process = process
        self.thread = thread
        self.data = data
        self.sent: LaunchRecord | None = None  # what hooks made of it
        self.graph_launch: int | None = None  # the index of the one that ran it

    def with_record(self, other: LaunchRecord, *, graph_launch: int | None = None) -> StoredLaunch:
        launch = StoredLaunch(self.process, self.thread, record.encode(other, record.LAUNCHED))
        launch.record, launch.graph_launch = other, graph_launch
        return launch

    @property
    def in_graph(self) -> bool:
        return self.graph_launch is not None

    @cached_property
    def record(self) -> LaunchRecord:
        if whole := decode_launch(self.data):
            return whole
        self.process.has_damaged_launch = True
        *fields, _, task_stream = record.LAUNCH.unpack_from(self.data)
        fields[2] = fields[2] & (record.CAPTURED | record.WORK_ITEMS | record.SKIPPED) | record.ARGUMENTS_UNKNOWN
        return record.decode(record.LAUNCH.pack(*fields, 0, task_stream))

    def split(self) -> tuple[tuple[object, ...], int, int]:
        """(form, monotonic time, index). Launches of one form differ at most in when they came and in their values."""
        data = self.data
        call, time, stream_and_status, index, kernel_and_geometry, size, patch_count = _read_form(data)
        rest = data[_ARGUMENTS_AT + size + -size % 8 :]
        if len(rest) > 8 * patch_count and rest.startswith(_RING_INDEX, -8):  # new at each launch; it ends the tiling
            rest = b"%b%d" % (rest[:-4], tiling_length(data, int.from_bytes(rest[-4:], "little")))
        form = self.process, call, stream_and_status, kernel_and_geometry, size, patch_count, rest, self.in_graph
        return form, time, index

    @property
    def time(self) -> int:
        """Unix time in nanoseconds."""
        time: int = _read_time(self.data)[0]
        return time + self.process.clock_offset

    @property
    def kernel(self) -> StoredKernel:
        return self.process.kernels.get(_read_kernel(self.data)[0]) or self.process.kernel_of(self.record)

    @property
    def status(self) -> int | None:
        """None for a call that was skipped or has not returned."""
        status = self.record.status
        return None if status == record.NOT_RETURNED or self.skipped else status

    @property
    def captured(self) -> bool:
        return bool(self.data[FLAGS_AT] & record.CAPTURED)

    @property
    def skipped(self) -> bool:
        return bool(self.data[FLAGS_AT] & record.SKIPPED)

    @property
    def is_graph(self) -> bool:
        return _read_kernel(self.data)[0] in self.process.graphs

    @property
    def members(self) -> list[StoredLaunch]:
        """A graph launch's kernels."""
        when, stream, status = self.record.time, self.record.stream, self.record.status
        return [
            self.with_record(
                member._replace(time=when, stream=stream, status=status, flags=member.flags & ~record.CAPTURED),
                graph_launch=self.record.launch_index,
            )
            for member in (self.process.kernels_in(self.record) if self.is_graph else ())
        ]

    @property
    def _has_lost_members(self) -> bool:
        reference = Reference.of(self.record) if self.is_graph else None
        return bool(reference and reference.kernel_count and not self.process.kernels_in(self.record))

    @property
    def running_member(self) -> int | None:
        """The index of the graph's kernel that hooks or --sync were waiting for, and did not see finish."""
        reference = Reference.of(self.record) if self.is_graph else None
        return reference.running - 1 if reference and reference.running else None

    @property
    def as_sent(self) -> StoredLaunch:
        if self.sent is None:
            return self
        return self.with_record(self.sent._replace(time=self.record.time, status=self.record.status))

    def describe(self, device_tiling: bytes | None = None) -> LaunchDescription:
        """The log has no tiling data that lay on the device, but a digest may."""
        logged, kernel, call = self.record, self.kernel, self.process.call_name(self.record.call)
        conventions = runtime_named(kernel.runtime).conventions(call)
        block = ArgumentBlock(b"") if logged.flags & record.NAME_INLINE or self.is_graph else logged.arguments
        slots = kernel.slots(block, conventions) if block.data else ()
        place = (logged.launch_index, logged.device, logged.stream, self.captured)
        what = (conventions, kernel, logged.geometry, block, slots)
        launch = LaunchDescription(kernel.runtime, call, *what, *place, recorded=logged.attributes)
        launch = launch.with_tiling(kernel.tiling_layout, device_tiling)
        if launch.tiling and launch.tiling.problem:
            self.process.tiling_problems.setdefault(kernel.label, launch.tiling.problem)
        return launch

    def locate(self, address: int) -> Allocation | None:
        return self.process.allocations.find(address, self.record.time)

    def line(self) -> str:
        if self.is_graph:
            text = f"#{self.record.launch_index} {self.kernel.label} stream={self.record.stream:#x}"
        else:
            text = formatting.line(self.describe(), self.locate)
        return text + self.notes()

    def notes(self) -> str:
        """The end of the line."""
        logged = self.record
        unknown = logged.flags & (record.ARGUMENTS_UNKNOWN | record.NAME_INLINE) and not self.is_graph
        place = "" if logged.device_address is None else f": they are on the device at {logged.device_address:#x}"
        kernel = self.kernel
        is_ambiguous = kernel.code_hash and (kernel.label, kernel.tiling_key) in self.process.ambiguous_names
        notes = {
            f"code {(kernel.code_hash or '')[:8]}": is_ambiguous,
            f"arguments not recorded{place}": unknown,
            f"first {record.ARGUMENT_LIMIT} of {logged.argument_size} bytes": logged.argument_size
            > record.ARGUMENT_LIMIT,
            "its kernels are no longer in the log": self._has_lost_members,
            "captured": self.captured,
            "skipped": self.skipped,
            "changed by a hook": self.sent,
            "call has not returned": self.status is None and not self.skipped and not self.in_graph,
            f"returned {self.status}": self.status and not self.in_graph,
        }
        return "".join(f" [{note}]" for note, applies in notes.items() if applies)

    def to_json(self) -> dict[str, Any]:
        logged, process = self.record, self.process
        fields = {
            "index": logged.launch_index,
            "time": self.time,
            **process.identity,
            "thread": self.thread,
            "runtime": self.kernel.runtime,
            "call": process.call_name(logged.call),
            "device": logged.device,
            "stream": f"{logged.stream:#x}",
            "captured": self.captured,
            "skipped": self.skipped,
            "status": self.status,
            **self._kernel_json(),
        }
        if self.sent:
            fields["sent"] = self.as_sent._kernel_json()
        if self.is_graph:
            members = ({"index": member.record.launch_index, **member._kernel_json()} for member in self.members)
            fields.update(kernel=None, name=None, launches=list(members))
        return fields

    def _kernel_json(self) -> dict[str, Any]:
        launch = self.describe()
        kernel, tiling, slots = launch.kernel, launch.tiling, launch.slots

        def argument(slot: Slot) -> dict[str, Any]:
            name = slot.kind if slot.hidden else slot.name
            place = {"offset": slot.offset, "size": slot.size, "hex": launch.raw(slot).hex()}
            return {**place, "name": name} if name else place

        return {
            "kernel": kernel.symbol,
            "name": kernel.label,
            "code_hash": kernel.code_hash,
            "grid": list(launch.geometry.grid),
            "block": list(launch.geometry.block),
            "shared_memory": launch.geometry.shared_memory,
            "attributes": launch.attributes,
            "args": [argument(slot) for slot in slots if not slot.hidden],
            "hidden": [argument(slot) for slot in slots if slot.hidden],
            "tiling_key": None if kernel.tiling_key is None else f"{kernel.tiling_key:#x}",
            "tiling": None if tiling is None else tiling.data.hex(),
        }
