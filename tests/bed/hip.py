"""AMD's real HIP runtime, in three versions, on a stand-in for the HSA layer beneath it.

    app = hip.program(hip.APPS / "scenarios.hip")
    subprocess.run([app, "in-place"], env=os.environ | hip.environment("6.3.3", log))
    hip.packets(log)

Kernels built here really run: their source is also compiled for the CPU. They may use __shared__ memory,
__syncthreads, atomics, __device__ variables and libm's functions, but no wavefront operations, printf or assert.
Other kernels, such as rocRAND's, are logged and skipped.
"""

import functools
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.bed import debian
from tests.bed.cache import REPOSITORY, cached, check, missing, tool
from tests.standins.hsa import twins

VERSIONS = ("5.2.3", "6.3.3")
NEWEST = "7.2.4"
EVERY_VERSION = (*VERSIONS, NEWEST)
APPS = REPOSITORY / "tests/apps/hip"
SAXPY = REPOSITORY / "examples/hip/saxpy.hip"

_STANDIN = REPOSITORY / "tests/standins/hsa"
_DEBIAN_LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
_ISA = "gfx90a:sramecc+:xnack-"
_TARGET = "--offload-arch="
_NEWEST_PINS = (
    debian.Pin("experimental", "libamdhip64-7", "7.2.4-1~exp2"),
    debian.Pin("experimental", "libamdhip64-dev", "7.2.4-1~exp2"),
    debian.Pin("experimental", "libamd-comgr3", "7.2.4+dfsg-1~exp1"),
)


def program(source, *flags):
    """An executable that runs on every version or, with "-shared", a library.

    A .hip file is built by hipcc, for gfx90a unless the flags name targets; .c and .cpp files are host code.
    Files among the flags should be Paths, so that a change in them is noticed.
    """
    name = f"lib{source.stem}.so" if "-shared" in flags else source.stem
    return _build(source, name, ["-fPIC", "-pthread", *flags])


def newest_program(source, *flags):
    """As program(), for host code that needs the headers and the calls of HIP 7. It runs only on NEWEST."""
    library(NEWEST)
    return program(source, *_newest_flags(), *flags)


def code_object(source, *flags):
    """A bundle for hipModuleLoad, as hipcc --genco writes it."""
    return _build(source, f"{source.stem}.co", ["--genco", *flags])


def environment(version, log=None, *, gpus=1, isa=_ISA, latency=0.002, inline=False):
    """The variables to add to a process, so that it finds this version as libamdhip64.so, .so.5 and its own soname.

    log      a file to which every process appends its dispatch packets
    latency  seconds from a launch to the start of its kernel
    inline   run kernels and copies inside the call that submits them, for benchmarks
    """
    return _environment(library(version), log, gpus, isa, latency, inline)


def _environment(runtime, log=None, gpus=1, isa=_ISA, latency=0, inline=False):
    return {
        "LD_PRELOAD": str(standin()),
        "LD_LIBRARY_PATH": str(_library_folder(runtime)),
        "HSA_STANDIN_TWINS": str(_twins_folder()),
        "HSA_STANDIN_LOG": str(log or ""),
        "HSA_STANDIN_GPUS": str(gpus),
        "HSA_STANDIN_ISA": isa,
        "HSA_STANDIN_LATENCY_US": str(round(latency * 1e6)),
        "HSA_STANDIN_INLINE": str(int(inline)),
    }


def packets(log):
    """The application's dispatches, in the order of submission.

    Each has pid, device, kernel (the symbol), grid (in work-items), workgroup, lds (static and dynamic) and kernarg
    (the whole segment in hex, or 512 bytes if the kernel's descriptor has no size; padding and unused slots hold junk).
    """
    lines = Path(log).read_text().splitlines() if Path(log).exists() else []
    return [packet for packet in map(json.loads, lines) if not packet["kernel"].startswith("__amd_rocclr_")]


@functools.cache
def library(version):
    """The real libamdhip64."""
    if version == "5.2.3":
        return _installed(_DEBIAN_LIBRARIES / "libamdhip64.so.5", "libamdhip64-dev")
    if version == NEWEST:
        return _newest_library()

    def install(folder):
        channel = ["--override-channels", "-c", "conda-forge"]
        check(tool("micromamba"), "create", "-y", "-p", folder / "prefix", *channel, f"hip-runtime-amd={version}")

    return cached("hip-runtime", [version], install) / "prefix/lib/libamdhip64.so.6"


def newest_packages():
    return debian.unpack("hip", _NEWEST_PINS)


@functools.cache
def standin():
    """The stand-in libhsa-runtime64.so.1."""
    _installed(Path("/usr/include/hsa/hsa.h"), "libhsa-runtime-dev")
    name, sources, exports = "libhsa-runtime64.so.1", sorted(_STANDIN.glob("*.c")), _STANDIN / "exports.map"

    def build(folder):
        options = ["-std=gnu2x", "-D_GNU_SOURCE", "-O2", "-g", "-Wall", "-Wextra", "-Werror", "-fPIC", "-pthread"]
        linking = ["-shared", f"-Wl,-soname,{name},--version-script={exports},-Bsymbolic"]
        check(tool("gcc"), *options, *linking, *sources, "-o", folder / name)

    return cached("hsa-standin", [*sources, _STANDIN / "standin.h", exports], build) / name


def _installed(path, package):
    return path if path.exists() else missing(package)


def _newest_flags():
    packages = newest_packages()
    return [f"-isystem{packages.headers}", f"-L{packages.libraries}", "-Wl,--allow-shlib-undefined"]


def _newest_library():
    _installed(_DEBIAN_LIBRARIES / "libLLVM.so.22.1", "libllvm22")  # for comgr
    packages = newest_packages()
    runtime = packages.libraries / "libamdhip64.so.7"
    variables = os.environ | _environment(runtime)
    with debian.trial(packages):
        if packages.substitutes:
            check(program(APPS / "first_use.c", *_newest_flags()), env=variables, timeout=60)
    return runtime


def _library_folder(real):
    """Links to the runtime and to what it needs beyond the system's libraries, which other programs must keep."""

    def link(folder):
        needed = [path for path in real.parent.glob("*.so.*") if not (_DEBIAN_LIBRARIES / path.name).exists()]
        links = {path.name: path for path in [*needed, *real.parent.glob("libamd_comgr.so.*")]}
        links |= {path.name: path for path in real.parent.glob("libstdc++.so.6")}
        links |= dict.fromkeys(["libamdhip64.so", "libamdhip64.so.5", real.name], real)
        for name, target in links.items():
            (folder / name).symlink_to(target)

    return cached("hip-libraries", [str(real)], link)


def _twins_folder():
    return cached("hip-twins", [Path(twins.__file__)], lambda folder: None)


def _build(source, name, flags):
    _installed(Path("/usr/include/hip/hip_runtime.h"), "libamdhip64-dev")
    if "-lrocrand" in flags:
        _installed(Path("/usr/include/rocrand/rocrand.h"), "librocrand-dev")
    inputs = [source, *sorted(source.parent.glob("*.h")), *flags]

    def for_host(folder):
        compiler = tool("gcc" if source.suffix == ".c" else "g++")
        libraries = ["-Wl,--as-needed", "-lamdhip64"]
        check(compiler, "-O1", "-D__HIP_PLATFORM_AMD__", source, *flags, *libraries, "-o", folder / name)

    if source.suffix != ".hip":
        return cached(f"hip-{name}", inputs, for_host) / name
    inputs.append(str(_twins_folder()))
    return cached(f"hip-{name}", inputs, lambda folder: _build_with_twin(source, flags, folder / name)) / name


def _hipcc(*arguments):
    check(tool("hipcc"), "-std=c++17", "-O1", *arguments, env=os.environ | {"HIP_PLATFORM": "amd"})


def _build_with_twin(source, flags, output):
    targets = [flag for flag in flags if str(flag).startswith(_TARGET)] or [f"{_TARGET}gfx90a"]
    flags = [flag for flag in flags if flag not in targets]
    with ThreadPoolExecutor() as pool:
        twin = pool.submit(_build_twin, source, [targets[0], *flags], output.parent)
        _hipcc(*targets, source, *flags, "-o", output)
    for code in twins.code_objects(output.read_bytes()):
        link = output.parent / twins.library_name(code)
        link.symlink_to(twin.result())
        link.replace(_twins_folder() / link.name)


def _build_twin(source, flags, folder):
    device, host, twin = folder / "device.ll", folder / "host.ll", folder / "twin.so"
    flags = [flag for flag in flags if str(flag).startswith((_TARGET, "-D", "-U", "-I", "-std="))]
    _hipcc("--cuda-device-only", "-nogpulib", "-emit-llvm", "-S", "-c", *flags, source, "-o", device)
    host.write_text(twins.host_ir(device.read_text()))
    check(tool("clang-15"), "-w", "-O1", "-fPIC", "-shared", "-Wl,-Bsymbolic,-z,lazy", host, "-lm", "-o", twin)
    return twin
