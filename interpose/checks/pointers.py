"""Before a launch, finds pointer arguments into freed memory, ordinary host memory or another device's memory."""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import interpose
from interpose import Check, Memory

_WORD = 8
_MOST_REMEMBERED = 1 << 14
_LIBC = ctypes.CDLL("libc.so.6")
_PLAUSIBLE = range(1 << 16, 1 << 56)


class _Free(NamedTuple):
    site: str
    to_a_pool: bool  # the runtime then still knows the address


class _Capture(NamedTuple):
    site: str
    allocations: dict[int, interpose.Allocation]  # by the address that an argument had
    operands: set[int]  # the addresses that a framework knew as the operator's tensors


class _Candidate(NamedTuple):
    name: str
    address: int
    is_argument: bool = False
    may_be_padding: bool = False


class Pointers:
    def __init__(self, options: interpose.Options) -> None:
        options.allow("dump")
        self._check = Check("pointers", options, self._examine, dumps_in_advance=False, sees_captures=True)
        self._frees: OrderedDict[int, _Free] = OrderedDict()  # by serial
        self._owners: OrderedDict[int, str] | None = None  # by serial, once there is a graph: where it was allocated
        self._device_pages: set[int] = set()  # of memory that the application did not allocate by a call we see

    def on_free(self, call: interpose.AllocationCall) -> None:
        if call.allocation:
            self._frees[call.allocation.serial] = _Free(call.call_site, call.call.endswith("Async"))
            if len(self._frees) > _MOST_REMEMBERED:
                self._frees.popitem(last=False)

    def on_allocate(self, call: interpose.AllocationCall) -> Iterator[None]:
        if self._owners is None:
            return
        yield
        if call.allocation:
            self._owners[call.allocation.serial] = call.call_site
            if len(self._owners) > _MOST_REMEMBERED:
                self._owners.popitem(last=False)

    def _note_capture(self, launch: interpose.Launch) -> None:
        self._owners = OrderedDict() if self._owners is None else self._owners
        found = {each.address: launch.memory.find(each.address) for each in _candidates(launch)}
        operands = {buffer.address for argument in launch.args for buffer in argument.buffers if buffer.role}
        launch.notes[self] = _Capture(launch.call_site, {address: it for address, it in found.items() if it}, operands)

    def _staleness(self, launch: interpose.Launch, address: int, now: interpose.Allocation) -> tuple[str, str] | None:
        """A program may map new memory at a graph's addresses on purpose."""
        capture = launch.notes.get(self)
        then = capture.allocations.get(address) if capture else None
        if not (capture and then and (free := self._frees.get(then.serial))) or now.kind == "mapped":
            return None
        owner = (self._owners and self._owners.get(now.serial)) or "an unknown place"
        return "stale", (
            f"points into {then.label}, which was freed at {free.site}, after the capture at {capture.site}; "
            f"the address is now in {now.label}, allocated at {owner}"
        )

    def _examine(self, launch: interpose.Launch) -> None:
        if launch.captured:
            self._note_capture(launch)
            return
        capture = launch.notes.get(self)
        for candidate in _candidates(launch):
            if candidate.address not in _PLAUSIBLE:
                continue
            if not (problem := self._problem(launch, candidate)):
                self._examine_block(launch, candidate)
                continue
            if not candidate.may_be_padding or (capture and candidate.address in capture.operands):
                self._check.report(launch, candidate.name, *problem)
            elif self._check.is_first(launch, "padding"):
                launch.warn(
                    f"pointers: launch #{launch.index} of {launch.kernel.label}: {candidate.name} {problem[1]}; that "
                    "word may be padding or unused, so declare the struct in [[kernel]] to make this a finding"
                )

    def _examine_block(self, launch: interpose.Launch, candidate: _Candidate) -> None:
        """A graph keeps using the blocks that were freed during its capture, so only plain launches are checked."""
        address = candidate.address
        block = None if launch.graph else launch.memory.find_block(address)
        if block is None or not block.freed:
            return
        buffers = [buffer for argument in launch.args for buffer in argument.buffers]
        is_operand = any(each.address == address and each.size_source == "tensor" for each in buffers)
        # PyTorch's own operators leave stale words in structs, and free a temporary as soon as its kernel is certain.
        if not is_operand and (candidate.may_be_padding or (launch.operator or "").startswith("aten::")):
            return
        text = f"points to offset {address - block.address:,} of {block.label}, which went back to the pool"
        if is_operand or all(each.address + each.size != address or not each.size for each in buffers):
            self._check.report(launch, candidate.name, "pooled", text)
        elif self._check.is_first(launch, candidate.name, "end"):
            launch.warn(
                f"pointers: launch #{launch.index} of {launch.kernel.label}: {candidate.name} {text}; another "
                "argument's tensor ends there, so it may only mark that end, and this is no finding"
            )

    def _problem(self, launch: interpose.Launch, candidate: _Candidate) -> tuple[str, str] | None:
        """Its kind, and a sentence on it."""
        memory, address = launch.memory, candidate.address
        allocation = memory.find(address, freed=True)
        if allocation and not allocation.freed:
            if launch.graph and (stale := self._staleness(launch, address, allocation)):
                return stale
            is_remote = allocation.kind == "device" and 0 <= allocation.device != launch.device
            if not is_remote or memory.has_peer_access(launch.device, allocation.device):
                return None
            return "device", (
                f"points into {allocation.label} on device {allocation.device}, but the kernel runs on device "
                f"{launch.device}, which has no peer access to it"
            )
        if memory.find(address - 1):  # the end of a range
            return None
        if allocation:
            # A free that no hook saw may have been captured, and then happens only when its graph runs.
            free = self._frees.get(allocation.serial)
            if free and (free.to_a_pool or not memory.ask_runtime(address)):
                offset = address - allocation.address
                capture = launch.notes.get(self)
                since = f", after the capture at {capture.site}" if capture and address in capture.allocations else ""
                return "freed", f"points to offset {offset:,} of {allocation.label}, freed at {free.site}{since}"
        # With XNACK a GPU can page in any host memory.
        if candidate.is_argument and "xnack+" not in (launch.target or "") and (kind := self._host(memory, address)):
            return "host", f"is {address:#x}, in ordinary host memory ({kind})"
        return None

    def _host(self, memory: Memory, address: int) -> str | None:
        """Cheapest question first: most such words are numbers, and a large process has thousands of mappings."""
        page = address - address % mmap.PAGESIZE
        if page in self._device_pages or not _is_mapped(page):
            return None
        if (kind := _host_mapping(address)) and not memory.ask_runtime(address):
            return kind
        if len(self._device_pages) >= _MOST_REMEMBERED:
            self._device_pages.clear()
        self._device_pages.add(page)
        return None


def _candidates(launch: interpose.Launch) -> Iterator[_Candidate]:
    for argument in launch.args:
        name, slot = argument.label, argument.slot
        if (data := argument.host_data) is not None:
            yield from (_Candidate(f"{name}+{at}", word) for at, word in _words(data) if slot.kind != "tiling")
        elif slot.layout is not None and not slot.is_pointer:
            yield from _fields(name, argument.typed)
        elif slot.size == _WORD and slot.is_pointer is not False:
            yield _Candidate(name, argument.value, is_argument=True)
        elif slot.size == _WORD and slot.dtype in (None, "uint64", "int64") and argument.value >> 32:
            yield _Candidate(name, argument.value)  # rocBLAS declares its pointers as numbers
        elif not slot.dtype:
            start = -slot.offset % _WORD
            for at, word in _words(argument.raw[start:]):
                yield _Candidate(f"{name}+{start + at}", word, may_be_padding=True)


def _words(data: bytes) -> Iterator[tuple[int, int]]:
    words = struct.unpack_from(f"<{len(data) // _WORD}Q", data)
    return zip(range(0, len(data), _WORD), words, strict=False)


def _fields(name: str, value: Any) -> Iterator[_Candidate]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _fields(f"{name}.{key}", inner)
    elif isinstance(value, list):
        for position, inner in enumerate(value):
            yield from _fields(f"{name}[{position}]", inner)
    elif isinstance(value, int):
        yield _Candidate(name, value)


def _is_mapped(page: int) -> bool:
    return bool(_LIBC.mincore(ctypes.c_void_p(page), ctypes.c_size_t(1), ctypes.create_string_buffer(1)) == 0)


def _host_mapping(address: int) -> str | None:
    """Drivers map device memory from a device file, or reserve its addresses with no access."""
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        extent, permissions, _, _, _, *path = os.fsdecode(line).split(maxsplit=5)
        start, end = (int(edge, 16) for edge in extent.split("-"))
        if start <= address < end:
            name = path[0] if path else "anonymous"
            is_device_file = name.startswith("/dev/") and not name.startswith(("/dev/shm/", "/dev/zero"))
            return name.strip("[]") if "r" in permissions and not is_device_file else None
    return None


def setup(options: interpose.Options) -> None:
    pointers = Pointers(options)
    interpose.on_allocate(pointers.on_allocate)
    interpose.on_free(pointers.on_free)
