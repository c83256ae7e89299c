"""CANN's rules of order, from api_impl.cc, api_error.cc, context.cc and event.cc of Huawei's runtime."""

from __future__ import annotations

import ctypes

from interpose.model.memory import Allocation
from interpose.model.operations import Step, Stream
from interpose.runtimes.ordering import Ordering
from interpose.runtimes.shim import ON_STREAM, Call, Entry, Shim, Task

_DEFAULT_STREAM_CALLS = ("rtsCtxGetCurrentDefaultStream", "rtCtxGetCurrentDefaultStream")
# What a query stores when the work has finished.
_FINISHED = {
    "aclrtStreamQuery": 0,
    "aclrtQueryEvent": 0,
    "aclrtQueryEventStatus": 1,
    "rtEventQueryStatus": 1,
    "rtsEventQueryStatus": 1,
}
_BLOCKING_LAUNCHES = ("rtModelExecuteSync", "rtsModelExecute", "aclmdlRIExecute")
# These hold many tasks, and collectives put their notifies among them.
_TASK_LISTS = ("rtFftsPlus", "rtMultipleTask", "rtFusion")
# With these kinds, an rtMemcpy call takes the address of an address, or copies the host's bytes aside at once.
_INDIRECT_KINDS = (5, 6, 7)


class CannOrdering(Ordering):
    calls = ("aclrtRecordEvent", "aclrtStreamWaitEvent", "aclrtSynchronizeStream")

    def __init__(self, shim: Shim) -> None:
        super().__init__(shim)
        self._freed_on: set[int] = set()  # two of the streams that have given memory back to a pool

    def stream(self, handle: int, device: int) -> Stream:
        """The default stream is like any other. Each context has one, and the application can ask for its handle."""
        key = handle or self._default_stream()
        if key not in self.streams:
            label = f"stream {handle:#x}" if handle else "the default stream"
            self.streams[key] = Stream(device, handle, label, self.calls)
        return self.streams[key]

    def _default_stream(self) -> int:
        found = ctypes.c_uint64()
        self.here(next(filter(self.here.has, _DEFAULT_STREAM_CALLS), "rtCtxGetCurrent"), found)
        return found.value

    def call(self, entry: Entry, call: Call, device: int) -> list[Step]:
        if entry.variety == Task.WAIT_STREAM and call.stream and call.stream not in self.streams:
            return []  # any context may wait for a stream, so this is not the moment to learn its device
        return super().call(entry, call, device)

    def launch(self, entry: Entry, call: Call, handle: int, device: int) -> list[Step]:
        if entry.name.startswith("rtVectorCore"):  # the last blocks of a launch that was just made on another stream
            return []
        steps = super().launch(entry, call, handle, device)
        if entry.name in _BLOCKING_LAUNCHES:
            return [*steps, Step("wait", None, self.stream(handle, device))]
        return self.unfollowed(self.stream(handle, device), steps) if entry.name.startswith(_TASK_LISTS) else steps

    def is_finished(self, entry: Entry, call: Call) -> bool:
        return entry.name not in _FINISHED or ctypes.c_int32.from_address(call.out).value == _FINISHED[entry.name]

    def wait_for_unrecorded(self, stream: Stream | None) -> list[Step]:
        """It returns at once for some kinds of event, and for others it waits for the record."""
        return [Step("unknown", stream)]

    def transfer(self, entry: Entry, call: Call, device: int) -> list[Step]:
        stream = self.stream(call.stream, device) if entry.form & ON_STREAM else None
        is_indirect = entry.name.startswith("rtMemcpy") and call.direction in _INDIRECT_KINDS
        if entry.variety == Task.OTHER_COPY or is_indirect:
            return [Step("run", stream), Step("signal", stream)] if stream else []
        if not call.size:
            return []
        regions = tuple(filter(None, self.regions(entry, call)))
        is_pageable = len(regions) < (2 if entry.variety == Task.COPY else 1)
        return [Step("run", stream, None, regions)] + [Step("wait", None, stream)] * bool(stream and is_pageable)

    def allocate(self, entry: Entry, call: Call, allocation: Allocation) -> list[Step]:
        """A pool can be set to make the stream wait for another one, which freed the block."""
        may_wait = entry.form & ON_STREAM and not self._freed_on <= {call.stream}
        return [Step("unknown", self.stream(call.stream, allocation.device))] if may_wait else []

    def free(self, entry: Entry, call: Call, allocation: Allocation) -> list[Step]:
        stream = self.stream(call.stream, allocation.device) if entry.form & ON_STREAM else None
        if stream and len(self._freed_on) < 2:
            self._freed_on.add(call.stream)
        waits = self.wait_for_device(-1) if entry.name.endswith("WithDevSync") else []
        return [*waits, self.freeing(stream, call, allocation)]
