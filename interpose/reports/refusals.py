"""Why the runtime turned a launch down. Its error code stands for many causes, so we work out which one it was."""

from functools import lru_cache
from pathlib import Path

from interpose import binaries
from interpose.errors import InputError
from interpose.runs.launch import StoredLaunch
from interpose.runtimes.error_codes import ErrorCodes
from interpose.runtimes.runtime import runtime_named

_NOT_ENFORCED = ("required_block", "cores")


def is_refused(launch: StoredLaunch) -> bool:
    """For a call that failed: whether it did so by itself, or returned the error of earlier work on the device."""
    return launch.status not in _codes(launch).on_device or is_misleading(launch)


def is_misleading(launch: StoredLaunch) -> bool:
    """For a block above the kernel's launch bounds, HIP returns the code of a kernel that has failed."""
    return launch.status in _codes(launch).also_refusals and "kernel_block" in broken_limits(launch)


def explained(launch: StoredLaunch) -> dict[str, str | None]:
    cause = _cause(launch)
    return {"cause": cause, "explanation": cause or _codes(launch).explain(launch.status or 0)}


def _codes(launch: StoredLaunch) -> ErrorCodes:
    return runtime_named(launch.kernel.runtime).error_codes


def _cause(launch: StoredLaunch) -> str | None:
    """With both numbers. None if the launch breaks no limit that we know."""
    causes = [text for name, text in broken_limits(launch).items() if name not in _NOT_ENFORCED]
    logged = launch.as_sent.record
    furthest = max((offset for patch in logged.arguments.patches for offset in patch), default=-1)
    if furthest >= logged.argument_size:
        causes.append(f"an offset into the arguments is {furthest:,}, and they have {logged.argument_size:,} bytes")
    return "; ".join(causes) or None


def broken_limits(launch: StoredLaunch) -> dict[str, str]:
    if launch.is_graph:
        return {}
    sent = launch.as_sent
    kernel, call = sent.kernel, sent.process.call_name(sent.record.call)
    stored, target = kernel.event.get("code"), kernel.event.get("target")
    code = _code(sent.process.path / "code" / Path(stored).name, kernel.symbol) if isinstance(stored, str) else None
    limits = runtime_named(kernel.runtime).limits(call, code, target if isinstance(target, str) else None)
    geometry = sent.record.geometry
    return limits.broken_by(geometry.grid, geometry.block, geometry.shared_memory, geometry.work_items)


@lru_cache(maxsize=256)
def _code(path: Path, symbol: str) -> binaries.KernelCode | None:
    try:
        return binaries.parse(path.read_bytes()).images[0].kernel(symbol) if path.is_file() else None
    except (InputError, OSError, IndexError):
        return None
