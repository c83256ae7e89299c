"""interpose doctor: what was found on this machine, and how to fix what was not."""

import argparse
import importlib.metadata
import json
import os
import platform
import resource
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from interpose.config import Config
from interpose.errors import InputError
from interpose.launcher.environment import variables
from interpose.launcher.installation import libpython, shim_path
from interpose.runs.process import read_invocation
from interpose.runtimes.library import Installation, candidates
from interpose.runtimes.runtime import all_runtimes
from interpose.text import printable

MISSING = 1
_PROBE_SECONDS = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def run(arguments: argparse.Namespace) -> int:
    report: dict[str, Any] = {
        "interpose": importlib.metadata.version("interpose"),
        "python": {"path": sys.executable, "version": platform.python_version()},
        "shim": _located(shim_path),
        "libpython": _located(libpython),
        "runtimes": {name: _find_runtime(name, runtime.installation) for name, runtime in all_runtimes().items()},
    }
    installed = not (report["shim"]["problem"] or report["libpython"]["problem"])
    usable = [(runtime, found["library"]) for runtime, found in report["runtimes"].items() if not found["problem"]]
    if installed and usable:
        report["embedding"] = _try_embedding(*usable[0])
    else:
        lack = "a runtime with a device" if installed else "the shim and libpython"
        report["embedding"] = {"started": None, "problem": f"not tried, since that takes {lack}"}
    print(json.dumps(report, indent=2) if arguments.json else "\n".join(map(printable, _lines(report))))
    return 0 if installed and report["embedding"]["started"] is not False else MISSING


def _located(find: Callable[[], Path]) -> dict[str, str | None]:
    try:
        return {"path": str(find()), "problem": None}
    except InputError as error:
        return {"path": None, "problem": str(error)}


def _find_runtime(runtime: str, installation: Installation) -> dict[str, Any]:
    found: dict[str, Any] = {"library": None, "version": None, "devices": [], "problem": None}
    for name in candidates(installation):
        answer, _ = _probe(runtime, name, os.environ)
        if answer.get("problem", "").startswith(f"{name}: cannot open shared object file"):
            continue
        found.update({"library": name, **answer})
        if found["problem"] and not found["devices"]:
            found["problem"] += _driver_advice(installation.device_file)
        return found
    return {**found, "problem": f"not found; {installation.how_to_get}"}


def _driver_advice(device_file: str) -> str:
    if not os.path.exists(device_file):
        return f"; there is no {device_file}: load the driver, or pass the device into the container"
    if not os.access(device_file, os.R_OK | os.W_OK):
        return f"; you may not open {device_file}: join the group that owns it"
    return ""


def _probe(runtime: str, library: str, environment: Mapping[str, str]) -> tuple[dict[str, Any], str]:
    """The child's answer, and what it wrote to stderr."""
    try:
        child = subprocess.run(
            [sys.executable, "-m", "interpose.launcher.probe", runtime, library],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_SECONDS,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
        )
    except subprocess.TimeoutExpired:
        return {"problem": f"it gave no answer in {_PROBE_SECONDS} s"}, ""
    if child.returncode == 0 and child.stdout.startswith("{"):
        return json.loads(child.stdout), child.stderr
    ending = signal.strsignal(-child.returncode) if child.returncode < 0 else f"exit status {child.returncode}"
    last_words = child.stderr.strip().splitlines()[-1:]
    return {"problem": ": ".join([f"it ended the process ({ending})", *last_words])}, child.stderr


def _try_embedding(runtime: str, library: str) -> dict[str, Any]:
    """Only the embedded interpreter writes a process's description."""
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, **variables(Config(output=Path(folder)), "doctor", os.environ)}
        answer, messages = _probe(runtime, library, environment)
        started = bool(read_invocation(Path(folder), "doctor"))
    if started and "problem" not in answer:
        return {"started": True, "problem": None}
    return {"started": False, "problem": answer.get("problem") or messages.strip() or "the shim did not start it"}


def _lines(report: dict[str, Any]) -> Iterator[str]:
    def row(name: str, good: bool, text: str) -> str:
        return f"{name:<10} {'ok' if good else '--'}  {text}"

    yield row("interpose", True, report["interpose"])
    yield row("python", True, f"{report['python']['version']} at {report['python']['path']}")
    for part in ("shim", "libpython"):
        yield row(part, not report[part]["problem"], report[part]["problem"] or report[part]["path"])
    for runtime, found in report["runtimes"].items():
        library = " at ".join(filter(None, [found["version"], found["library"]]))
        yield row(runtime, not found["problem"], ": ".join(filter(None, [library, found["problem"]])))
        yield from (f"{'':<14} device {number}: {target}" for number, target in enumerate(found["devices"]))
    embedding = report["embedding"]
    yield row("embedding", bool(embedding["started"]), embedding["problem"] or "Python started inside a process")
    if all(found["problem"] for found in report["runtimes"].values()):
        yield "inspect, extract, trace, show, diff and export need no runtime, and a program may bring its own."
