"""Why a run saw no launch."""

import os
import shutil
import stat
from collections.abc import Sequence
from pathlib import Path

from interpose.runs.process import Process


def explain_no_launch(program: str, folder: Path, processes: Sequence[Process]) -> list[str]:
    if any(warning.get("stops_launches") for process in processes for warning in process.events["warning"]):
        return ["no launch was seen; the warning above gives the likely cause"]
    if errors := [process.storage_error for process in processes if process.storage_error]:
        return [f"no launch was recorded: the run could not be written ({errors[0]}); name another folder with -o"]
    if processes:
        return [
            "no launch was seen, although the program called a runtime. Likely causes:",
            "  it found no usable device, or failed before its first launch; `interpose doctor` lists devices",
            "  it launches through a layer below the runtime, such as HSA or OpenCL",
        ]
    if cause := _unreachable(program):
        return [f"no launch was seen: {cause}"]
    nearest = next(parent for parent in (folder, *folder.parents) if os.path.exists(parent))
    if not os.path.isdir(nearest) or not os.access(nearest, os.W_OK | os.X_OK):
        return [f"no launch was recorded: {nearest} is not a folder that we may write to; name another with -o"]
    return [
        "no launch was seen, and no call to HIP or CANN. Likely causes:",
        "  the program ran on the CPU, or ended before it used a device; `interpose doctor` lists devices",
        "  the work ran where LD_PRELOAD does not reach: through sudo, ssh, a container or a cleared environment",
        "  the process that launches is static or setuid, or has the runtime linked into it",
    ]


def _unreachable(program: str) -> str | None:
    """Why the loader would not preload into the program, if that can be seen from its file."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    path = shutil.which(program)
    if path is None:
        return None
    status = os.stat(path)
    changes_user = status.st_mode & stat.S_ISUID and status.st_uid != os.getuid()
    if changes_user or (status.st_mode & stat.S_ISGID and status.st_gid != os.getgid()):
        return f"{program} is setuid or setgid, so the loader ignores LD_PRELOAD; put `interpose run` after it"
    try:
        with open(path, "rb") as file:
            dynamic = any(segment["p_type"] == "PT_INTERP" for segment in ELFFile(file).iter_segments())
    except (ELFError, OSError):  # a script, or a file that may only be executed
        return None
    return None if dynamic else f"{program} is linked statically, so nothing can be preloaded into it"
