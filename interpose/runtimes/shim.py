"""The shim's structs and forms, as ctypes sees them. The headers in native/ explain the fields.

tests/unit/runtimes/test_shim_mirror.py holds every layout and value here against those headers.
"""

from __future__ import annotations

import ctypes
from ctypes import CFUNCTYPE, POINTER, PYFUNCTYPE, c_bool, c_char_p, c_int32, c_uint32, c_uint64, py_object
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

from interpose.errors import Error
from interpose.model.memory import MEMORY_KINDS, Allocation

RUNTIMES = ("hip", "cann")
NEVER_WANTED = (1 << 64) - 1
TENSOR_RANK_LIMIT, TENSOR_LIMIT = 8, 512
MOST_DEVICES = 64

Passing = IntEnum("Passing", "POINTERS STAGED HOST DEVICE EX HANDLE BUILT OPAQUE GRAPH")
Source = IntEnum("Source", "FAT_BINARY POINTER BYTES DESCRIPTOR FILE")
GraphChange = IntEnum(
    "GraphChange",
    "CLONE INSTANTIATE UPDATE DESTROY SET_CHILD REMOVE_NODE ENABLE_NODE READ_NODE "
    "BEGIN_GROUP END_GROUP BEGIN_UPDATE END_CAPTURE BEGIN_CAPTURE RESUME_CAPTURE BIND_STREAM",
)
Task = IntEnum(
    "Task",
    "COPY FILL OTHER_COPY OTHER_WORK RECORD WAIT_EVENT WAIT_STREAM TIME_EVENTS RESET_EVENT NOTIFY WAIT_NOTIFY "
    "WAIT_VALUE WRITE_VALUE CALLBACK MAY_WAIT SHARE_EVENT GRAPH_NODE DESTROY_EVENT DESTROY_STREAM",
    start=32,
)
HOST_SYMBOL, BY_KEY, BY_NAME, PER_THREAD, WORK_ITEMS, WHOLE_DEVICE, GUARDABLE, ON_STREAM = (
    1 << n for n in range(8, 16)
)
PER_THREAD_STREAM = 2


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


def _words(names: str) -> list[tuple[str, Any]]:
    return _fields(c_uint64, names)


def _with_anonymous(*members: Any) -> tuple[list[str], list[tuple[str, Any]]]:
    """`_anonymous_` and `_fields_`, from members that are either (name, type) or, as in C, a bare struct or union."""
    fields = [(f"_{n}", member) if isinstance(member, type) else member for n, member in enumerate(members)]
    return [name for name, _ in fields if name.startswith("_")], fields


def _nested(base: type, *members: Any) -> type:
    anonymous, fields = _with_anonymous(*members)
    return type("Anonymous", (base,), {"_anonymous_": anonymous, "_fields_": fields})


_struct, _union = partial(_nested, ctypes.Structure), partial(_nested, ctypes.Union)


class _EntryPoint(ctypes.Structure):
    _fields_ = (("name", c_char_p), *_words("handle forward by_handle"), *_fields(c_uint32, "runtime form"))


_LAUNCH = _struct(
    *_fields(c_uint32 * 3, "grid block"),
    *_words("shared_memory params extra"),
    _union(*_words("args args_ex")),
    *_words("placeholders placeholder_count launch_options"),
    _union(
        _struct(*_words("grid_reference block_reference")),
        _struct(("launches", c_uint64), ("launch_count", c_uint32)),
        _struct(("attributes", c_uint64), ("other_attribute_count", c_uint32)),
        _struct(("config", c_uint64), ("option_count", c_uint32)),
        _struct(*_words("start_event stop_event")),
        *_words("names node_params"),
    ),
)


class Call(ctypes.Structure):
    _anonymous_, _fields_ = _with_anonymous(
        *_words("entry real caller"),
        _union(*_words("function launched_binary launched_graph")),
        *_words("stream graph node args_handle"),
        ("name", c_char_p),
        *_words("key size out"),
        _union(
            _LAUNCH,
            _struct(*_words("value offset parameter buffer host_input_size size_words"), ("dfx_word_count", c_uint32)),
            _struct(*_words("binary image descriptor load_options variable"), ("capacity", c_uint32)),
            _struct(*_words("source_graph child_graph"), ("enabled", c_uint32)),
            _struct(
                *_words("address out_size out_pitch height"),
                _union(
                    ("external_buffer", c_uint64),
                    ("extent", c_uint64 * 3),
                    ("ipc_handle", c_uint64 * 8),
                    _struct(*_words("shared_handle list list_length"), ("option", c_uint32)),
                ),
            ),
            _struct(
                *_words("shape strides rank"),
                ("storage_offset", ctypes.c_int64),
                *_words("storage tensor members"),
                *_fields(c_uint32, "dtype format"),
            ),
            _struct(
                *_words("destination source"),
                ("direction", c_uint32),
                _union(
                    _struct(*_words("destination_pitch source_pitch rows")),
                    _struct(("pitched", c_uint64 * 4), ("box", c_uint64 * 3)),
                ),
            ),
            ("event", c_uint64),
            ("peer", c_uint32),
        ),
        ("unread", c_uint64 * 8),
    )

    @property
    def result(self) -> int:
        """What the runtime stored through `out`."""
        return word_at(self.out) if self.out else 0


class NativeBinary(ctypes.Structure):
    _fields_ = (
        *_words("id data size origin"),
        ("path", c_char_p),
        ("handle", c_uint64),
        *_fields(c_uint32, "runtime form magic"),
        *_words("sources variables alias"),
        ("seen_by_python", c_bool),
    )


class NativeSource(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("key", c_uint64), ("by_key", c_uint32), *_words("binary handle next"))


class Plan(ctypes.Structure):
    _fields_ = (
        *_fields(c_uint32, "kernel parameter_count parameters_size sync_slot_size"),
        ("parameters", POINTER(c_uint32)),
        ("enter", py_object),
        *_words("launches next_wanted"),
        ("keeps_captures", c_uint32),
    )


class AllocationRecord(ctypes.Structure):
    _fields_ = (
        *_words("serial address size allocated_at freed_at"),
        ("guard", c_uint32),
        ("device", ctypes.c_int16),
        *_fields(ctypes.c_uint8, "kind runtime"),
    )

    def decoded(self) -> Allocation:
        kind = MEMORY_KINDS[self.kind]
        guard = 0 if kind == "mapped" else self.guard  # those of imported memory belong to its owner's hooks
        return Allocation(self.serial, self.address, self.size, kind, self.device, guard, self.freed_at != 0)


class GraphStep(ctypes.Structure):
    _fields_ = (*_words("index ordinal"), *_fields(c_uint32, "position is_wanted"))


class GraphReference(ctypes.Structure):
    _fields_ = (*_words("start end"), *_fields(c_uint32, "graph count"), ("running", c_uint64))


class Upcall(ctypes.Structure):
    _fields_ = (
        ("call", POINTER(Call)),
        *_fields(c_int32, "device status"),
        ("binary", POINTER(NativeBinary)),
        ("source", POINTER(NativeSource)),
        *_words("plan arguments ordinal size_words dfx_words dfx_word_count"),
        *_fields(c_uint32, "skip edited"),
        ("record", c_uint64),
        ("steps", POINTER(GraphStep)),
        *_fields(c_uint32, "step_count kernel_count position had_disabled_nodes missed_change"),
        ("allocation", AllocationRecord),
    )


class WorkerCall(ctypes.Structure):
    _fields_ = (
        ("function", c_uint64),
        ("arguments", c_uint64 * 6),
        *_words("runtime device timeout result"),
        ("timed_out", c_bool),
    )


class Callers(ctypes.Structure):
    _fields_ = (
        ("python_thread", c_uint64),
        ("python_version", c_char_p),
        ("unloads", c_uint64),
        ("count", c_uint64),
        ("addresses", c_uint64 * 64),
    )


class TensorDescription(ctypes.Structure):
    _fields_ = (
        *_words("handle list storage allocation"),
        ("offset", ctypes.c_int64),
        *_fields(c_uint32, "thread dtype format rank has_strides"),
        *_fields(ctypes.c_int64 * TENSOR_RANK_LIMIT, "shape strides"),
    )


class Agent(ctypes.Structure):
    # CFUNCTYPE lets go of the GIL, which whatever may wait for the loader or a device must.
    _fields_ = (
        *_words("own_size upcall_size call_size"),
        ("entries", POINTER(_EntryPoint)),
        ("entry_count", c_uint64),
        ("runtime_function", CFUNCTYPE(c_uint64, c_char_p)),
        ("run_on_worker", CFUNCTYPE(c_bool, POINTER(WorkerCall))),
        ("append_record", PYFUNCTYPE(None, c_char_p)),
        ("note_hook", PYFUNCTYPE(None, c_char_p)),
        ("find_allocation", PYFUNCTYPE(c_bool, c_uint64, c_bool, POINTER(AllocationRecord))),
        ("is_accessible", PYFUNCTYPE(c_bool, c_uint64, c_int32)),
        ("find_pointers", PYFUNCTYPE(c_uint64, c_uint64, c_uint64, c_uint64)),
        ("library_around", CFUNCTYPE(c_char_p, c_uint64)),
        ("gave_cann_code", CFUNCTYPE(c_bool, c_uint64)),
        ("find_code", PYFUNCTYPE(None, POINTER(Call), POINTER(Upcall))),
        ("host_variable", PYFUNCTYPE(c_uint64, POINTER(NativeBinary), c_char_p)),
        ("take_released_kernel", PYFUNCTYPE(c_uint64)),
        ("list_graph_nodes", CFUNCTYPE(c_uint64, c_uint64, c_uint64, c_uint64)),
        ("find_callers", CFUNCTYPE(None, POINTER(Callers))),
        ("announce_block", CFUNCTYPE(None, c_uint64, c_uint64, c_uint64)),
        ("has_peer_access", PYFUNCTYPE(c_bool, c_uint32, c_uint32)),
        ("list_tensors", PYFUNCTYPE(c_uint64, POINTER(TensorDescription), POINTER(c_uint32))),
        *_fields(py_object, "open_process plan load unload lookup_failed reset exit"),
        *_fields(py_object, "graph_change graph_launch allocate free block operation"),
        *_fields(c_uint32, "watches_graphs trace wants_tensors saw_tensors storage_failed"),
        ("cann_faults", c_uint32 * MOST_DEVICES),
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
        # A checkout can have a shim that was built before its last update.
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

    def note_hook(self, name: str) -> None:
        self.agent.note_hook(name.encode(errors="replace"))

    def find_allocation(self, address: int, *, freed: bool = False) -> Allocation | None:
        found = AllocationRecord()
        return found.decoded() if self.agent.find_allocation(address, freed, found) else None


def word_at(address: int) -> int:
    return c_uint64.from_address(address).value


def words_at(address: int, count: int) -> list[int]:
    return list((c_uint64 * count).from_address(address)) if address else []
