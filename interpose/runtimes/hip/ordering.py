"""HIP's rules of order, from hip_stream.cpp, hip_device.cpp, hip_memory.cpp and hip_mempool.cpp of ROCm/clr."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Iterable

from interpose.caching import cached_property
from interpose.model.memory import Allocation
from interpose.model.operations import Region, Step, Stream
from interpose.runtimes.hip.device import NON_BLOCKING
from interpose.runtimes.ordering import Ordering
from interpose.runtimes.shim import ON_STREAM, PER_THREAD_STREAM, WORK_ITEMS, Call, Entry, Shim, Task

# The oldest release whose source we read. There, hipMemset and a hipMemcpy within a device return before their end.
_RETURNS_EARLY_SINCE = 50_700_000
_ON_DEVICE = ("device", "mapped", "graph")


class _NullStream:
    """Its work follows that of its device's blocking streams, and theirs follows its own."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.ahead: set[Stream] = set()  # blocking streams that got work after this one last did


class _Thread:
    """It goes when its thread does."""

    def __init__(self) -> None:
        self.number = threading.get_native_id()


class HipOrdering(Ordering):
    calls = ("hipEventRecord", "hipStreamWaitEvent", "hipStreamSynchronize")

    def __init__(self, shim: Shim) -> None:
        super().__init__(shim)
        self._nulls: dict[Stream, _NullStream] = {}  # for each null stream and each blocking one
        self._local = threading.local()
        self._of_ended_threads: list[object] = []
        self._from_pool: set[int] = set()
        self._with_flags: set[int] = set()  # such memory may be fine-grained, which counts as the host's

    def stream(self, handle: int, device: int) -> Stream:
        if handle > PER_THREAD_STREAM:
            return self.streams.get(handle) or self._created(handle, device)
        if handle == PER_THREAD_STREAM:
            return self._of_this_thread(device)
        if (stream := self.streams.get((device,))) is None:
            stream = self._add((device,), 0, device, "the null stream", is_blocking=False)
            self._nulls[stream] = _NullStream(stream)
        return stream

    def _of_this_thread(self, device: int) -> Stream:
        if not hasattr(self._local, "thread"):
            self._local.thread = _Thread()
        key = (device, self._local.thread.number)
        if key not in self.streams:
            weakref.finalize(self._local.thread, self._of_ended_threads.append, key)
            self._add(key, PER_THREAD_STREAM, device, f"the stream of thread {key[1]}", is_blocking=True)
        return self.streams[key]

    def _created(self, handle: int, device: int) -> Stream:
        flags = ctypes.c_uint32()
        self.here("hipStreamGetFlags", handle, flags)
        own = self.here("hipGetStreamDeviceId", handle) if self.here.has("hipGetStreamDeviceId") else -1
        is_blocking = not flags.value & NON_BLOCKING
        label = f"{'' if is_blocking else 'non-blocking '}stream {handle:#x}"
        return self._add(handle, handle, device if own < 0 else own, label, is_blocking=is_blocking)

    def _add(self, key: object, handle: int, device: int, label: str, *, is_blocking: bool) -> Stream:
        stream = self.streams[key] = Stream(device, handle, label, self.calls)
        if is_blocking:
            self._nulls[stream] = self._nulls[self.stream(0, device)]
        return stream

    def before_work(self, stream: Stream) -> list[Step]:
        steps = []
        while self._of_ended_threads:
            steps += self.end_streams([self._of_ended_threads.pop()])
        if (null := self._nulls.get(stream)) is None or stream in null.ahead:
            return steps
        if stream is not null.stream:
            null.ahead.add(stream)
            steps.append(Step("wait", stream, null.stream))
        while stream is null.stream and null.ahead:
            steps.append(Step("wait", stream, null.ahead.pop()))
        return steps

    def end_streams(self, keys: Iterable[object]) -> list[Step]:
        steps = super().end_streams(keys)
        for step in steps:
            if isinstance(step.target, Stream) and (null := self._nulls.pop(step.target, None)):
                null.ahead.discard(step.target)
        return steps

    def launch(self, entry: Entry, call: Call, handle: int, device: int) -> list[Step]:
        steps = super().launch(entry, call, handle, device)
        if entry.form & WORK_ITEMS or entry.name == "hipExtLaunchKernel":
            for event in filter(None, (call.start_event, call.stop_event)):
                steps += self.record(self.stream(handle, device), event)
        elif entry.name.endswith("MultiDevice"):  # it may wait for all of its streams, before and after
            return self.unfollowed(self.stream(handle, device), steps)
        return steps

    def transfer(self, entry: Entry, call: Call, device: int) -> list[Step]:
        stream = self.stream(self.shim.stream_of(call), device)
        steps, is_async = self.before_work(stream), "Async" in entry.name
        if entry.variety == Task.OTHER_COPY:
            return [*steps, Step("run", stream), Step("signal", stream) if is_async else Step("wait", None, stream)]
        if not call.size:
            return steps
        destination, source = self.regions(entry, call)
        regions = tuple(filter(None, (destination, source)))
        owners = {each.allocation.device for each in regions if each.allocation.kind in _ON_DEVICE}
        run = Step("run", stream, None, regions)
        if len(owners) == 1 and stream.device not in owners and entry.variety == Task.COPY:
            other = self.stream(0, *owners)  # the runtime moves the copy there
            steps += [*self.before_work(other), Step("wait", stream, other), run, Step("wait", other, stream)]
        else:
            steps.append(run)

        if not is_async:
            waits = len(owners) != 1 or not self._returns_early(entry, call, destination, source)
        elif entry.variety == Task.FILL:
            waits = False
        elif not (waits := destination is None or not owners) and source is None:
            steps.append(Step("signal", stream))  # whether an upload of pageable memory waits depends on its size
        return steps + [Step("wait", None, stream)] * waits

    def _returns_early(self, entry: Entry, call: Call, destination: Region | None, source: Region | None) -> bool:
        def is_plain(region: Region | None) -> bool:
            allocation = region and region.allocation
            return bool(allocation and allocation.kind == "device" and allocation.address not in self._with_flags)

        if self._version < _RETURNS_EARLY_SINCE or call.rows or not destination or not is_plain(destination):
            return False
        return destination.address == destination.allocation.address if entry.variety == Task.FILL else is_plain(source)

    @cached_property
    def _version(self) -> int:
        version = ctypes.c_int32()
        self.here("hipRuntimeGetVersion", version)
        return version.value

    def allocate(self, entry: Entry, call: Call, allocation: Allocation) -> list[Step]:
        if entry.form & ON_STREAM:
            self._from_pool.add(allocation.address)
            return self.before_work(self.stream(call.stream, allocation.device))
        if entry.name == "hipExtMallocWithFlags":
            self._with_flags.add(allocation.address)
        return self._wait_for_null_stream(allocation.device) if entry.name == "hipMemMap" else []

    def free(self, entry: Entry, call: Call, allocation: Allocation) -> list[Step]:
        is_from_pool = allocation.address in self._from_pool or allocation.kind == "graph"
        self._from_pool.discard(allocation.address)
        self._with_flags.discard(allocation.address)
        if entry.form & ON_STREAM and is_from_pool:
            device = ctypes.c_int32(allocation.device)
            self.here("hipGetDevice", device)
            stream = self.stream(call.stream, device.value)
            return [*self.before_work(stream), self.freeing(stream, call, allocation)]
        if entry.name == "hipMemUnmap":  # whether it also waits for the other streams was not confirmed for HIP 7
            waits = self._wait_for_null_stream(allocation.device)
            return [*waits, Step("unknown", None), self.freeing(None, call, allocation)]
        # Which other devices a free waits for differs between releases.
        waits = self.wait_for_device(allocation.device if allocation.kind == "device" else -1)
        others = [Step("signal", each) for each in self.streams.values() if each.device != allocation.device]
        return [*waits, *others, self.freeing(None, call, allocation)]

    def _wait_for_null_stream(self, device: int) -> list[Step]:
        null = self.stream(0, device)
        return [*self.before_work(null), Step("wait", None, null)]
