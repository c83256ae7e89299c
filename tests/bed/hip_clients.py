"""Triton and PyTorch on the real HIP runtime.

    subprocess.run(["python", hip_clients.PROGRAMS / "triton_tutorials.py"], env=os.environ | hip_clients.environment())

In that `python`, an unmodified Triton kernel computes: each build leaves a CPU twin, which every process finds by the
code object's bytes. This tests the kernel's LLVM IR, not its machine code.
"""

import functools
import os
from pathlib import Path

from tests.bed import hip, pythons
from tests.bed.cache import REPOSITORY, cached, check, tool

PROGRAMS = REPOSITORY / "tests/clients/programs"

_TRITON = "triton==3.9.0"
_STANDINS = REPOSITORY / "tests/standins"


def install():
    """Fill the cache."""
    environment()


def environment(log=None, **options):
    """The variables to add to a process. The arguments are those of hip.environment."""
    return hip.environment(hip.NEWEST, log, **options) | {
        "PATH": f"{python().parent}{os.pathsep}{os.environ['PATH']}",
        "TRITON_CACHE_DIR": str(cached("triton-cache", [_TRITON], lambda folder: None)),
        "TRITON_DEFAULT_FP_FUSION": "1",  # the default, about which Triton otherwise warns
        "TRITON_STANDIN_LIBRARY": str(_wave_library()),
    }


@functools.cache
def python():
    packages = pythons.installed("--no-deps", _TRITON), pythons.torch()
    return pythons.with_packages("hip", *packages, start="tests.standins.hip_clients_start")


@functools.cache
def _wave_library():
    """What Triton's twins call. They are kept in its folder, so that they are built again when a source changes."""
    sources = _sources("triton")

    def build(folder):
        options = ["-std=gnu2x", "-O2", "-g", "-Wall", "-Wextra", "-Werror", "-fPIC", "-shared", "-Wl,-Bsymbolic"]
        c_files = [source for source in sources if source.suffix == ".c"]
        check(tool("gcc"), *options, *c_files, "-lm", "-o", folder / "libwaves.so")

    return cached("triton-twins", sources, build) / "libwaves.so"


def _sources(standin):
    return sorted(filter(Path.is_file, (_STANDINS / standin).iterdir()))
