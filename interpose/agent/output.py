"""What hooks print goes to stderr in whole lines, so that it cuts into neither the application's output nor itself."""

import io
import os
from _thread import get_ident
from contextlib import suppress
from typing import Any


class _ByteLines(io.BufferedIOBase):
    def __init__(self, prefix: bytes) -> None:
        self._prefix = prefix
        self._unfinished: dict[int, bytearray] = {}  # by thread

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def close(self) -> None:
        """All hooks share it, and a hook's own TextIOWrapper would close it when it goes."""

    def write(self, data: Any) -> int:
        written = bytes(memoryview(data))
        line = self._unfinished.pop(get_ident(), bytearray())
        line += written
        *lines, rest = line.split(b"\n") if b"\n" in written else [line]
        if rest:
            self._unfinished[get_ident()] = rest
        self._emit(lines)
        return len(written)

    def end_lines(self) -> None:
        lines, self._unfinished = list(self._unfinished.values()), {}
        self._emit(lines)

    def _emit(self, lines: list[bytearray]) -> None:
        data = b"".join(self._prefix + line + b"\n" for line in lines)
        with suppress(OSError):  # the application may have closed it
            while data:
                data = data[os.write(2, data) :]


class Lines(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, prefix: str) -> None:
        self.buffer = _ByteLines(prefix.encode())

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, text: str) -> int:
        self.buffer.write(str.encode(text, errors="backslashreplace"))
        return len(text)

    def end_lines(self) -> None:
        self.buffer.end_lines()
