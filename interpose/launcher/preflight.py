"""Finds mistakes in a configuration and its hooks before the application starts."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from interpose.config import Config, verify
from interpose.errors import Error, InputError
from interpose.model.frames import shortest
from interpose.runs import job
from interpose.text import counted, say

# What the child that tries the hooks answers. Any other text is a problem.
_LOADED, _USES_FRAMEWORKS = "", "frameworks"


def check(config: Config) -> bool:
    """Returns whether any hook can use what frameworks know."""
    from interpose.launcher.installation import libpython, shim_path

    verify(config)
    if config.output is not None and config.output.exists() and not config.output.is_dir():
        raise InputError(f"the output {config.output} is a file: name a folder")
    shim_path()
    libpython()
    answer = _try_hooks(config) if config.hooks or config.poison else _LOADED
    if answer not in (_LOADED, _USES_FRAMEWORKS):
        raise InputError(answer)
    if config.output is not None and config.output.is_dir():
        _mention_earlier_job(config.output)
    return answer == _USES_FRAMEWORKS


def _mention_earlier_job(folder: Path) -> None:
    from interpose.runs.process import read_processes

    rank = job.rank()
    with suppress(InputError, OSError):  # no run yet, or not one of ours to read
        # The other ranks of this job may have started already.
        if earlier := [process for process in read_processes(folder) if rank is None or process.rank == rank]:
            held = counted(len(earlier), "process")
            say(f"{shortest(str(folder))} also holds {held} of an earlier job; a new -o keeps them apart")


def _try_hooks(config: Config) -> str:
    """Import the hooks in a child, so that what they print, read, start or change never reaches the application."""
    child_handling = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writing, _load_silently(config).encode(errors="backslashreplace") + b"\0")
        finally:
            os._exit(0)
    os.close(writing)
    answer = b""
    with open(reading, "rb", buffering=0) as pipe:
        while not answer.endswith(b"\0") and (piece := pipe.read(1 << 16)):
            answer += piece
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.signal(signal.SIGCHLD, child_handling)
    if answer.endswith(b"\0"):
        return answer[:-1].decode()
    ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return f"importing the hooks ended the process ({ending}): {', '.join(hook.use for hook in config.hooks)}"


def _load_silently(config: Config) -> str:
    from interpose.agent.loading import can_use_frameworks, load_hooks

    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nothing, descriptor)
    try:
        hooks = load_hooks(config)
    except Error as error:
        return str(error)
    except BaseException as error:
        return f"the hooks could not be loaded: {error!r}"
    return _USES_FRAMEWORKS if can_use_frameworks(config, hooks) else _LOADED
