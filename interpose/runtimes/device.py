"""What we ask of a device, inside an application and in a replay alike."""

from __future__ import annotations

import ctypes
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

from interpose.errors import Unavailable

#: Seconds for a wait that has timed out before, and probably will again.
BRIEF_WAIT = 0.05
_LONGEST_PAUSE = 0.002


class Caller(Protocol):
    """Reaches the runtime's functions. Arguments are integers, bytes, or ctypes objects, which go by address."""

    def has(self, name: str) -> bool: ...

    def __call__(self, name: str, *arguments: Any) -> int:
        """Return the function's status."""

    def without_deadline(self) -> Caller:
        """For a write. One that we gave up would still land, at a time when the memory holds the application's data."""


class CallFailed(Unavailable):
    def __init__(self, name: str, status: int) -> None:
        super().__init__(f"{name} failed with error {status}")
        self.status = status


class TimedOut(Unavailable):
    pass


def as_word(argument: Any) -> int:
    """The machine word that stands for an argument. The caller keeps the argument alive."""
    if isinstance(argument, int):
        return argument
    if argument is None:
        return 0
    if isinstance(argument, bytes):
        return ctypes.cast(ctypes.c_char_p(argument), ctypes.c_void_p).value or 0
    if isinstance(argument, bytearray | memoryview):
        return ctypes.addressof((ctypes.c_char * len(argument)).from_buffer(argument))
    return ctypes.addressof(argument)


class Device(ABC):
    #: The start of the runtime's function names. Devices, streams and events differ in little else.
    PREFIX: str
    #: What a stream query returns while work is left.
    BUSY: int
    #: Whether a copy takes an address that the runtime does not know for host memory, instead of failing.
    CRASHES_ON_STRAY_ADDRESSES = False

    def __init__(self, call: Caller, number: int) -> None:
        self.call = call
        self._call_to_the_end = call.without_deadline()
        self.number = number
        self.was_reset = False
        self.idle_pinned: list[int] = []  # for ReadAhead

    def check(self, name: str, *arguments: Any) -> None:
        if status := self.call(name, *arguments):
            raise CallFailed(name, status)

    def check_write(self, name: str, *arguments: Any) -> None:
        if status := self._call_to_the_end(name, *arguments):
            raise CallFailed(name, status)

    def result(self, name: str, *arguments: Any) -> int:
        """Call a function that returns a handle or an address through the argument given as `...`."""
        value = ctypes.c_uint64()
        self.check(name, *(value if argument is ... else argument for argument in arguments))
        return value.value

    def poll(self, query: Callable[[], int], timeout: float) -> None:
        """Wait by asking. A blocking wait could hang for ever, and on CANN it would use up the stream's error."""
        start = time.monotonic()
        while (status := query()) == self.BUSY:
            waited = time.monotonic() - start
            if waited > timeout:
                raise TimedOut(f"the stream was still busy after {timeout:g} s; raise wait_timeout if that is normal")
            time.sleep(min(waited / 8, _LONGEST_PAUSE))
        if status:
            raise CallFailed("the stream's earlier work", status)

    def wait(self, stream: int, timeout: float) -> None:
        self.poll(lambda: self.query(stream), timeout)

    @property
    @abstractmethod
    def target(self) -> str:
        """A gfx target with its features, or a SoC name."""

    @abstractmethod
    def query(self, stream: int) -> int: ...

    @abstractmethod
    def allocate(self, size: int) -> int: ...

    @abstractmethod
    def free(self, address: int) -> None: ...

    @abstractmethod
    def address_range(self, address: int) -> tuple[int, int] | None:
        """(start, size) of the allocation around an address, as far as the runtime knows."""

    @abstractmethod
    def allocate_pinned(self, size: int) -> int:
        """Host memory that the device can copy into directly."""

    def prepare_reads(self) -> None:  # noqa: B027
        """Give up now, if a read that is started would only be left behind."""

    @abstractmethod
    def start_read(self, address: int, into: bytearray | memoryview) -> None: ...

    def finish_reads(self) -> None:  # noqa: B027
        """Wait for the reads that were started."""

    def read(self, address: int, into: bytearray) -> None:
        self.prepare_reads()
        self.start_read(address, into)
        self.finish_reads()

    @abstractmethod
    def write(self, address: int, data: bytes | bytearray) -> None: ...

    def runtime_version(self) -> str | None:
        return None

    def is_backed(self, address: int) -> bool:
        """Whether there is memory behind an address that a graph has reserved."""
        return True

    def fill(self, address: int, size: int, byte: int) -> None:
        # By copying: a runtime's fill is a kernel, and HIP 5.2 miscounts small unaligned ones.
        chunk = bytes([byte]) * min(size, 4 << 20)
        for offset in range(0, size, len(chunk) or 1):
            self.write(address + offset, chunk[: size - offset])
