"""Real CANN clients on the stand-in: torch_npu, with the mock operators of aclnn.py, and pto-kernels' host stubs.

    subprocess.run(["python", "script.py"], env=os.environ | npu_clients.environment(log))

The operators are those of tests/standins/aclnn/operators.def. Any other ends the process with a message, and so does
printing a tensor that is still on the device.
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
_ABORTING = 'void {}(void) {{ fputs("CANN stand-in: {}\\n", stderr); abort(); }}\n'
_NO_OPERATOR = "this operator is not among the mock's (tests/standins/aclnn/operators.def); call .cpu() first"


def install():
    """Fills the cache with all that environment() and the instrumented kernels need."""
    environment()
    instrumented_kernels()


def environment(log=None):
    """The variables to add to a process, whose `python` then has torch_npu. log is as for cann.environment."""
    variables = aclnn.environment(log)
    toolkit = _toolkit()
    variables["LD_LIBRARY_PATH"] += f":{toolkit / 'lib64'}"
    # torch_npu looks for its own file beside torch, and here the two are in separate folders.
    variables["TORCH_ACL_INIT_CONFIG_PATH"] = str(_torch_npu() / "torch_npu/acl_default.json")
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


def _stub(name):
    """torch_npu describes tensors for the older aclop interface when it finds no aclnn operator."""
    is_fallback = name == "aclCreateTensorDesc" or name.startswith("aclop")
    return _ABORTING.format(name, _NO_OPERATOR if is_fallback else f"{name} is not implemented")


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
        stubs = "#include <stdio.h>\n#include <stdlib.h>\n" + "".join(map(_stub, absent))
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
