"""Our two ways to call the application's runtime."""

from __future__ import annotations

import copy
import ctypes
from functools import cache
from typing import Any

from interpose.errors import Unavailable
from interpose.runtimes.device import TimedOut, as_word
from interpose.runtimes.shim import RUNTIMES, Shim, WorkerCall

_A_YEAR = 365 * 24 * 3600
_abandoned: list[object] = []  # the arguments of calls that may still be running


@cache
def _prototype(count: int, result: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *[ctypes.c_uint64] * count)


class SymbolInfo(ctypes.Structure):
    """What dladdr fills in."""

    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_uint64),
        ("name", ctypes.c_char_p),
        ("at", ctypes.c_uint64),
    )


class OwnThread:
    """Only for calls that cannot fail or block: a failure would become the application's last error."""

    def __init__(self, shim: Shim) -> None:
        self._shim = shim

    def has(self, name: str) -> bool:
        return bool(self._shim.function(name))

    def __call__(self, name: str, *arguments: Any) -> int:
        return int(self.returning(ctypes.c_int32, name, *arguments))

    def without_deadline(self) -> OwnThread:
        return self

    def returning(self, result: Any, name: str, *arguments: Any) -> Any:
        return _prototype(len(arguments), result)(self._address(name))(*map(as_word, arguments))

    def _address(self, name: str) -> int:
        if not (address := self._shim.function(name)):
            raise Unavailable(f"this version of the runtime has no {name}")
        return address


class Worker(OwnThread):
    """Calls from a second thread (see native/python/worker.h). `selector` is a HIP device or a CANN context."""

    def __init__(self, shim: Shim, runtime: str, selector: int, timeout: float) -> None:
        super().__init__(shim)
        self._place = (RUNTIMES.index(runtime), selector)
        self.timeout = timeout

    def without_deadline(self) -> Worker:
        patient = copy.copy(self)
        patient.timeout = _A_YEAR
        return patient

    def __call__(self, name: str, *arguments: Any) -> int:
        call = WorkerCall(self._address(name), tuple(map(as_word, arguments)), *self._place, int(self.timeout * 1e9))
        if self._shim.agent.run_on_worker(call):
            return ctypes.c_int32(call.result).value
        if not call.timed_out:
            raise Unavailable(
                "the device can be reached only from the hook's own thread, "
                "and not while the application opens or closes a library or exits"
            )
        _abandoned.append(arguments)
        raise TimedOut(f"{name} did not return in {self.timeout:g} s; raise wait_timeout if that is normal")
