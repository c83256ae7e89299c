"""What a job's launcher tells a process: its rank, and which run folder it shares with the other ranks."""

import os
import time
import zlib
from contextlib import suppress
from pathlib import Path

from interpose.files import make_private_folder
from interpose.text import file_name

RUNS = "interpose.out"
LATEST = "latest"
# Launchers nest, as in srun torchrun, so the innermost come first. LOCAL_RANK repeats between hosts.
_RANK_VARIABLES = (
    "RANK",
    "RANK_ID",
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "FLUX_TASK_RANK",
    "SLURM_PROCID",
    "LOCAL_RANK",
)


def rank() -> int | None:
    values = (os.environ.get(name, "") for name in _RANK_VARIABLES)
    return next((int(value) for value in values if value.isdecimal() and len(value) < 10), None)


def run_folder(output: Path | None, base: Path) -> Path:
    """Make the run folder. If it lies in a folder of runs, `latest` there leads to it from now on."""
    folder = output or default_folder(base)
    if folder.parent.name != RUNS or folder.name == LATEST:
        make_private_folder(folder)
        return folder
    make_private_folder(folder.parent)
    make_private_folder(folder)
    link = folder.with_name(f".{LATEST}.{os.urandom(4).hex()}")
    with suppress(OSError):  # some file systems have no symbolic links
        link.symlink_to(folder.name)
        try:
            link.replace(folder.with_name(LATEST))
        finally:
            link.unlink(missing_ok=True)
    return folder


def default_folder(base: Path) -> Path:
    """The job's folder, or else a new name. Nothing is made yet."""
    return base / RUNS / (_job_name() or f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}")


def _job_name() -> str | None:
    get = os.environ.get
    if torch_id := get("TORCHELASTIC_RUN_ID"):
        if torch_id != "none":
            return f"torchrun-{file_name(torch_id)}"
        # Without --rdzv-id, only the agent's temporary folder tells one job from the next.
        if agent_folder := get("TORCHELASTIC_ERROR_FILE", "").rpartition("/attempt_")[0]:
            return f"torchrun-{_checksum(agent_folder)}"
    if namespace := get("PMIX_NAMESPACE") or get("PMI_JOBID"):
        # Open MPI 4 has only 65,536 job ids, but also gives each job a random key.
        return f"mpi-{_checksum(namespace + get('OMPI_MCA_orte_precondition_transports', ''))}"
    if flux_id := get("FLUX_JOB_ID"):
        return f"flux-{file_name(flux_id)}"
    # A step of one task is often a shell, in which one run follows another.
    if get("SLURM_JOB_ID") and get("SLURM_STEP_ID") and get("SLURM_STEP_NUM_TASKS") != "1":
        return file_name(f"slurm-{get('SLURM_JOB_ID')}-{get('SLURM_STEP_ID')}")
    return None


def _checksum(text: str) -> str:
    return f"{zlib.crc32(os.fsencode(text)):08x}"
