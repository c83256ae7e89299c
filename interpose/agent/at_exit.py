"""What the agent does when the application exits. Its interpreter is never finalised."""

import atexit
import gc
import io
from collections.abc import Callable, Iterable
from contextlib import suppress

from interpose.agent.process import Process


def end(process: Process, unused_code: Iterable[Callable[[], Iterable[str]]]) -> None:
    for hook in process.hooks["on_exit"]:
        process.shim.note_hook(hook.name)
        try:
            hook.function()
        except BaseException as error:
            process.journal.failed(f"hook {hook.name}", "exit", error)
    if process.config.hooks:
        atexit._run_exitfuncs()
        _flush_open_files()
    for find in unused_code:
        for message in find():
            process.journal.warn(message, stops_launches=True)
    process.journal.write_counts()


def _flush_open_files() -> None:
    for candidate in gc.get_objects():
        if type(candidate) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(OSError, ValueError):
                candidate.flush()
