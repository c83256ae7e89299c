"""HIP inside an application."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from interpose import binaries
from interpose.binaries import Binary, Image, KernelCode
from interpose.errors import InputError, Unavailable
from interpose.model.record import ArgumentBlock, LaunchRecord
from interpose.model.slots import Slot, fit
from interpose.runtimes.adapter import Adapter, typed_slot
from interpose.runtimes.callers import OwnThread, Worker
from interpose.runtimes.device import BRIEF_WAIT, CallFailed, TimedOut
from interpose.runtimes.hip.device import HipDevice
from interpose.runtimes.hip.hsa import machine_targets
from interpose.runtimes.shim import (
    HOST_SYMBOL,
    PER_THREAD_STREAM,
    Call,
    Entry,
    NativeBinary,
    Passing,
    Shim,
    Source,
    Upcall,
    word_at,
    words_at,
)

if TYPE_CHECKING:
    from interpose.runtimes.hip.loaded_code import LoadedCode

_NODE_FUNCTION_AT = 24
_WRAPPER = struct.Struct("<IIQQ")
_KPACK_WRAPPER = 0x4B504948
WITHOUT_TIMING = 2
EXTRA_BUFFER, EXTRA_SIZE, EXTRA_END = 1, 2, 3


class ApplicationDevice(HipDevice):
    # Streams of one priority share four hardware queues, in which a blocked stream holds up the others.
    # Few programs use the lowest priority.
    STREAM_PRIORITY = 1

    def __init__(self, call: Worker, here: OwnThread, number: int) -> None:
        super().__init__(call, number)
        self._here = here
        self._timeout = call.timeout
        self._was_held_up = False
        self._idle_events: list[int] = []
        self.loaded_code: dict[
            tuple[str, bool], LoadedCode
        ] = {}  # by code hash, and whether it is launched by host symbol

    def wait(self, stream: int, timeout: float) -> None:
        """An event waits for what a launch would, the null stream's work included. A stream query does not."""
        try:
            event = self._idle_events.pop()
        except IndexError:
            event = self.result("hipEventCreateWithFlags", ..., WITHOUT_TIMING)
        record = self._here if stream == PER_THREAD_STREAM else self.call
        if status := record("hipEventRecord", event, stream):
            raise CallFailed("hipEventRecord", status)
        self.poll(lambda: self.call("hipEventQuery", event), timeout)
        self._idle_events.append(event)

    def prepare_reads(self) -> None:
        if self._was_held_up:
            self._wait_for_own_queue()

    def start_read(self, address: int, into: bytearray | memoryview) -> None:
        try:
            super().start_read(address, into)
        except TimedOut:
            self._leave_own_stream()
            raise

    def finish_reads(self) -> None:
        try:
            super().finish_reads()
        except TimedOut:
            self._leave_own_stream()
            raise

    def _leave_own_stream(self) -> None:
        self._was_held_up = True
        vars(self).pop("own_stream", None)  # the call that we left behind holds its lock

    def write(self, address: int, data: bytes | bytearray) -> None:
        self._wait_for_own_queue()  # the last moment at which we can give up
        super().write(address, data)

    def _wait_for_own_queue(self) -> None:
        try:
            if self._was_held_up:  # without adding one more event to a queue that does not move
                self.poll(lambda: self.query(self.own_stream), BRIEF_WAIT)
            self.wait(self.own_stream, BRIEF_WAIT if self._was_held_up else self._timeout)
        except TimedOut:
            self._was_held_up = True
            raise TimedOut(
                "our copies share a hardware queue with a busy stream; raise GPU_MAX_HW_QUEUES or wait_timeout"
            ) from None


class HipAdapter(Adapter):
    name = "hip"

    def __init__(self, shim: Shim, timeout: float) -> None:
        super().__init__(shim, timeout)
        self._devices: dict[int, ApplicationDevice] = {}
        self._targets: dict[int, str] = {}
        self._libraries: set[int] = set()  # ids of the binaries that hipLibraryLoad* loaded

    def device(self, number: int) -> ApplicationDevice:
        if number < 0:
            raise Unavailable("the runtime has no current device")
        if number not in self._devices:
            self._devices[number] = ApplicationDevice(Worker(self.shim, "hip", number, self.timeout), self.here, number)
        return self._devices[number]

    def target(self, number: int) -> str | None:
        if number >= 0 and number not in self._targets:
            with suppress(Unavailable):
                self._targets[number] = HipDevice(self.here, number).target
        return self._targets.get(number)

    def reset(self) -> None:
        number = ctypes.c_int32(-1)
        self.here("hipGetDevice", number)
        if device := self._devices.pop(number.value, None):
            device.was_reset = True

    def note_load(self, upcall: Upcall) -> None:
        self.target(upcall.device)  # after a failed load, the question would erase the application's last error
        if self.shim.entry_of(upcall.call.contents).name.startswith("hipLibrary"):
            self._libraries.add(upcall.binary.contents.id)

    def reader(self, binary: NativeBinary, library: str | None) -> Callable[[], Binary]:
        if binary.form == Source.FAT_BINARY:
            return partial(_registered, binary.data, Path(library) if library else None)
        if binary.form == Source.FILE:
            return partial(binaries.parse, Path(library or "").read_bytes(), library)
        read = partial(_read_memory, binary.data)
        return partial(binaries.parse, read(0, binaries.image_size(read)))

    def choose_image(self, binary: Binary, target: str | None) -> Image:
        if target is None:
            raise InputError("the runtime does not say which device this is")
        image = binary.select(target)
        if image is None:
            raise InputError(
                f"it has code for {', '.join(binary.targets) or 'no device'}, and none for this {target}: "
                f"build it with --offload-arch={target.partition(':')[0]}"
            )
        # A copy, since a library can be closed and opened again while we know its kernels.
        path = binary.path if binary.container == "code object" else None
        return binaries.parse(image.data, path).images[0] if image.format == "elf" else image

    def ask_name(self, entry: Entry, function: int, device: int) -> str | None:
        if entry.form & HOST_SYMBOL or not function:
            return None
        name = self.here.returning(ctypes.c_char_p, "hipKernelNameRef", function)
        return name.decode(errors="backslashreplace") if name else None

    def slots(self, code: KernelCode | None, block: ArgumentBlock, entry: Entry, upcall: Upcall) -> tuple[Slot, ...]:
        if code is None or code.parameters is None:
            return fit((), len(block.data))
        slots, first_scratch = [], len(code.parameters) - code.scratch_pointers
        for position, parameter in enumerate(code.parameters):
            is_pointer = parameter.kind == "global_buffer" or (parameter.type_name or "").endswith("*")
            kind = "scratch" if position >= first_scratch else "pointer" if is_pointer else "value"
            slot = Slot(parameter.offset, parameter.size, kind, is_pointer, name=parameter.name)
            slots.append(typed_slot(slot, parameter.type_name, parameter.dtype))
        return tuple(slots)

    def missing_code(self, binary: Binary, target: str) -> str | None:
        if binary.select(target):
            return None
        return (
            f"has code for {', '.join(binary.targets) or 'no device'}, but this device is {target}: "
            f"build it with --offload-arch={target.partition(':')[0]}"
        )

    def argument_size(self, call: Call, logged: LaunchRecord) -> int | None:
        if self.shim.entry_of(call).variety == Passing.STAGED:
            return int(call.size)
        if call.params or words_at(call.extra, 1) != [EXTRA_BUFFER]:
            return None
        _, _, key = words_at(call.extra, 3)
        place = word_at(call.extra + 24) if key == EXTRA_SIZE else 0
        return word_at(place) if place else None

    def is_per_thread(self, stream: int) -> bool:
        return stream == PER_THREAD_STREAM

    def was_captured(self, call: Call) -> bool:
        """See find_captured_node in native/handlers/graphs.c."""
        return bool(call.node or call.out)

    def variables(self, image: Image, call: Call, number: int) -> dict[str, tuple[int, int]]:
        if not image.variables:
            return {}
        found = Upcall()
        self.shim.agent.find_code(call, found)
        if not found.binary:
            return {}
        addresses = ((each, self._variable(self.device(number), found, each.name)) for each in image.variables)
        return {variable.name: (address, variable.size) for variable, address in addresses if address}

    def _variable(self, device: HipDevice, upcall: Upcall, name: str) -> int | None:
        binary = upcall.binary.contents
        with suppress(CallFailed):
            if binary.form == Source.FAT_BINARY:
                symbol = self.shim.agent.host_variable(upcall.binary, name.encode())
                return device.result("hipGetSymbolAddress", ..., symbol) if symbol else None
            if binary.id not in self._libraries:
                return device.variable(binary.handle, name)
            if device.call.has("hipLibraryGetGlobal"):
                return device.result("hipLibraryGetGlobal", ..., ctypes.c_uint64(), binary.handle, name.encode())
        return None

    def show_function(self, node_parameters: int, function: int) -> None:
        ctypes.c_uint64.from_address(node_parameters + _NODE_FUNCTION_AT).value = function

    def machine_targets(self) -> list[str]:
        return machine_targets(self.here)


def _registered(wrapper: int, library: Path | None) -> Binary:
    magic, _, image, bundle_index = _WRAPPER.unpack(_read_memory(wrapper, 0, _WRAPPER.size))
    read = partial(_read_memory, image)
    if magic == _KPACK_WRAPPER:
        return binaries.parse_kpack(read, library or "", bundle_index)
    return binaries.parse_pointer(read, library)


def _read_memory(start: int, offset: int, size: int) -> bytes:
    """Through the kernel, so that a corrupt size gives an error instead of ending the application."""
    try:
        with open("/proc/self/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, start + offset)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot read the image at {start:#x}, offset {offset:#x}: {error}") from None
