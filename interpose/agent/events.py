"""What all events have in common while their hooks run, and the running of those hooks."""

from __future__ import annotations

import time
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from pathlib import Path
from types import GeneratorType
from typing import Any

from interpose.agent.loading import Hook
from interpose.agent.memory import LiveMemory
from interpose.agent.process import Process
from interpose.caching import cached_property
from interpose.errors import InputError, Unavailable
from interpose.model import record
from interpose.model.frames import Frame, stored
from interpose.model.launch import Event, StreamEvent
from interpose.model.memory import Memory
from interpose.model.origin import UNKNOWN_ORIGIN, Origin
from interpose.runtimes.adapter import Adapter
from interpose.runtimes.device import CallFailed, Device, TimedOut
from interpose.runtimes.shim import MOST_DEVICES, Entry, Upcall

Resume = Callable[[int, None], None]
_TIMED_OUT = -1


class NotRunning(Unavailable):
    """It is no failure of a hook that will be called again when the graph runs."""


class LiveEvent(Event):
    """Class attributes stand for what most events never set, since setting up must cost next to nothing."""

    _process: Process
    _address: int  # of the shim's upcall; 0 once the event has expired
    _hook: Hook | None = None
    _waiting: tuple[tuple[Hook, Generator[Any, None, Any]], ...] = ()
    _edits: Any = None
    _returned = False
    _status: int | None = None
    _reported = False
    _waited: bool | Unavailable = False

    def run_hooks(self, hooks: Iterable[Hook]) -> None:
        """Up to each one's `yield`."""
        for hook in hooks:
            self._hook, edits = hook, self._edits
            self._process.shim.note_hook(hook.name)
            try:
                self.run_to_yield(hook, hook.function(self))
            except BaseException as error:
                self._edits = edits
                self._failed(error)

    def run_to_yield(self, hook: Hook, result: object) -> None:
        if type(result) is GeneratorType and next(result, result) is not result:
            self._waiting += ((hook, result),)

    def resume(self, _address: int, _record: None) -> None:
        """The shim calls this after the real call."""
        try:
            self._returned = True
            if not self._upcall.status:  # a call that failed left nothing new to wait for
                self._waited = False
            self._status = None if self._upcall.skip else self._upcall.status
            self._hook = None
            self._before_resuming()
            for hook, generator in reversed(self._waiting):
                self._hook = hook
                self._process.shim.note_hook(hook.name)
                try:
                    if next(generator, generator) is not generator:
                        generator.close()
                        raise InputError("a hook may yield only once")
                except BaseException as error:
                    self._failed(error)
            self._hook = None
            self._after_hooks()
        except BaseException as error:
            self._failed(error)
        self._address, self._waiting = 0, ()

    def _before_resuming(self) -> None:
        pass

    def _after_hooks(self) -> None:
        pass

    def _is_for_later(self, error: BaseException) -> bool:
        return isinstance(error, NotRunning) and self._hook is not None and self._hook.in_graphs

    def _failed(self, error: BaseException) -> None:
        if self._is_for_later(error):
            return
        self._process.journal.failed(f"hook {self._hook.name}" if self._hook else "the agent", self._subject, error)

    @property
    def _subject(self) -> str:
        return self.call

    @property
    def _identity(self) -> dict[str, Any]:
        return {"launch": None, "kernel": None}

    @property
    def _origin(self) -> Origin:
        return UNKNOWN_ORIGIN

    @property
    def _upcall(self) -> Upcall:
        if not self._address:
            raise Unavailable("this event has expired: copy what you need from it while its hooks run")
        return Upcall.from_address(self._address)

    @property
    @abstractmethod
    def _entry(self) -> Entry: ...

    @property
    def _adapter(self) -> Adapter:
        return self._process.adapter(self.runtime)

    def _device(self) -> Device:
        return self._adapter.device(self._upcall.device)

    @abstractmethod
    def _wait(self) -> None:
        """For whatever must be over before memory is read or written."""

    def _wait_to_reach(self, address: int, size: int) -> None:
        self._wait()

    def _wait_for(self, stream: int, on_result: Callable[[int], None] = lambda status: None) -> None:
        """Once before the real call and once after it."""
        device, process = self._device(), self._process
        if isinstance(self._waited, Unavailable):
            raise Unavailable(str(self._waited))
        if self._waited:
            return
        if self._status and self._adapter.is_per_thread(stream):
            # Only this thread can reach its stream, and before HIP 7 any call of ours would erase its last error.
            raise Unavailable("the call failed, and a wait for the per-thread stream would hide that error")
        queue = (device.number, stream)
        place = (device.number, self._identity["kernel"] or (self.call, stream), self._returned)
        held = process.scratch.take_held(device, stream)
        try:
            self._poll(device, stream, process.timeouts.seconds(queue, place))
            if fault := process.shim.agent.cann_faults[device.number % MOST_DEVICES]:
                raise CallFailed("the device's earlier work", fault)
        except Unavailable as error:
            process.scratch.hold(held, stream)
            self._waited = error
            if isinstance(error, TimedOut):
                process.timeouts.note_timeout(queue, place)
                self._waited = TimedOut(
                    f"the stream was busy for over {self._adapter.timeout:g} s, so later waits at this place are "
                    "brief; raise wait_timeout if the work is only slow"
                )
                process.journal.count("waits that timed out")
            on_result(error.status if isinstance(error, CallFailed) else _TIMED_OUT)
            raise Unavailable(str(self._waited)) from None
        self._waited = True
        process.timeouts.note_idle(queue)
        process.scratch.give_back(held)
        on_result(0)

    def _poll(self, device: Device, stream: int, seconds: float) -> None:
        device.wait(stream, seconds)

    @property
    def runtime(self) -> str:
        return self._entry.runtime

    @property
    def call(self) -> str:
        return self._entry.name

    @property
    def rank(self) -> int | None:
        return self._process.rank

    @property
    def status(self) -> int | None:
        return self._status

    @property
    def memory(self) -> Memory:
        limits = (self._process.config.max_buffer, self._adapter.block_size)
        return LiveMemory(
            self._process.shim, *limits, self._device, self._wait_to_reach, self._process.frameworks.block
        )

    @cached_property
    def stack(self) -> tuple[Frame, ...]:
        from interpose.agent.stack import frames

        return frames(self._process.shim, self._upcall.call.contents.caller)

    @property
    def folder(self) -> Path:
        return self._process.folder.path

    def report(self, message: str, *, earlier_stack: Sequence[Frame] = ()) -> None:
        self._reported = True
        hook = self._hook.name if self._hook else None
        stack = stored(self.stack) if self._address else []
        heading = self._origin.after(f"{hook}: {self._subject}" if hook else self._subject)
        fields = {**self._identity, **self._origin._asdict()}
        if earlier_stack:
            fields["earlier_stack"] = stored(earlier_stack)
        self._process.journal.finding(heading, **fields, hook=hook, message=str(message), stack=stack)

    def warn(self, message: str) -> None:
        self._process.journal.warn(str(message))

    def count(self, what: str, amount: int = 1) -> None:
        self._process.journal.count(str(what), int(amount))


class LiveStreamEvent(LiveEvent, StreamEvent):
    _data: bytes  # the launch's record in the log

    @cached_property
    def _record(self) -> record.LaunchRecord:
        return record.decode(self._data)

    @property
    def _entry(self) -> Entry:
        return self._process.shim.entries[self._record.call]

    @property
    def index(self) -> int:
        return self._record.launch_index

    @property
    def stream(self) -> int:
        return self._record.stream

    @property
    def device(self) -> int:
        return self._record.device

    @property
    def captured(self) -> bool:
        return bool(self._record.flags & record.CAPTURED)

    def wait(self) -> None:
        self._wait()

    def _wait(self) -> None:
        if self._waited is True and self._address:  # every read comes here
            return
        if self.captured:
            raise NotRunning("this launch is being captured into a graph, so it does not run now")
        logged = self._record
        # A wait before the real call says nothing of this launch.
        moment = time.monotonic_ns() if self._returned else logged.time - 1
        self._wait_for(logged.stream, lambda status: self._log_wait(moment, status))

    def _log_wait(self, moment: int, status: int) -> None:
        logged = self._record
        head = (record.HEAD.size // 8, record.WAIT, 0, logged.call, logged.device, moment, logged.stream, status, 0)
        self._process.shim.agent.append_record(record.HEAD.pack(*head))

    def annotate(self, name: str, value: Any) -> None:
        try:
            self._process.journal.append("annotation", **self._identity, name=str(name), value=value)
        except (TypeError, ValueError) as error:
            raise InputError(f"an annotation must be a JSON value: {error}") from None


def _synchronise(event: LiveStreamEvent) -> Generator[None, None, None]:
    yield
    if event.status == 0 and not event.captured:
        try:
            event.wait()
        except Unavailable as error:
            if isinstance(event._waited, TimedOut):  # a fault is for the crash report to tell
                event.warn(f"--sync gave up: {error}")


SYNC = Hook("sync", "on_launch", _synchronise, in_graphs=True)
