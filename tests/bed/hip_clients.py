"""Triton and PyTorch on the real HIP runtime.

    subprocess.run(["python", hip_clients.PROGRAMS / "triton_tutorials.py"], env=os.environ | hip_clients.environment())

In that `python`, an unmodified Triton kernel computes: each build leaves a CPU twin, which every process finds by the
code object's bytes. This tests the kernel's LLVM IR, not its machine code. It models waves of 64 lanes.

PyTorch is the CPU build, with a device of ours, "hipdev". That has a pool, streams and events, and HIP kernels for the
common operators on floats. The other operators copy their tensors and run on the CPU. Triton kernels take its tensors.
"""

import functools
import os
from concurrent.futures import ThreadPoolExecutor

from tests.bed import hip, pythons
from tests.bed.cache import REPOSITORY, cached, check, tool

PROGRAMS = REPOSITORY / "tests/clients/programs"

_TRITON = "triton==3.9.0"
_STANDINS = REPOSITORY / "tests/standins"


def install():
    """Fill the cache. The first run of a client adds its bytecode, and the launcher that Triton compiles."""
    with ThreadPoolExecutor() as pool:
        for step in [pool.submit(step) for step in (_hipdev_library, python, _wave_library)]:
            step.result()
    variables = os.environ | environment()
    first_run = "import torch, triton; triton.runtime.driver.active.get_current_target()"
    cached("hip-clients", [str(python())], lambda _: check(python(), "-c", first_run, env=variables, timeout=300))


def environment(log=None, **options):
    """The variables to add to a process. The arguments are those of hip.environment."""
    variables = hip.environment(hip.NEWEST, log, **options)
    # interpose keeps instrumented builds in Triton's cache, and those get their twins only when they are compiled.
    twins = [variables["HSA_STANDIN_TWINS"], str(_wave_library())]
    return variables | {
        "PATH": f"{python().parent}{os.pathsep}{os.environ['PATH']}",
        "HIPDEV_LIBRARY": str(_hipdev_library()),
        "TRITON_CACHE_DIR": str(cached("triton-cache", [_TRITON, twins], lambda folder: None)),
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
    sources = _sources("triton", ".c", ".h", ".py")

    def build(folder):
        options = ["-std=gnu2x", "-O2", "-g", "-Wall", "-Wextra", "-Werror", "-fPIC", "-shared", "-Wl,-Bsymbolic"]
        c_files = [source for source in sources if source.suffix == ".c"]
        check(tool("gcc"), *options, *c_files, "-lm", "-o", folder / "libwaves.so")

    return cached("triton-twins", sources, build) / "libwaves.so"


@functools.cache
def _hipdev_library():
    sources, torch = _sources("hipdev", ".cpp", ".h"), pythons.torch() / "torch"
    options = ["-std=c++20", "-O0", "-fPIC", "-D__HIP_PLATFORM_AMD__", f"-isystem{torch}/include"]

    def compile_one(source):
        def build(folder):
            check(tool("g++"), *options, "-c", source, "-o", folder / "part.o")

        headers = [path for path in sources if path.suffix == ".h"]
        return cached(f"hipdev-{source.stem}", [source, *headers, options], build) / "part.o"

    with ThreadPoolExecutor(3) as pool:
        kernels = pool.submit(hip.program, _STANDINS / "hipdev/kernels.hip", "-shared")
        parts = [*pool.map(compile_one, [path for path in sources if path.suffix == ".cpp"]), kernels.result()]

    def link(folder):
        libraries = [f"-L{torch}/lib", "-lc10", "-ltorch_cpu", "-lamdhip64"]
        check(tool("g++"), "-shared", *parts, *libraries, "-o", folder / "libhipdev.so")

    return cached("hipdev", map(str, parts), link) / "libhipdev.so"


def _sources(standin, *suffixes):
    return sorted(path for path in (_STANDINS / standin).iterdir() if path.suffix in suffixes)
