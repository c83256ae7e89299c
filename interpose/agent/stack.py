"""The native callers of the intercepted call."""

import ctypes
import os
from functools import cache
from typing import Any

from interpose.model.launch import Frame
from interpose.runtimes.callers import OwnThread

_DEPTH = 256
_FRAMES_KEPT = 48


class _Symbol(ctypes.Structure):
    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_uint64),
        ("name", ctypes.c_char_p),
        ("at", ctypes.c_uint64),
    )


def frames(here: OwnThread, caller: int) -> tuple[Frame, ...]:
    """On a spare stack the unwinder cannot reach the application, and only the direct caller is known."""
    buffer: Any = (ctypes.c_uint64 * _DEPTH)()
    addresses = buffer[: here("backtrace", buffer, _DEPTH)]
    callers = addresses[addresses.index(caller) :] if caller in addresses else [caller]
    return tuple(_frame(here, address) for address in callers[:_FRAMES_KEPT])


@cache
def _frame(here: OwnThread, address: int) -> Frame:
    from interpose.binaries import demangle

    symbol = _Symbol()
    if not here("dladdr", address - 1, symbol):
        return Frame("unknown", offset=address)
    name = demangle(os.fsdecode(symbol.name)) if symbol.name else None
    return Frame(os.fsdecode(symbol.file), name, offset=address - 1 - symbol.base)
