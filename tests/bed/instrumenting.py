"""Compilers for `interpose instrument` that leave a CPU twin, made from the very IR that interpose has them compile.

interpose("instrument", source, "-o", output, "--compiler", instrumenting.compiler(19), "--", *instrumenting.flags(19))
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bed import hip
from tests.bed.cache import REPOSITORY, cached, check, tool
from tests.standins.hsa import twins

_DEVICE_LIBRARIES = Path("/usr/lib/x86_64-linux-gnu/amdgcn/bitcode")

# The bed's other twins are made before the device libraries are linked in. These are the intrinsics that they bring.
_LINKED_FORMS = [
    (r"@llvm\.amdgcn\.(work(?:item|group)\.id\.[xyz])\(\)", r"@twin.\1()"),
    (r"^declare .*@twin\.work.*$", ""),
    (
        r"^  (%[\w.]+) = .*@llvm\.amdgcn\.dispatch\.ptr\(\).*$",
        r"  \1 = alloca [64 x i8], align 8\n  call void @twin.packet(ptr \1)",
    ),
    (r"@llvm\.amdgcn\.ldexp\.f32", "@ldexpf"),
    (r' "target-(cpu|features)"="[^"]*"', ""),
]


def compiler(version):
    """Clang 15 is reached through hipcc."""
    real = ["env", "HIP_PLATFORM=amd", tool("hipcc")] if version == 15 else [tool(f"clang++-{version}")]
    text = script(real, tool(f"clang-{version}"), otherwise=real)

    def write(folder):
        (folder / "compiler").write_text(text)
        (folder / "compiler").chmod(0o755)

    return cached("twin-compiler", [text], write) / "compiler"


def flags(version):
    """Debian has device libraries only for clang 15. Later ones can read them, but do not find them."""
    if version == 15:
        return ["-std=c++17"]
    names = ["ockl", "ocml", "oclc_abi_version_400", "oclc_isa_version_90a", "oclc_wavefrontsize64_on"]
    libraries = [f"--hip-device-lib-path={_DEVICE_LIBRARIES}", *(f"--hip-device-lib={name}.bc" for name in names)]
    headers = ["-nogpuinc", "-include", "__clang_hip_runtime_wrapper.h", f"-isystem{hip.newest_packages().headers}"]
    return ["-std=c++17", "-mcode-object-version=4", *headers, *libraries]


def script(front_end, clang, otherwise):
    """It names itself as the clang that it runs, so interpose comes back to it with the IR."""
    own = ["env", "LD_PRELOAD=", "LD_LIBRARY_PATH=", f"PYTHONPATH={REPOSITORY}", sys.executable, "-m", __name__, clang]
    return f"""#!/bin/sh
case " $* " in
*" -### "*) echo " \\"$0\\" \\"-cc1\\" " >&2 ;;
*" -emit-llvm "*) exec {shlex.join(front_end)} "$@" ;;
*" -mcpu="*) exec {shlex.join(own)} "$@" ;;
*) exec {shlex.join(otherwise)} "$@" ;;
esac
"""


def host_ir(device_ir):
    for pattern, replacement in _LINKED_FORMS:
        device_ir = re.sub(pattern, replacement, device_ir, flags=re.MULTILINE)
    # The LDS is among the twin's variables. An access past it must find room, since on a GPU it does not fault.
    before, after = (f"\n@twin.{name} = global [{1 << 20} x i8] zeroinitializer\n" for name in ("before", "after"))
    return before + twins.host_ir(device_ir + _geometry_functions()).replace("source_filename", "; ") + after


def _geometry_functions():
    def ask(result, what, axis):
        return (
            f"  %{result}.wide = call i64 @twin_get_{what}(i32 {axis})\n  %{result} = trunc i64 %{result}.wide to i32\n"
        )

    text = "".join(
        f"declare i64 @twin_get_{what}(i32)\n" for what in ("local_id", "group_id", "local_size", "num_groups")
    )
    packet = ""
    for axis, letter in enumerate("xyz"):
        for unit, what in ("workitem", "local_id"), ("workgroup", "group_id"):
            text += f"define internal i32 @twin.{unit}.id.{letter}() {{\n{ask('id', what, axis)}  ret i32 %id\n}}\n"
        packet += f"""{ask(f"size{axis}", "local_size", axis)}{ask(f"groups{axis}", "num_groups", axis)}
  %block{axis} = trunc i32 %size{axis} to i16
  %block{axis}.at = getelementptr i8, ptr %packet, i32 {4 + 2 * axis}
  store i16 %block{axis}, ptr %block{axis}.at
  %grid{axis} = mul i32 %size{axis}, %groups{axis}
  %grid{axis}.at = getelementptr i8, ptr %packet, i32 {12 + 4 * axis}
  store i32 %grid{axis}, ptr %grid{axis}.at
"""
    return f"{text}define internal void @twin.packet(ptr %packet) {{\n{packet}  ret void\n}}\n"


def _compile_with_twin(clang, *arguments):
    if status := subprocess.run([clang, *arguments]).returncode:
        sys.exit(status)
    *_, source, _, output = arguments
    folder = Path(hip.environment(hip.VERSIONS[0])["HSA_STANDIN_TWINS"])
    with TemporaryDirectory(dir=folder) as name:
        host, twin = Path(name, "host.ll"), Path(name, "twin.so")
        device_ir = Path(source).read_text()
        if "@llvm.masked." in device_ir:
            optimiser = tool(Path(clang).name.replace("clang", "opt"))
            device_ir = check(optimiser, "-S", "-passes=scalarize-masked-mem-intrin", source)
        host.write_text(host_ir(device_ir))
        check(clang, "-w", "-O0", "-fPIC", "-shared", "-Wl,-Bsymbolic,-z,lazy", host, "-lm", "-o", twin)
        os.replace(twin, folder / twins.library_name(Path(output).read_bytes()))


if __name__ == "__main__":
    _compile_with_twin(*sys.argv[1:])
