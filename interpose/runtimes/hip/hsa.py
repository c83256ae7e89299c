"""Asks the layer beneath HIP, for when HIP itself cannot be entered."""

import ctypes

from interpose.runtimes.callers import OwnThread

_VISITOR = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_uint64, ctypes.c_void_p)
_AGENT_KIND, _GPU, _ISA_NAME = 17, 1, 1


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
