"""Runs a user's command on the test bed, with `interpose` and the test bed's `hipcc` on its PATH."""

import argparse
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

import pytest

from tests.bed import hip, instrumenting
from tests.bed.cache import REPOSITORY, cached

SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD")


def run(folder: str, command: list[str], *environments: Callable[[], dict[str, str]]) -> None:
    """Replaces this process. A setting of the caller's wins, and later environments come first in search paths."""
    os.environ["PATH"] = f"{compiler_folder()}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = dict(os.environ)
    for environment in environments:
        try:
            layer = environment()
        except pytest.skip.Exception as lack:
            print(lack, file=sys.stderr)
            continue
        for name, value in layer.items():
            if name in SEARCH_PATHS and variables.get(name):
                variables[name] = _joined(value, variables[name])
            elif not variables.get(name):
                variables[name] = value
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.chdir(folder)
    try:
        os.execvpe(command[0], command, variables)
    except OSError as error:
        sys.exit(f"build.sh: cannot run {command[0]}: {error.strerror}")


def _joined(new: str, old: str) -> str:
    return ":".join([*(entry for entry in new.split(":") if entry not in old.split(":")), old])


def compiler_folder() -> Path:
    """Has a `hipcc` that calls compile_with_twins, away from the test bed's variables."""
    outside = [f"PATH={os.environ['PATH']}", "LD_LIBRARY_PATH=", "LD_PRELOAD=", f"PYTHONPATH={REPOSITORY}"]
    code = "from tests.bed import shell; shell.compile_with_twins()"
    real = ["env", *outside, "HIP_PLATFORM=amd", "hipcc", "-std=c++17", "-O1"]
    script = instrumenting.script(real, "clang-15", otherwise=["env", *outside, sys.executable, "-c", code])

    def write(folder: Path) -> None:
        (folder / "hipcc").write_text(script)
        (folder / "hipcc").chmod(0o755)

    return cached("demo-compiler", [script], write)


def compile_with_twins() -> None:
    parser = argparse.ArgumentParser(
        prog="hipcc",
        usage="hipcc SOURCE.hip [-o FILE] [--genco | -shared] [FLAG...]",
        description="The test bed's hipcc: it builds one source file, and compiles its kernels for the CPU too.",
        allow_abbrev=False,
    )
    parser.add_argument("-o", metavar="FILE", default="a.out")
    options, flags = parser.parse_known_args()
    sources = [flag for flag in flags if flag.endswith((".hip", ".cpp", ".cc", ".cu"))]
    if len(sources) != 1 or not sources[0].endswith(".hip"):
        parser.error("on the test bed, give one source file, whose name ends in .hip")
    source = Path(sources[0])
    if not source.is_file():
        parser.error(f"there is no file {source}")
    flags.remove(sources[0])
    # The cache cannot tell which headers and libraries the flags lead to, so it must never answer.
    flags.append(f"-DBUILT_AT={time.time_ns()}")
    try:
        built = hip.program(source, *flags)
    except (AssertionError, pytest.skip.Exception) as failure:
        sys.exit(str(failure))
    Path(options.o).unlink(missing_ok=True)
    shutil.copy(built, options.o)
