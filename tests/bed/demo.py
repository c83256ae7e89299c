"""./build.sh demo: each vendor's example under `interpose run` on the test bed, or a command of your own there."""

import argparse
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.bed import cann, hip
from tests.bed.cache import REPOSITORY, cached

FOLDER = REPOSITORY / "build/demo"
HIP_VERSION, CANN_LAYOUT = "5.2.3", "9.2"
SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD")


def saxpy() -> tuple[list[str], dict[str, str]]:
    shutil.copy(hip.program(hip.SAXPY), "saxpy")
    return ["./saxpy"], hip.environment(HIP_VERSION)


def add_custom() -> tuple[list[str], dict[str, str]]:
    program, kernel = cann.example()
    shutil.copy(program, "add_custom")
    shutil.copy(kernel, "add_custom.o")
    shutil.copy(cann.EXAMPLE / "add_tiling.h", ".")
    return ["./add_custom", "add_custom.o"], cann.environment(CANN_LAYOUT)


EXAMPLES = {
    "examples/hip/saxpy.hip, on AMD's real HIP runtime over a stand-in driver": saxpy,
    "examples/cann/add_custom.c, on a stand-in for Huawei's CANN runtime": add_custom,
}


def interpose(*arguments: object, variables: dict[str, str] | None = None) -> None:
    words = ["interpose", *map(str, arguments)]
    print(f"\n$ python -m {shlex.join(words)}", flush=True)
    if status := subprocess.run([sys.executable, "-m", *words], env=os.environ | (variables or {})).returncode:
        sys.exit(status)


def demonstrate(command: list[str], variables: dict[str, str]) -> None:
    interpose("run", "--dump", "*", "--", *command, variables=variables)
    run = Path("interpose.out") / Path("interpose.out/latest").resolve().name
    interpose("trace", run)
    for dump in sorted(run.glob("*/dumps/*")):
        interpose("show", dump)


def show_examples() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    os.chdir(FOLDER)
    for title, build in EXAMPLES.items():
        print(f"\n=== {title} ===", flush=True)
        try:
            demonstrate(*build())
        except pytest.skip.Exception as lack:
            print(lack)
    print("\nThe programs and their runs are in build/demo. For a shell in which they run:")
    print("  cd build/demo && ../../build.sh demo bash")


def compiler_folder() -> Path:
    """Has a `hipcc` that calls compile_with_twins, away from the test bed's variables."""
    outside = [f"PATH={os.environ['PATH']}", "LD_LIBRARY_PATH=", "LD_PRELOAD=", f"PYTHONPATH={REPOSITORY}"]
    code = "from tests.bed import demo; demo.compile_with_twins()"
    script = f'#!/bin/sh\nexec {shlex.join(["env", *outside, sys.executable, "-c", code])} "$@"\n'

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


def run_on_test_bed(command: list[str]) -> None:
    layers = [{"PATH": f"{compiler_folder()}:{Path(sys.executable).parent}"}]
    for environment, version in ((hip.environment, HIP_VERSION), (cann.environment, CANN_LAYOUT)):
        try:
            layers.append(environment(version))
        except pytest.skip.Exception as lack:
            print(lack, file=sys.stderr)
    variables = dict(os.environ)
    for layer in layers:
        for name, value in layer.items():
            if name in SEARCH_PATHS and variables.get(name):
                variables[name] = f"{value}:{variables[name]}"
            elif not variables.get(name):
                variables[name] = value
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, variables)
    except OSError as error:
        sys.exit(f"build.sh: cannot run {command[0]}: {error.strerror}")


def main() -> None:
    """The arguments are none, or a folder and the command to run in it."""
    if sys.argv[2:]:
        os.chdir(sys.argv[1])
        run_on_test_bed(sys.argv[2:])
    else:
        show_examples()


if __name__ == "__main__":
    main()
