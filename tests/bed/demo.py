"""./build.sh demo: each vendor's example under `interpose run` on the test bed, or a command of your own there."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.bed import cann, hip, shell
from tests.bed.cache import REPOSITORY

FOLDER = REPOSITORY / "build/demo"
HIP_VERSION, CANN_LAYOUT = "5.2.3", "9.2"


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


def main() -> None:
    """The arguments are none, or a folder and the command to run in it."""
    if sys.argv[2:]:
        shell.run(
            sys.argv[1], sys.argv[2:], lambda: hip.environment(HIP_VERSION), lambda: cann.environment(CANN_LAYOUT)
        )
    else:
        show_examples()


if __name__ == "__main__":
    main()
