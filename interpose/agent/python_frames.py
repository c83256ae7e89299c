"""The calling thread's frames in the application's own Python, which may be of another version than ours.

That thread is inside our call, so its frames stand still, and no GIL is needed. Every read goes through the kernel,
so a layout that we do not know gives fewer frames and never a crash.
"""

import os
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from interpose.model.frames import Frame

_MOST_FRAMES = 64
_LONGEST_OBJECT = 1 << 20
_TYPE, _LENGTH, _TYPE_NAME, _TEXT_STATE, _BYTES_DATA = 8, 16, 24, 32, 32
_TAG_BITS = 3
_OWNED_BY_INTERPRETER = 3

Steps = Iterator[tuple[int, int]]  # (bytes of code, the change in line number at their start)


def _steps_until_3_9(table: bytes) -> Steps:
    change = 0
    for size, next_change in struct.iter_unpack("Bb", table):
        yield size, change
        change = next_change
    yield 1 << 31, change


def _steps_of_3_10(table: bytes) -> Steps:
    no_line = -128
    return ((size, 0 if change == no_line else change) for size, change in struct.iter_unpack("Bb", table))


def _steps_from_3_11(table: bytes) -> Steps:
    """An entry starts with the only byte of it that has the top bit set. Its form says where the change is."""
    for head, *rest in re.findall(rb"[\x80-\xff][\x00-\x7f]*", table):
        form, change = head >> 3 & 15, 0
        if form in (11, 12):
            change = form - 10
        elif form in (13, 14):
            length = next((position for position, byte in enumerate(rest, 1) if not byte & 64), 0)
            number = sum((byte & 63) << 6 * position for position, byte in enumerate(rest[:length]))
            change = -(number >> 1) if number & 1 else number >> 1
        yield 2 * ((head & 7) + 1), change


class _Layout(NamedTuple):
    """Offsets from CPython's headers, for 64-bit builds with a GIL."""

    top_frame: tuple[int, ...]  # the pointers to follow from the thread's state
    # In a frame
    previous: int
    code: int
    position: int
    owner: int | None
    # In a code object
    file: int  # followed by the name
    first_line: int
    line_table: int
    instructions: int | None  # from 3.11, a frame's position is a pointer into them
    steps: Callable[[bytes], Steps]
    text_headers: tuple[int, int] = (48, 72)  # of an ASCII string, and of any other


_LAYOUTS = {
    b"3.6": _Layout((24,), 24, 32, 120, None, 96, 36, 112, None, _steps_until_3_9),
    b"3.7": _Layout((24,), 24, 32, 104, None, 96, 36, 112, None, _steps_until_3_9),
    b"3.8": _Layout((24,), 24, 32, 104, None, 104, 40, 120, None, _steps_until_3_9),
    b"3.9": _Layout((24,), 24, 32, 104, None, 104, 40, 120, None, _steps_until_3_9),
    b"3.10": _Layout((24,), 24, 32, 96, None, 104, 40, 120, None, _steps_of_3_10),
    b"3.11": _Layout((56, 8), 48, 32, 56, 69, 112, 72, 136, 184, _steps_from_3_11),
    b"3.12": _Layout((56, 0), 8, 0, 56, 70, 112, 68, 136, 192, _steps_from_3_11, (40, 56)),
    b"3.13": _Layout((72,), 8, 0, 56, 70, 112, 68, 136, 200, _steps_from_3_11, (40, 56)),
    b"3.14": _Layout((72,), 8, 0, 56, 74, 112, 68, 136, 208, _steps_from_3_11, (40, 56)),
    b"3.15": _Layout((72,), 8, 0, 56, 74, 112, 68, 136, 208, _steps_from_3_11, (40, 56)),
}


def python_frames(thread_state: int, version: bytes) -> list[Frame]:
    """Innermost first. `version` is the text of `sys.version`."""
    frames: list[Frame] = []
    if layout := _LAYOUTS.get(b".".join(version.split(b".")[:2])):
        with suppress(OSError, ValueError, OverflowError, struct.error), open("/proc/self/mem", "rb", 0) as memory:
            frames += _Reader(memory.fileno(), layout).frames(thread_state)
    return frames


@lru_cache(maxsize=1024)
def lines_down(steps: Callable[[bytes], Steps], table: bytes, position: int) -> int:
    """How far below a function's first line the instruction at a byte position is."""
    lines = end = 0
    for size, change in steps(table):
        lines, end = lines + change, end + size
        if end > position:
            break
    return lines


class _Reader:
    def __init__(self, memory: int, layout: _Layout) -> None:
        self._memory = memory
        self._layout = layout

    def frames(self, thread_state: int) -> Iterator[Frame]:
        layout, frame = self._layout, thread_state
        for offset in layout.top_frame:
            frame = self._number(frame + offset)
        for _ in range(_MOST_FRAMES):
            if not frame:
                return
            if layout.owner is None or self._number(frame + layout.owner, "B") < _OWNED_BY_INTERPRETER:
                yield self._frame(frame)
            frame = self._number(frame + layout.previous)

    def _frame(self, frame: int) -> Frame:
        layout = self._layout
        code = self._number(frame + layout.code) & ~_TAG_BITS
        if self._read(self._number(self._number(code + _TYPE) + _TYPE_NAME), 5) != b"code\0":
            raise ValueError("this Python is laid out differently")
        if layout.instructions is None:
            position = self._number(frame + layout.position, "i") * (2 if layout.steps is _steps_of_3_10 else 1)
        else:
            position = self._number(frame + layout.position) - code - layout.instructions
        table = self._number(code + layout.line_table)
        below = lines_down(layout.steps, self._read(table + _BYTES_DATA, self._number(table + _LENGTH)), position)
        file, name = (self._text(self._number(code + layout.file + offset)) for offset in (0, 8))
        return Frame(file, name, self._number(code + layout.first_line, "i") + below)

    def _text(self, address: int) -> str:
        state = self._number(address + _TEXT_STATE, "B")
        width, is_compact, is_ascii = state >> 2 & 7, state & 32, state & 64
        if not is_compact or width not in (1, 2, 4):
            return "unknown"
        data = self._read(address + self._layout.text_headers[not is_ascii], width * self._number(address + _LENGTH))
        return data.decode({1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}[width], "surrogatepass")

    def _number(self, address: int, kind: str = "Q") -> int:
        return int(struct.unpack(kind, self._read(address, struct.calcsize(kind)))[0])

    def _read(self, address: int, size: int) -> bytes:
        return os.pread(self._memory, min(size, _LONGEST_OBJECT), address)
