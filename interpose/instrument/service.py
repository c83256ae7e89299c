"""The process that compiles for the application, and how the application asks it.

`run` starts it. A child of the application would cost a fork of a large process, and the application could reap it.
"""

from __future__ import annotations

import json
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from interpose.errors import Error, InputError
from interpose.files import read_source
from interpose.instrument.module import MAX_IR_SIZE
from interpose.instrument.triton import COMPILE_SECONDS, TritonCompiler

_BUILT, _FAILED = b"+", b"-"
_CREDENTIALS = struct.Struct("3i")  # pid, uid, gid


class NoService(Error):
    """This process was not started by a `run` on this machine that has a compiling process."""


def _address(invocation: str) -> str:
    """It is in no folder, so nothing is left behind."""
    return f"\0interpose-compiler-{invocation}"


def _is_our_user(connection: socket.socket) -> bool:
    _, user, _ = _CREDENTIALS.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    return bool(user == os.getuid())


def _receive(connection: socket.socket) -> bytes:
    with connection.makefile("rb") as file:
        return file.read()


def request(invocation: str | None, compiler: TritonCompiler, ir: Path, code_hash: str) -> bytes:
    """The instrumented code object."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(2 * COMPILE_SECONDS)  # it may have to wait its turn
        if invocation is None or connection.connect_ex(_address(invocation)) or not _is_our_user(connection):
            raise NoService
        connection.sendall(json.dumps([compiler, str(ir), code_hash]).encode(), socket.MSG_NOSIGNAL)
        connection.shutdown(socket.SHUT_WR)
        answer = _receive(connection)
    if not answer.startswith(_BUILT):
        raise InputError(answer[1:].decode() or "the compiling process ended without an answer")
    return answer[1:]


@contextmanager
def running(invocation: str) -> Iterator[None]:
    """The process has a session of its own, since the application may outlive a Ctrl-C."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(_address(invocation))
        listener.listen(socket.SOMAXCONN)
        code = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve({listener.fileno()})"
        process = subprocess.Popen(
            [sys.executable, "-c", code, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    with process:  # which closes its input, and waits
        yield


class _Builds:
    """Ranks ask for the same kernel at the same time, and it is compiled once."""

    def __init__(self) -> None:
        self._locks: dict[str, threading.Lock] = {}
        self._answers: dict[str, bytes] = {}
        self._cores = threading.Semaphore(len(os.sched_getaffinity(0)))

    def serve(self, listener: socket.socket) -> None:
        while True:
            threading.Thread(target=self._answer, args=[listener.accept()[0]], daemon=True).start()

    def _answer(self, connection: socket.socket) -> None:
        with connection, suppress(OSError):
            if _is_our_user(connection):
                compiler, ir, code_hash = json.loads(_receive(connection))
                with self._locks.setdefault(code_hash, threading.Lock()):
                    if code_hash not in self._answers:
                        self._answers[code_hash] = self._build(TritonCompiler(*compiler), Path(ir), code_hash)
                connection.sendall(self._answers[code_hash])

    def _build(self, compiler: TritonCompiler, file: Path, code_hash: str) -> bytes:
        try:
            with self._cores:
                ir = read_source(file, MAX_IR_SIZE, "surrogateescape")
                return _BUILT + compiler.instrumented(ir, file.with_suffix(".json"), code_hash)[0]
        except (Error, OSError) as error:
            return _FAILED + str(error).encode(errors="backslashreplace")


def serve(descriptor: int) -> None:
    """Until `run` ends, in whatever way. The compilers that are still at work then end with this process."""
    threading.Thread(target=_Builds().serve, args=[socket.socket(fileno=descriptor)], daemon=True).start()
    sys.stdin.read()
    os.killpg(os.getpid(), signal.SIGKILL)
