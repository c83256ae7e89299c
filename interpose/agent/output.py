"""What hooks print goes to stderr in whole lines, so that it cuts into neither the application's output nor itself."""

import io
import os
from _thread import get_ident
from contextlib import suppress


class Lines(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._unfinished: dict[int, str] = {}  # by thread

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, text: str) -> int:
        *lines, rest = (self._unfinished.pop(get_ident(), "") + text).split("\n")
        if rest:
            self._unfinished[get_ident()] = rest
        self._emit(lines)
        return len(text)

    def end_lines(self) -> None:
        lines, self._unfinished = list(self._unfinished.values()), {}
        self._emit(lines)

    def _emit(self, lines: list[str]) -> None:
        data = "".join(f"{self._prefix}{line}\n" for line in lines).encode(errors="backslashreplace")
        with suppress(OSError):  # the application may have closed it
            while data:
                data = data[os.write(2, data) :]
