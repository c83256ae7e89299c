"""CANN inside an application."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from interpose import binaries
from interpose.binaries import Binary, Image, KernelCode
from interpose.caching import cached_property
from interpose.errors import InputError, Unavailable
from interpose.model.record import ArgumentBlock, LaunchRecord
from interpose.model.slots import WORD, Slot
from interpose.model.tensors import Source as TensorSource
from interpose.runtimes.adapter import Adapter
from interpose.runtimes.callers import OwnThread, Worker
from interpose.runtimes.cann import limits, pages, sizes
from interpose.runtimes.cann.device import CannDevice
from interpose.runtimes.cann.slots import lay_out
from interpose.runtimes.shim import (
    BY_KEY,
    HOST_SYMBOL,
    Call,
    Entry,
    NativeBinary,
    Passing,
    Shim,
    Source,
    Upcall,
    words_at,
)

_CONTEXT_LEVEL = 1
_BATCH_MODE = 1  # all blocks start together
_MAGIC_PLAIN_AICPU = 0xABCEED51  # the shim also gives it to code that is loaded in a CPU kernel mode


class ContextWorker(Worker):
    """A failed call also becomes its context's last error, which the application's threads share with ours."""

    def __call__(self, name: str, *arguments: Any) -> int:
        here = OwnThread(self._shim)
        was_clear = here.has("rtPeekAtLastError") and not here("rtPeekAtLastError", _CONTEXT_LEVEL)
        status = super().__call__(name, *arguments)
        if status and was_clear and here("rtPeekAtLastError", _CONTEXT_LEVEL) == status:
            here("rtGetLastError", _CONTEXT_LEVEL)
        return status


class ApplicationDevice(CannDevice):
    def __init__(self, call: Worker, number: int) -> None:
        super().__init__(call, number)
        self.binaries: dict[tuple[str, int], int] = {}  # ours, by code hash and by how a launch names its kernel
        self.stubs: dict[tuple[int, str], ctypes.Array[ctypes.c_char]] = {}

    @cached_property
    def pause_stream(self) -> int:
        """It lets paused graphs go on."""
        return self.result("rtStreamCreate", ..., 0)

    @cached_property
    def graph_stream(self) -> int:
        """For paused graphs that the application launches without a stream."""
        return self.result("rtStreamCreate", ..., 0)


class CannAdapter(Adapter):
    name = "cann"
    block_size = 32

    def __init__(self, shim: Shim, timeout: float) -> None:
        super().__init__(shim, timeout)
        self._devices: dict[int, ApplicationDevice] = {}
        self._soc: str | None = None
        self._retired: list[ApplicationDevice] = []  # the runtime may still know their stubs' addresses

    def device(self, number: int) -> ApplicationDevice:
        context = ctypes.c_uint64()
        if number < 0 or self.here("rtCtxGetCurrent", context) or not context.value:
            raise Unavailable("this thread has not set a device")
        if context.value not in self._devices:
            worker = ContextWorker(self.shim, "cann", context.value, self.timeout)
            self._devices[context.value] = ApplicationDevice(worker, number)
        return self._devices[context.value]

    def target(self, number: int) -> str | None:
        if self._soc is None:
            with suppress(Unavailable):
                self._soc = CannDevice(self.here, number).target
        return self._soc

    def reset(self) -> None:
        for device in self._devices.values():
            device.was_reset = True
        self._retired += [device for device in self._devices.values() if device.stubs]
        self._devices.clear()

    def reader(self, binary: NativeBinary, library: str | None) -> Callable[[], Binary]:
        if binary.magic == _MAGIC_PLAIN_AICPU:
            raise InputError("it is an AI CPU kernel, which is not decoded")
        if binary.form == Source.FILE:
            parsed = binaries.parse(Path(library or "").read_bytes(), library)  # with the .json, which may go too
            return lambda: parsed
        if not binary.data:
            raise InputError(f"its {binary.size:,} bytes could not be copied")
        return partial(binaries.parse, ctypes.string_at(binary.data, binary.size), None, binary.magic)

    def choose_image(self, binary: Binary, target: str | None) -> Image:
        return binary.images[0]

    def ask_name(self, entry: Entry, function: int, device: int) -> str | None:
        if entry.form & (HOST_SYMBOL | BY_KEY) or not function:
            return None
        name = ctypes.create_string_buffer(1024)
        self.device(device).check("rtsFuncGetName", function, len(name), name)
        return name.value.decode(errors="backslashreplace")

    def slots(self, code: KernelCode | None, block: ArgumentBlock, entry: Entry, upcall: Upcall) -> tuple[Slot, ...]:
        described: Mapping[int, sizes.SlotSize] = {}
        with suppress(InputError):
            described = sizes.from_size_words(_size_words(upcall))
        is_stub_call = (entry.variety == Passing.EX or entry.name.endswith("WithHostArgs")) and not block.patches
        addresses = _RuntimeAddresses(self, upcall.device, is_stub_call)
        return lay_out(code, block, entry.variety == Passing.HANDLE, described, addresses)

    def argument_size(self, call: Call, logged: LaunchRecord) -> int | None:
        if self.shim.entry_of(call).variety in (Passing.POINTERS, Passing.OPAQUE) or not logged.argument_size:
            return None
        # On the device, the parameters may be followed by data that they point to. So the size says nothing.
        if logged.device_address:
            return None
        return logged.arguments.parameters_end if logged.arguments.patches else logged.argument_size

    def cores_for(self, code: KernelCode, attributes: Mapping[str, int], device: int) -> int | None:
        kind = limits.synchronised_cores(code, attributes.get("schedule_mode") == _BATCH_MODE)
        # On a 310P, the AI Cores can run vector kernels too.
        return None if kind is None or "310P" in (self.target(device) or "") else self.device(device).cores(kind)

    def page_size(self, call: Call, size: int) -> int:
        return pages.page_size(self.shim.entry_of(call).name, call.option, size)

    def tensor_sources(self, code: KernelCode | None, upcall: Upcall) -> list[TensorSource]:
        from interpose.runtimes.cann.tensors import ExceptionInfo

        ring = words_at(upcall.dfx_words, upcall.dfx_word_count)
        return [ExceptionInfo(code, _size_words(upcall), ring)]


class _RuntimeAddresses(NamedTuple):
    """Asking the device starts a thread, so it is asked only about a word that could be one of its own addresses."""

    adapter: CannAdapter
    device: int
    is_stub_call: bool

    def is_sync(self, word: int) -> bool | None:
        if word >> 32 == 0 or self.adapter.shim.find_allocation(word):
            return False if word else None
        with suppress(Unavailable):
            return word == self.adapter.device(self.device).sync_address
        return None

    def is_overflow(self, word: int) -> bool:
        if allocation := self.adapter.shim.find_allocation(word):  # generated stubs allocate their own
            return allocation.size == WORD and self.is_stub_call
        with suppress(Unavailable):
            return word >> 32 != 0 and word == self.adapter.device(self.device).overflow_address
        return False


def _size_words(upcall: Upcall) -> list[int]:
    head = words_at(upcall.size_words, 2)
    return words_at(upcall.size_words, min(2 + (head[1] & 0xFFFFFFFF), sizes.MOST_SIZE_WORDS)) if head else []
