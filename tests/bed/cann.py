"""A machine with two Ascend devices: a stand-in for the CANN runtime, kernels for it, and programs that use it.

    kernel = cann.add_kernel()
    subprocess.run([cann.scenarios(), kernel, "aclrtLaunchKernelWithHostArgs"],
                   env=os.environ | cann.environment("9.2", log))
    [task] = cann.tasks(log)

The stand-in is in tests/standins/cann. Everything is built on first use and cached.
"""

import hashlib
import json
import re
import sys
import zlib
from pathlib import Path

from tests.bed.cache import CACHE, REPOSITORY, cached, check, tool, wheel
from tests.standins.cann import device_elf
from tests.standins.cann.device_elf import Kernel

LAYOUTS = ("8.5", "9.2")
# A runtime whose rtArgsEx_t has 16-bit offsets; see old_scenarios(). aclrtGetVersion gives 1.10.0 for it, 1.16.0 for
# 8.5 and 1.17.0 for 9.2. It has no rts calls, no graph capture and no aclsysGetCANNVersion.
OLD_LAYOUT = "8.0"
VERSION_FLAGS = {OLD_LAYOUT: ("-DCANN_8_0", "-DCANN_8_5"), "8.5": ("-DCANN_8_5",), "9.2": ()}
STANDIN = REPOSITORY / "tests/standins/cann"
APPS = REPOSITORY / "tests/apps/cann"
EXAMPLE = REPOSITORY / "examples/cann"
FLAGS = ("-O1", "-g", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-fPIC", "-pthread", f"-I{STANDIN / 'include'}")
CPU_CALLS = (
    "rtAicpuKernelLaunchExWithArgs",
    "rtAicpuKernelLaunchWithFlag",
    "rtCpuKernelLaunchWithFlag",
    "rtsLaunchCpuKernel",
    "rtKernelLaunchEx",
    "rtKernelLaunchFwk",
    "rtFusionLaunch",
)
ADD_ROLES = ("input", "input", "output", "workspace", ("tiling", 16))


def headers(*folders):
    return sorted(path for folder in folders for pattern in ("*.h", "*.def") for path in folder.glob(pattern))


INTERFACE = headers(STANDIN / "include", STANDIN / "include/acl", STANDIN / "include/runtime")


def libraries(layout, compiler="gcc"):
    """The folder of libruntime.so, libacl_rt_impl.so, libacl_rt.so, libascendcl.so and libascend_dump.so.

    OLD_LAYOUT has neither of the libacl_rt libraries.
    """
    sources, old_exports = sorted(STANDIN.glob("*.c")), STANDIN / "exports_8_0.map"
    flags = (*FLAGS, *VERSION_FLAGS[layout], "-fvisibility=hidden", "-ffunction-sections")

    def build(folder):
        def link(name, *inputs):
            search = ("-L.", "-Wl,-rpath,$ORIGIN,-z,nodelete,-z,defs")
            check(compiler, "-shared", "-pthread", "-o", name, f"-Wl,-soname,{name}", *search, *inputs, cwd=folder)

        check(tool(compiler), *flags, "-c", *sources, cwd=folder)
        runtime = [f"{source.stem}.o" for source in sources if not source.name.startswith(("acl_", "adump"))]
        link("libascend_dump.so", "adump.o")
        if layout == OLD_LAYOUT:
            only_old_calls = f"-Wl,--version-script={old_exports},--gc-sections"
            link("libruntime.so", only_old_calls, *runtime, "-ldl")
            link("libascendcl.so", only_old_calls, "acl_front.o", "acl_impl.o", "-lruntime", "-lascend_dump")
            return
        if layout == "8.5":
            link("libruntime.so", *runtime, "-ldl")
            link("libacl_rt_impl.so", "acl_impl.o", "-lruntime", "-lascend_dump")
        else:
            link("libruntime.so", "-Wl,-Bsymbolic", "acl_impl.o", *runtime, "-lascend_dump", "-ldl")
            link("libacl_rt_impl.so", "acl_impl_stub.o", "-ldl")
        link("libacl_rt.so", "acl_front.o", "-lacl_rt_impl")
        link("libascendcl.so", "acl_front.o", "-lacl_rt_impl")

    inputs = [*sources, old_exports, *headers(STANDIN), *INTERFACE, compiler, flags]
    return cached(f"cann-{layout}", inputs, build)


def program(source, *flags, compiler=None):
    """Build a C or C++ file against "acl/acl.h" and "runtime/rt.h"; pass "-shared" for a library.

    Binding is lazy, so one build runs on both layouts as long as it calls only what the layout has. A flag that is
    a Path (another source, a library) is part of the cache key, as are the headers beside the source.
    """
    compiler = compiler or ("gcc" if source.suffix == ".c" else "g++")
    runtime = libraries("9.2", compiler.replace("g++", "gcc"))
    name = f"lib{source.stem}.so" if "-shared" in flags else source.stem

    def build(folder):
        linking = (f"-L{runtime}", "-Wl,-z,lazy,--as-needed", "-lascendcl", "-lruntime", "-lascend_dump", "-ldl")
        check(tool(compiler), *FLAGS, f"-I{EXAMPLE}", f"-I{APPS}", source, *flags, *linking, "-o", folder / name)

    inputs = [source, *flags, *headers(source.parent, EXAMPLE, APPS), *INTERFACE, compiler]
    return cached(f"cann-{source.stem}", inputs, build) / name


def twin_folder(compiler):
    return CACHE / f"cann-twins-{Path(compiler).name}"


def kernel_file(source, *kernels, flags=(), compiler="gcc"):
    """A device ELF with the given Kernels (or names), whose twins are the functions in a C file; see twin.h.

    Other source or flags give other code, so two builds of one name behave differently, in any process that has
    environment() and wherever the bytes were copied to. With source=None the kernels are only logged.
    """
    kernels = [Kernel(kernel) if isinstance(kernel, str) else kernel for kernel in kernels]
    inputs = [source, *(headers(source.parent, EXAMPLE) if source else []), *INTERFACE, kernels, flags]
    code = hashlib.shake_128(repr([i.read_bytes() if isinstance(i, Path) else i for i in inputs]).encode())
    text = code.digest(64 * sum(len(kernel.symbols) for kernel in kernels))
    image = device_elf.write(kernels, text)

    def build(folder):
        (folder / "kernel.o").write_bytes(image)
        if source:
            check(tool(compiler), *FLAGS, f"-I{EXAMPLE}", "-shared", source, *flags, "-lm", "-o", folder / "twins.so")
            twin_folder(compiler).mkdir(exist_ok=True)
            (folder / "twins.so").replace(twin_folder(compiler) / f"{zlib.crc32(text):08x}.so")

    return cached("cann-kernel", [image, compiler], build) / "kernel.o"


def vendor_kernel(kind="vector"):
    """A real kernel file for the 910B, with its .json beside it. Its kernels are logged but do not run.

    "vector" is LnMul (key 1) and "mix" is DisentangleAttention (keys 0 to 2), both with DFX records.
    "plain" is AddRelu (key 0), which has no metadata.
    """
    package, pattern = {
        "vector": (("ops-rec", "2.10.0"), "ascend910b/ln_mul/*.o"),
        "mix": (("ops-rec", "2.10.0"), "ascend910b/disentangle_attention/*.o"),
        "plain": (("mx-driving", "26.2.0.post2"), "ascend910b/add_relu/*.o"),
    }[kind]
    return min(wheel(*package).rglob(pattern))


def environment(layout, log=None, *, soc=None, delay_ms=None, compiler="gcc"):
    """The variables to add to a process so that it finds the stand-in, by linking or by dlopen of a bare name.

    log is the task log's path. A task starts when somebody waits for it, or else after delay_ms (default 500).
    """
    variables = {
        "LD_LIBRARY_PATH": libraries(layout, compiler),
        "NPU_TWINS": twin_folder(compiler),
        "NPU_TASK_LOG": log,
        "NPU_SOC": soc,
        "NPU_DELAY_MS": delay_ms,
        "NPU_MEMORY_GIB": 2 if "aarch64" in compiler else None,  # qemu-user keeps a table entry for every page
    }
    return {name: str(value) for name, value in variables.items() if value is not None}


def tasks(log):
    """The launches that reached the device, by process and in the order they were made.

    pid, call (the innermost rt function), kernel (the symbol without its mix suffix), tiling_key, mix, twin, blocks,
    device, stream (the handle, 0 for the default), stream_id, task_id
    schedule_mode, ub_size, engine (0 cube, 1 vector), block_offset   the launch's attributes, 0 unless it gave them
    address, args   where the argument block is, and its hex as the device sees it (None if not device memory)
    device_args     whether the caller put the block on the device
    size_info       the words given to rtSetExceptionExtInfo, or None
    captured        the launch went into a graph and did not run; update is also true in a task-group update
    graph           0, or the handle of the graph whose execution ran this kernel: no launch call made such a record
    """
    lines = Path(log).read_bytes().splitlines() if Path(log).exists() else []
    return sorted((json.loads(line) for line in lines), key=lambda task: (task["pid"], task["index"]))


def words(task):
    """A task's argument block as 8-byte words."""
    block = bytes.fromhex(task["args"])
    return [int.from_bytes(block[at : at + 8], "little") for at in range(0, len(block), 8)]


def add_kernel(*flags, core="aiv", parameters=False, compiler="gcc"):
    """The kernels that scenarios() launches: add_custom_0, add_list_1 and spin_2. kernels.c lists the flags.

    parameters gives add_custom_0 the parameter table that the ...WithArgsArray calls need.
    """
    sync = ("ffts",) if core == "mix" else ()
    flags = (*flags, "-DSYNC_SLOT") if sync else flags
    added = [int(flag.partition("=")[2]) + 1 for flag in flags if flag.startswith("-DMEMINFO=")]
    size = 8 * (len(sync) + max([len(ADD_ROLES), *added]))
    table = tuple((offset, 8) for offset in range(0, size, 8)) if parameters else ()
    kernels = [
        Kernel("add_custom", 0, size, core, (*sync, *ADD_ROLES), table),
        Kernel("add_list", 1, size, core, (*sync, "list", *ADD_ROLES[1:])),
        Kernel("spin", 2, size, core),
    ]
    return kernel_file(APPS / "kernels.c", *kernels, flags=flags, compiler=compiler)


def launch_calls(layout):
    """The calls through which scenarios() can run a kernel on a layout."""
    calls = re.findall(r'^    {"(\w+)"', (APPS / "launch_forms.c").read_text(), re.MULTILINE)
    absent = {OLD_LAYOUT: "^rts|^acl|ExByFuncHandle|ArgsArray|SIMT", "8.5": "ArgsArray|SIMT", "9.2": "ExByFuncHandle"}
    return [call for call in calls if call not in CPU_CALLS and not re.search(absent[layout], call)]


def scenarios(compiler="gcc"):
    """The program that launches a kernel file in each form; its usage is at the top of scenarios.c."""
    return program(APPS / "scenarios.c", APPS / "launch_forms.c", compiler=compiler)


def old_scenarios():
    """scenarios() as compiled against the headers of OLD_LAYOUT."""
    return program(APPS / "scenarios.c", APPS / "launch_forms.c", "-DCANN_8_0")


def scenario_list(kernel, lines):
    """The command line that runs several scenarios, each "CALL [OPTION...]", in one process."""
    words = [word for line in lines for word in ("+", kernel, *line.split())]
    return [scenarios(), *words[1:]]


def python_program(kernel, name, *arguments):
    """The command line of one of the programs in programs.py."""
    return [sys.executable, "-S", APPS / "programs.py", kernel, name, *arguments]


def example(compiler="gcc"):
    """The command line of examples/cann."""
    kernel = Kernel("add_custom", 0, 32, roles=("input", "input", "output", ("tiling", 16)))
    return [
        program(EXAMPLE / "add_custom.c", compiler=compiler),
        kernel_file(APPS / "kernels.c", kernel, flags=("-DNO_WORKSPACE",), compiler=compiler),
    ]


def gather_kernel(*, logging):
    """The kernel of examples/cann/meminfo, with its own source as its twin."""
    source = EXAMPLE / "meminfo/gather_kernel.cpp"
    version = zlib.crc32(b"".join(path.read_bytes() for path in (source, *headers(source.parent, APPS / "ascendc"))))
    flags = (f"-I{APPS / 'ascendc'}", f"-DSOURCE_VERSION={version}", *["-DLOG_BAD_INDICES"] * logging)
    return kernel_file(APPS / "gather_twin.cpp", Kernel("gather", None, 32 + 8 * logging), flags=flags)


def stub_library(revision, *variants, flags=()):
    """A library that exports aclrtlaunch_add_custom. revision is "rt" (older) or "acl" (current).

    The variants are "print" (a print-buffer slot), "mix" (a sync slot) and, for "rt", "paired" (an AI Core and a
    vector-core launch). "paired" without "mix" is built for Ascend310P3, the others for Ascend910B1.
    flags go to the twin; see stub_kernel.c.
    """
    defines = tuple(f"-DSTUB_{word.upper()}" for word in (revision, *variants))
    kernel = stub_kernel(*variants, flags=flags)
    embed = (f'-DKERNEL_FILE="{kernel}"', f"-DKERNEL_SIZE={kernel.stat().st_size}")
    return program(APPS / "add_custom_stub.c", "-shared", *defines, *embed)


def stub_kernel(*variants, flags=()):
    """The kernel file inside stub_library()."""
    slots = 5 + ("print" in variants) + ("mix" in variants) + ("-DMEMINFO" in flags)
    core = "mix" if {"mix", "paired"} & set(variants) else "aiv"
    kernel = Kernel("add_custom", 0, 8 * slots, core, for_310p="paired" in variants and "mix" not in variants)
    defines = (f"-DSTUB_{word.upper()}" for word in variants)
    return kernel_file(APPS / "stub_kernel.c", kernel, flags=(*defines, *flags))


def stub_program(revision, *variants, flags=()):
    """A program, linked to stub_library(), that adds two vectors and prints the checked result."""
    library = stub_library(revision, *variants, flags=flags)
    return program(APPS / "stub_main.c", library, f"-Wl,-rpath,{library.parent}")
