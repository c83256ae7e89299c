"""The shim's structs and forms, as ctypes sees them. The headers in native/ explain the fields."""

from __future__ import annotations

import ctypes
from ctypes import CFUNCTYPE, POINTER, PYFUNCTYPE, c_bool, c_char_p, c_int32, c_uint32, c_uint64, py_object
from enum import IntEnum
from typing import Any, NamedTuple

from interpose.errors import Error
from interpose.model.memory import MEMORY_KINDS, Allocation

RUNTIMES = ("hip", "cann")
NEVER_WANTED = (1 << 64) - 1

Passing = IntEnum("Passing", "POINTERS STAGED HOST DEVICE EX HANDLE BUILT OPAQUE GRAPH")
Source = IntEnum("Source", "FAT_BINARY POINTER BYTES DESCRIPTOR FILE")
GraphChange = IntEnum(
    "GraphChange",
    "CLONE INSTANTIATE UPDATE DESTROY SET_CHILD REMOVE_NODE ENABLE_NODE READ_NODE "
    "BEGIN_GROUP END_GROUP BEGIN_UPDATE END_CAPTURE",
)
HOST_SYMBOL, BY_KEY, BY_NAME, PER_THREAD, WORK_ITEMS, WHOLE_DEVICE, GUARDABLE, ON_STREAM = (
    1 << n for n in range(8, 16)
)
PER_THREAD_STREAM = 2


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class _EntryPoint(ctypes.Structure):
    _fields_ = (("name", c_char_p), *_fields(c_uint64, "handle forward by_handle"), *_fields(c_uint32, "runtime form"))


class Call(ctypes.Structure):
    _fields_ = (
        *_fields(c_uint64, "entry real caller function handle graph stream data details"),
        ("name", c_char_p),
        *_fields(c_uint64, "params extra out out_size key size count shared_memory"),
        *_fields(c_uint32 * 3, "grid block"),
        ("unread", c_uint64 * 8),
    )

    @property
    def result(self) -> int:
        """What the runtime stored through `out`."""
        return word_at(self.out) if self.out else 0


class NativeBinary(ctypes.Structure):
    _fields_ = (
        *_fields(c_uint64, "id data size origin"),
        ("path", c_char_p),
        ("handle", c_uint64),
        *_fields(c_uint32, "runtime form magic"),
    )


class NativeSource(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("key", c_uint64), ("by_key", c_uint32))


class Plan(ctypes.Structure):
    _fields_ = (
        *_fields(c_uint32, "kernel parameter_count parameters_size sync_slot_size"),
        ("parameters", POINTER(c_uint32)),
        ("enter", py_object),
        *_fields(c_uint64, "launches next_wanted"),
    )


class AllocationRecord(ctypes.Structure):
    _fields_ = (
        *_fields(c_uint64, "serial address size allocated_at freed_at"),
        ("guard", c_uint32),
        ("device", ctypes.c_int16),
        *_fields(ctypes.c_uint8, "kind runtime"),
    )

    def decoded(self) -> Allocation:
        kind = MEMORY_KINDS[self.kind]
        return Allocation(self.serial, self.address, self.size, kind, self.device, self.guard, self.freed_at != 0)


class Upcall(ctypes.Structure):
    _fields_ = (
        ("call", POINTER(Call)),
        *_fields(c_int32, "device status"),
        ("binary", POINTER(NativeBinary)),
        ("source", POINTER(NativeSource)),
        *_fields(c_uint64, "plan arguments ordinal size_words dfx_words dfx_word_count dfx_index"),
        *_fields(c_uint32, "skip edited"),
        ("allocation", AllocationRecord),
    )


class WorkerCall(ctypes.Structure):
    _fields_ = (
        ("function", c_uint64),
        ("arguments", c_uint64 * 6),
        *_fields(c_uint64, "runtime device timeout result"),
    )


class Callers(ctypes.Structure):
    _fields_ = (
        ("python_thread", c_uint64),
        ("python_version", c_char_p),
        ("count", c_uint64),
        ("addresses", c_uint64 * 64),
    )


class Agent(ctypes.Structure):
    # CFUNCTYPE lets go of the GIL, which whatever may wait for the loader or a device must.
    _fields_ = (
        *_fields(c_uint64, "own_size upcall_size call_size"),
        ("entries", POINTER(_EntryPoint)),
        ("entry_count", c_uint64),
        ("runtime_function", CFUNCTYPE(c_uint64, c_char_p)),
        ("run_on_worker", CFUNCTYPE(c_bool, POINTER(WorkerCall))),
        ("append_record", PYFUNCTYPE(None, c_char_p)),
        ("find_allocation", PYFUNCTYPE(c_bool, c_uint64, c_bool, POINTER(AllocationRecord))),
        ("find_pointers", PYFUNCTYPE(c_uint64, c_uint64, c_uint64, c_uint64)),
        ("library_around", CFUNCTYPE(c_char_p, c_uint64)),
        ("gave_cann_code", CFUNCTYPE(c_bool, c_uint64)),
        ("find_code", PYFUNCTYPE(None, POINTER(Call), POINTER(Upcall))),
        ("host_variable", PYFUNCTYPE(c_uint64, POINTER(NativeBinary), c_char_p)),
        ("forget_plans", PYFUNCTYPE(None)),
        ("find_callers", CFUNCTYPE(None, POINTER(Callers))),
        ("has_peer_access", PYFUNCTYPE(c_bool, c_uint32, c_uint32)),
        *_fields(py_object, "open_process plan load unload lookup_failed graph_change reset exit allocate free"),
        *_fields(c_uint32, "trace storage_failed cann_fault"),
        ("folder", ctypes.c_char * 4096),
    )


class Entry(NamedTuple):
    """One line of native/calls.def."""

    name: str
    runtime: str
    form: int
    address: int

    @property
    def variety(self) -> int:
        return self.form & 0xFF


class Shim:
    def __init__(self, address: int) -> None:
        self.agent = agent = Agent.from_address(address)
        if [agent.own_size, agent.upcall_size, agent.call_size] != [*map(ctypes.sizeof, (Agent, Upcall, Call))]:
            raise Error("the shim was built from another version of interpose: install it again")
        self.entries = [
            Entry(entry.name.decode(), RUNTIMES[entry.runtime], entry.form, ctypes.addressof(entry))
            for entry in agent.entries[: agent.entry_count]
        ]
        self._by_address = {entry.address: entry for entry in self.entries}
        self._functions: dict[str, int] = {}

    def entry_of(self, call: Call) -> Entry:
        return self._by_address[call.entry]

    def stream_of(self, call: Call) -> int:
        return call.stream or (PER_THREAD_STREAM if self.entry_of(call).form & PER_THREAD else 0)

    def function(self, name: str) -> int:
        """The address of a function of a loaded runtime, or 0."""
        if not self._functions.get(name):
            self._functions[name] = self.agent.runtime_function(name.encode())
        return self._functions[name]

    def redirect(self, call: Call, name: str) -> None:
        """Have the shim make another of its calls, with the same fields."""
        call.entry = next(entry.address for entry in self.entries if entry.name == name)
        call.real = self.function(name)

    def find_allocation(self, address: int, *, freed: bool = False) -> Allocation | None:
        found = AllocationRecord()
        return found.decoded() if self.agent.find_allocation(address, freed, found) else None


def word_at(address: int) -> int:
    return c_uint64.from_address(address).value


def words_at(address: int, count: int) -> list[int]:
    return list((c_uint64 * count).from_address(address)) if address else []
