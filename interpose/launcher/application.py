"""Starts the application, and stays out of its way: signals, descriptors and its manner of ending pass through."""

import ctypes
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_FORWARDED = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGABRT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGWINCH,
    *range(signal.SIGRTMIN, signal.SIGRTMAX + 1),
}


def given_environment() -> dict[str, str]:
    """Our environment as we received it: in the C locale, Python sets LC_CTYPE at start-up."""
    environment = {name: value for name, value in os.environ.items() if name != "LC_CTYPE"}
    for entry in os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0"):
        if entry.startswith("LC_CTYPE="):
            environment["LC_CTYPE"] = entry.partition("=")[2]
    return environment


def supervise(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Run the command to its end. Returns its exit status, or the negated number of the signal that ended it."""
    awaited = {*_FORWARDED, signal.SIGCHLD}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    child_handling = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, the exit status is lost
    prctl = ctypes.CDLL(None).prctl

    def as_if_started_directly() -> None:
        prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))  # the one signal that we cannot pass on
        signal.signal(signal.SIGCHLD, child_handling)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    witness = _Witness()
    try:
        application = subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=as_if_started_directly)
        while application.poll() is None:
            number = signal.sigwait(awaited)
            if number == signal.SIGCHLD:
                continue
            if not (witness.received(number) and os.getpgid(application.pid) == os.getpgrp()):
                application.send_signal(number)
        return application.returncode
    finally:
        witness.dismiss()
        _discard_pending(awaited)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def end_like(status: int) -> int:
    """Die of the application's signal, since shells and launchers tell that from an exit status."""
    if status < 0:
        sys.stderr.flush()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would overwrite the application's
        with suppress(OSError):  # SIGKILL has no handler
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        signal.raise_signal(-status)
    return 128 - status if status < 0 else status


def _discard_pending(numbers: Iterable[int]) -> None:
    while signal.sigtimedwait(numbers, 0):
        pass


class _Witness:
    """An idle process in our group, with our signals blocked.

    Ctrl-C and launchers signal the whole group, application included, and passing that on would deliver it twice.
    Nothing in a signal says whether it went to the group, but then it is pending here too.
    """

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._process = subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env={})

    def received(self, number: int) -> bool:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        pending = int(status.partition("ShdPnd:")[2].split()[0], 16)
        if not pending >> (number - 1) & 1:
            return False
        self.dismiss()
        self._start()
        return True

    def dismiss(self) -> None:
        self._process.kill()
        self._process.communicate()
