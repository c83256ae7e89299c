"""The callers of the intercepted call."""

import ctypes
import os
from contextlib import suppress
from functools import lru_cache

from interpose.agent.python_frames import python_frames
from interpose.model.frames import Frame, file_identity
from interpose.runtimes.callers import OwnThread, SymbolInfo
from interpose.runtimes.shim import Callers, Shim

_WITH_LINK_MAP = 2


class _NativeFrame(Frame):
    """Hooks may unpack a frame's four fields, so this is no fifth one."""

    file_id: str | None = None


class _LinkMap(ctypes.Structure):
    _fields_ = (("bias", ctypes.c_uint64), ("path", ctypes.c_char_p))


def frames(shim: Shim, caller: int) -> tuple[Frame, ...]:
    """From a hook's own threads, and without unwind tables, only the direct caller is known."""
    found = Callers()
    shim.agent.find_callers(found)
    addresses = found.addresses[: found.count]
    native = addresses[addresses.index(caller) :] if caller in addresses else [caller]
    python = python_frames(found.python_thread, found.python_version) if found.python_version else []
    return (*(_frame(shim, address, found.unloads) for address in native), *python)


@lru_cache(1 << 16)
def _frame(shim: Shim, return_address: int, unloads: int) -> Frame:
    """The offset is the one that addr2line takes. After an unload, another library may be at the same address."""
    from interpose.binaries import demangle

    address, symbol, library = return_address - 1, SymbolInfo(), ctypes.POINTER(_LinkMap)()
    if not OwnThread(shim)("dladdr1", address, symbol, library, _WITH_LINK_MAP):
        return Frame("unknown", offset=address)
    path = os.fsdecode(library.contents.path) or os.path.realpath("/proc/self/exe")
    function = demangle(os.fsdecode(symbol.name)) if symbol.name else None
    frame = _NativeFrame(path, function, None, address - library[0].bias)
    frame.file_id = _mapped_identity(symbol.base, unloads)
    return frame


@lru_cache(1 << 10)
def _mapped_identity(base: int, _unloads: int) -> str | None:
    """The kernel adds " (deleted)" to the name of a file that was built again since it was loaded. That gives None."""
    with suppress(OSError), open("/proc/self/maps", "rb") as maps:
        for line in maps:
            if line.startswith(b"%08x-" % base):
                return file_identity(os.fsdecode(line.rstrip(b"\n").split(maxsplit=5)[-1]))
    return None
