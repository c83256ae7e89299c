"""What the agent does when the application exits. Its interpreter is never finalised."""

import atexit
import gc
import io
import os
from contextlib import suppress
from pathlib import Path

from interpose.agent.process import Process
from interpose.errors import Error


def end(process: Process, soc: str | None) -> None:
    for hook in process.hooks["on_exit"]:
        try:
            hook.function()
        except BaseException as error:
            process.journal.failed(f"hook {hook.name}", "exit", error)
    if process.config.hooks:
        atexit._run_exitfuncs()
        _flush_open_files()
    if soc:
        _name_libraries_for_other_chips(process, soc)
    process.journal.write_counts()


def _flush_open_files() -> None:
    for candidate in gc.get_objects():
        if type(candidate) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(OSError, ValueError):
                candidate.flush()


def _name_libraries_for_other_chips(process: Process, soc: str) -> None:
    """Such a library registers nothing, and its launch functions then report success."""
    from interpose.binaries import ascend_socs

    for line in Path("/proc/self/maps").read_bytes().splitlines():
        addresses, permissions, _, _, _, *path = os.fsdecode(line).split(maxsplit=5)
        if "x" not in permissions or not path or not os.path.isfile(path[0]):
            continue
        with suppress(Error, OSError):
            socs = ascend_socs(Path(path[0]))
            address = int(addresses.partition("-")[0], 16)
            if socs and soc.lower() not in socs and not process.shim.agent.gave_cann_code(address):
                process.journal.warn(
                    f"{path[0]} registered no kernel: it was built for {', '.join(socs)}, but this device is {soc}; "
                    f"build it with SOC_VERSION={soc}"
                )
