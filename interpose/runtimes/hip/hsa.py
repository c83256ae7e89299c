"""Asks the layer beneath HIP, for when HIP itself cannot be entered or does not say."""

import ctypes
import struct

from interpose.runtimes.callers import OwnThread
from interpose.runtimes.device import Caller

_VISITOR = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_uint64, ctypes.c_void_p)
_AGENT_KIND, _GPU, _ISA_NAME = 17, 1, 1
_EVENT = struct.Struct("<I12xQ")  # of hsa_amd_event_t, the type and a memory fault's address
_MEMORY_FAULT, _NOT_HANDLED = 0, 0x1000
_ADD_HANDLER = "hsa_amd_register_system_event_handler"
_watchers: list[object] = []  # a handler cannot be taken back


class FaultWatcher:
    """HIP 7 turns a memory fault into an error code, and tells no one its address. For a process of our own."""

    def __init__(self, call: Caller) -> None:
        import threading

        self._address: int | None = None
        self._arrived = threading.Event()
        _watchers.append(handler := _VISITOR(self._note))
        if not call.has(_ADD_HANDLER) or call(_ADD_HANDLER, ctypes.cast(handler, ctypes.c_void_p).value, None):
            self._arrived.set()

    def address(self) -> int | None:
        self._arrived.wait(1)  # HIP's own handler comes first
        return self._address

    def _note(self, event: int, _data: None) -> int:
        kind, address = _EVENT.unpack(ctypes.string_at(event, _EVENT.size))
        if kind == _MEMORY_FAULT and not self._arrived.is_set():
            self._address = address
            self._arrived.set()
        return _NOT_HANDLED


def machine_targets(call: OwnThread) -> list[str]:
    targets = []
    for agent in _items(call, "hsa_iterate_agents"):
        kind, name = ctypes.c_uint32(), ctypes.create_string_buffer(1024)
        call("hsa_agent_get_info", agent, _AGENT_KIND, kind)
        isas = _items(call, "hsa_agent_iterate_isas", agent) if kind.value == _GPU else []
        if isas and call("hsa_isa_get_info_alt", isas[0], _ISA_NAME, name) == 0:
            targets.append(name.value.decode(errors="replace").partition("--")[2])
    return targets


def _items(call: OwnThread, iterate: str, *arguments: int) -> list[int]:
    items: list[int] = []

    def collect(item: int, _data: None) -> int:
        items.append(item)
        return 0

    visitor = _VISITOR(collect)
    call(iterate, *arguments, ctypes.cast(visitor, ctypes.c_void_p).value, None)
    return items
