"""./build.sh demo: each vendor's example under `interpose run` on the test bed, then its trace and its dump."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.bed import cann, hip

EXAMPLES = {
    "examples/hip/saxpy.hip, on AMD's real HIP runtime over a stand-in driver": lambda: (
        [hip.program(hip.SAXPY)],
        hip.environment("5.2.3"),
    ),
    "examples/cann/add_custom.c, on a stand-in for Huawei's CANN runtime": lambda: (
        cann.example(),
        cann.environment("9.2"),
    ),
}


def interpose(*arguments, **options):
    words = ["interpose", *map(str, arguments)]
    print(f"\n$ python -m {shlex.join(words)}", flush=True)
    if status := subprocess.run([sys.executable, "-m", *words], **options).returncode:
        sys.exit(status)


def demonstrate(command, variables):
    interpose("run", "--dump", "*", "--", *command, env=os.environ | variables)
    run = Path("interpose.out") / Path("interpose.out/latest").resolve().name
    interpose("trace", run)
    for dump in sorted(run.glob("*/dumps/*")):
        interpose("show", dump)


if __name__ == "__main__":
    for title, build in EXAMPLES.items():
        print(f"\n=== {title} ===", flush=True)
        try:
            demonstrate(*build())
        except pytest.skip.Exception as lack:
            print(lack)
