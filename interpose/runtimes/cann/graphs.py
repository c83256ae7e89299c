"""Stops a CANN graph at a kernel. A model cannot be copied or cut, so pauses are captured around the kernel.

Pause n is two tasks: one sets word n of our memory, and the next waits until word 0 is at least n. Word 0 is normally
so large that no pause waits. CANN builds a graph's own waits between streams from the same two kinds of task.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

from interpose.errors import Unavailable
from interpose.runtimes.cann.adapter import ApplicationDevice, CannAdapter
from interpose.runtimes.cann.device import CannDevice
from interpose.runtimes.graphs import GraphStepper, SteppedLaunch
from interpose.runtimes.shim import Entry, GraphChange, Upcall

_WORD, _WORDS_IN_PAGE = 8, 512
_AT_LEAST = 0
_NO_PAUSE = 1 << 62
_BLOCKING = ("rtModelExecuteSync", "rtsModelExecute", "aclmdlRIExecute")


class _Model:
    def __init__(self) -> None:
        self.pauses: dict[int, int] = {}  # by a kernel's position: the one before it; the next one follows it
        self.problem = "it was built without a pause at the kernel"
        self.pages: list[int] = []
        self.device: ApplicationDevice | None = None
        self._count = 0

    def word(self, number: int) -> int:
        return self.pages[number // _WORDS_IN_PAGE] + number % _WORDS_IN_PAGE * _WORD

    def add_pause(self, adapter: CannAdapter, upcall: Upcall) -> int | None:
        number = self._count = self._count + 1
        stream = upcall.call.contents.stream
        try:
            device = self.device = adapter.device(upcall.device)
            while len(self.pages) <= number // _WORDS_IN_PAGE:
                page = device.allocate(_WORDS_IN_PAGE * _WORD)
                device.write(page, _NO_PAUSE.to_bytes(_WORD, "little"))
                self.pages.append(page)
            device.check("rtsValueWrite", self.word(number), 1, 0, stream)
            device.check("rtsValueWait", self.word(0), number, _AT_LEAST, stream)
        except Unavailable as error:
            self.problem = f"this chip or runtime cannot pause a graph ({error})"
            return None
        return number

    def destroy(self) -> None:
        if self.device and not self.device.was_reset:
            with suppress(Unavailable):
                for page in self.pages:
                    self.device.free(page)


class _Paused(SteppedLaunch):
    def __init__(self, adapter: CannAdapter, model: _Model, upcall: Upcall, stops: Sequence[int]) -> None:
        self._adapter, self._model, self._device = adapter, model, adapter.device(upcall.device)
        self._call = call = upcall.call.contents
        name = adapter.shim.entry_of(call).name
        self.stops = stops
        # A call that returns only when the graph has finished is made in two steps.
        self._timeout = call.unread[0] if name in _BLOCKING else None
        self._stream = call.stream if call.stream or name not in _BLOCKING else self._device.graph_stream
        self._next_pause = 0
        self._device.write(model.word(1), bytes(_WORD * (_WORDS_IN_PAGE - 1)))
        for page in model.pages[1:]:
            self._device.write(page, bytes(_WORD * _WORDS_IN_PAGE))

    def _pass(self, last_pause: int) -> None:
        stream = self._device.pause_stream
        self._device.check_write("rtsValueWrite", self._model.word(0), last_pause, 0, stream)
        self._device.wait(stream, self._adapter.timeout)
        self._next_pause = last_pause + 1

    def begin(self) -> None:
        with suppress(Unavailable):  # then no pause holds, and `wait` says so
            self._pass(0)
        self.status = self._adapter.here("rtsModelExecuteAsync", self._call.launched_graph, self._stream)

    def run_up_to(self, position: int) -> None:
        if not self._next_pause:
            raise Unavailable("its pauses could not be set")
        if self._next_pause < self._model.pauses[position]:
            self._pass(self._model.pauses[position] - 1)

    def run_kernel(self, position: int) -> None:
        self._pass(self._model.pauses[position])

    def wait(self, timeout: float) -> None:
        device, word = self._device, bytearray(_WORD)

        def query() -> int:
            status = device.query(self._stream)  # a fault can end the graph before it gets here
            device.read(self._model.word(self._next_pause), word)
            return 0 if any(word) else status

        device.poll(query, timeout)

    def finish(self) -> None:
        try:
            self._pass(_NO_PAUSE)
        except Unavailable:  # the graph must go on, even if the application then sees an error of ours
            value = _NO_PAUSE.to_bytes(_WORD, "little")
            CannDevice(self._adapter.here, self._device.number).write(self._model.word(0), value)
        if self._timeout is not None and not self.status:
            self.status = self._adapter.here("rtStreamSynchronizeWithTimeout", self._stream, self._timeout)


class CannGraphStepper(GraphStepper):
    def __init__(self, adapter: CannAdapter) -> None:
        self._adapter = adapter
        self._models: dict[int, _Model] = {}  # those that are captured; a model that is built may have loops
        self._before: dict[int, int | None] = {}  # by stream: the pause before the kernel that is being captured
        self._groups: dict[int, tuple[int | None, int]] = {}  # by stream: the same for a task group, and its position

    def follow(self, entry: Entry, upcall: Upcall) -> None:
        """A task group may hold only kernels, so its pauses go around it before we know which kernel it has."""
        call = upcall.call.contents
        model = self._models.get(call.graph)
        match entry.variety:
            case GraphChange.BEGIN_CAPTURE:  # an earlier owner of the handle went with a reset, and so did its memory
                self._models[call.graph] = _Model()
                self._groups.pop(call.stream, None)
            case GraphChange.BIND_STREAM:
                self._models.pop(call.graph, None)
            case GraphChange.DESTROY if model:
                self._models.pop(call.graph).destroy()
            case GraphChange.BEGIN_GROUP if model and call.stream not in self._groups:
                self._groups[call.stream] = model.add_pause(self._adapter, upcall), upcall.kernel_count
            case GraphChange.END_GROUP if model and call.stream in self._groups:
                before, position = self._groups.pop(call.stream)
                if upcall.kernel_count == position + 1:
                    self._add_second_pause(model, upcall, before, position)
                else:
                    model.problem = "the kernel shares a task group with others"

    def before_capture(self, upcall: Upcall) -> None:
        call = upcall.call.contents
        if (model := self._models.get(call.graph)) and call.stream not in self._groups:
            self._before[call.stream] = model.add_pause(self._adapter, upcall)

    def after_capture(self, upcall: Upcall) -> None:
        call = upcall.call.contents
        before = self._before.pop(call.stream, None)
        if upcall.status == 0 and (model := self._models.get(call.graph)):
            self._add_second_pause(model, upcall, before, upcall.position)

    def _add_second_pause(self, model: _Model, upcall: Upcall, before: int | None, position: int) -> None:
        """If another thread's pause came between the two, they are of no use."""
        if before is not None and model.add_pause(self._adapter, upcall) == before + 1:
            model.pauses[position] = before

    def prepare(self, upcall: Upcall, positions: Sequence[int], wait: Callable[[], None]) -> SteppedLaunch:
        if (model := self._models.get(upcall.call.contents.launched_graph)) is None:
            raise Unavailable("it was built on bound streams, and not by a capture")
        stops = sorted((each for each in positions if each in model.pauses), key=model.pauses.__getitem__)
        if not stops:
            raise Unavailable(model.problem)
        wait()  # the graph's last launch must not meet our pauses
        return _Paused(self._adapter, model, upcall, stops)
