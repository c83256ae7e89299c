"""The callers of the intercepted call."""

import ctypes
import os
from functools import cache

from interpose.agent.python_frames import python_frames
from interpose.model.launch import Frame
from interpose.runtimes.callers import OwnThread
from interpose.runtimes.shim import Callers, Shim

_WITH_LINK_MAP = 2


class _Symbol(ctypes.Structure):
    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_uint64),
        ("name", ctypes.c_char_p),
        ("at", ctypes.c_uint64),
    )


class _LinkMap(ctypes.Structure):
    _fields_ = (("bias", ctypes.c_uint64), ("path", ctypes.c_char_p))


def frames(shim: Shim, caller: int) -> tuple[Frame, ...]:
    """From a hook's own threads, and without unwind tables, only the direct caller is known."""
    found = Callers()
    shim.agent.find_callers(found)
    addresses = found.addresses[: found.count]
    native = addresses[addresses.index(caller) :] if caller in addresses else [caller]
    python = python_frames(found.python_thread, found.python_version) if found.python_version else []
    return (*(_frame(shim, address) for address in native), *python)


@cache
def _frame(shim: Shim, return_address: int) -> Frame:
    """The offset is the one that addr2line takes."""
    from interpose.binaries import demangle

    address, symbol, library = return_address - 1, _Symbol(), ctypes.POINTER(_LinkMap)()
    if not OwnThread(shim)("dladdr1", address, symbol, library, _WITH_LINK_MAP):
        return Frame("unknown", offset=address)
    path = os.fsdecode(library.contents.path) or os.path.realpath("/proc/self/exe")
    return Frame(path, demangle(os.fsdecode(symbol.name)) if symbol.name else None, None, address - library[0].bias)
