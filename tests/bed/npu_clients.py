"""Real CANN clients on the stand-in: torch_npu, with the mock operators of aclnn.py, and pto-kernels' host stubs.

    subprocess.run(["python", "script.py"], env=os.environ | npu_clients.environment(log))

An operator that the mock lacks ends the process with a message that names a missing aclop function.
"""

import os
import re
from pathlib import Path

from tests.bed import aclnn, cann, pythons
from tests.bed.cache import cached, check, tool

# The wheels link to these as well as to the runtime.
_OTHER_LIBRARIES = (
    *("hccl", "acl_op_compiler", "ge_runner", "graph", "acl_tdt_channel"),
    *("error_manager", "profapi", "unified_dlog", "mmpa", "c_sec"),
)
_CANN_SYMBOL = re.compile(r"acl(?!rtlaunch_)|rts?[A-Z]|Msprof|Hccl")
# A function that only returned an error would leave torch_npu looping over garbage for minutes.
_ABORTING = 'void {0}(void) {{ fputs("CANN stand-in: {0} is not implemented\\n", stderr); abort(); }}\n'


def install():
    """Fills the cache with all that environment() and the instrumented kernels need."""
    environment()
    instrumented_kernels()


def environment(log=None):
    """The variables to add to a process, whose `python` then has torch_npu. log is as for cann.environment."""
    variables = aclnn.environment(log)
    toolkit = _toolkit()
    variables["LD_LIBRARY_PATH"] += f":{toolkit / 'lib64'}"
    return variables | {"ASCEND_HOME_PATH": str(toolkit), "PATH": f"{python().parent}:{os.environ['PATH']}"}


def instrumented_kernels():
    """The folder of the operators' kernels that take a meminfo pointer, such as Add_float32.o."""
    return aclnn.kernels(instrumented=True)


def python():
    return pythons.with_packages("cann", pythons.torch(), _torch_npu())


def pto_library():
    """pto-kernels' device code and its pto_launch_* functions. Its Python module is built for an older torch_npu."""
    return pythons.installed("--no-deps", "pto-kernels==0.1.7") / "pto_kernels/lib/libno_workspace_kernel.so"


def _torch_npu():
    return pythons.installed("--no-deps", "torch-npu==2.13.0")


def _symbols(option, *libraries):
    return {line.split()[0] for line in check(tool("nm"), "-DP", option, *libraries).splitlines() if line}


def _toolkit():
    """The rest of a CANN installation. The wheels bind every symbol at load, so each that is missing gets a stub."""
    runtime, support = cann.libraries("9.2"), cann.STANDIN / "toolkit/support.c"
    package = _torch_npu() / "torch_npu"
    clients = [*package.glob("_C*.so"), *sorted(package.glob("lib/libt*.so")), pto_library()]

    def build(folder):
        for name in ("lib64", "runtime", "compiler"):  # torch_npu checks that the last two exist
            (folder / name).mkdir()

        def gcc(*arguments):
            check(tool("gcc"), *cann.FLAGS, "-shared", *arguments, cwd=folder / "lib64")

        gcc(support, "-o", "libsupport.so")
        present = _symbols("--defined-only", folder / "lib64/libsupport.so", *runtime.glob("*.so"))
        absent = sorted(filter(_CANN_SYMBOL.match, _symbols("--undefined-only", *clients) - present))
        stubs = "#include <stdio.h>\n#include <stdlib.h>\n" + "".join(map(_ABORTING.format, absent))
        (folder / "absent.c").write_text(stubs)
        gcc(
            support,
            folder / "absent.c",
            "-o",
            "libsupport.so",
            f"-L{runtime}",
            "-Wl,--no-as-needed",
            "-lascendcl",
            "-lruntime",
        )
        for name in _OTHER_LIBRARIES:
            (folder / f"lib64/lib{name}.so").symlink_to("libsupport.so")

    return cached("cann-toolkit", [Path(__file__), support, *map(str, [runtime, *clients])], build)
