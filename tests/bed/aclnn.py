"""Mock aclnn operators on the CANN stand-in, which lay out their launches as Huawei's do. They need no download.

    subprocess.run(aclnn.program("add", "scalar"), env=os.environ | aclnn.environment(log))
    aclnn.kernel("Add", instrumented=True)

The sources are in tests/standins/aclnn. Add and Sub take the op executor's layout, and Mul and Div take nnopbase's.
Sub and Div write less tiling data than their kernels declare.
"""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

from tests.bed import cann
from tests.bed.cache import REPOSITORY, cached, check, tool

SOURCES = REPOSITORY / "tests/standins/aclnn"
DTYPES = {"float32": "float", "float16": "_Float16"}
TILING_SIZE = 80 + 8  # struct tiling, and the ring index
BLOCKS = 8
# An instrumented kernel writes three 64-bit words: this mark, the block count, and the iterations of its loops.
MARK = 0x600D600D600D600D
# The arguments of program() for each way in which a launch (x, y, out, workspace, tiling) can be laid out.
CASES = {
    "executor": ("add",),
    "executor scalar": ("add", "scalar"),
    "cached scalar": ("add", "scalar", "repeat=2"),
    "saturating": ("add", "saturating"),
    "nnopbase": ("mul",),
    "nnopbase scalar": ("mul", "scalar"),
}
# What program() prints.
RESULTS = {
    "add": "3 4 5 6 7 8 9 10\n",
    "sub": "-1 0 1 2 3 4 5 6\n",
    "mul": "2 4 6 8 10 12 14 16\n",
    "div": "0.5 1 1.5 2 2.5 3 3.5 4\n",
}


class Operator(NamedTuple):
    inputs: int
    result: str  # in C; see kernel.c
    sums: bool = False
    mixed: bool = False
    by_width: bool = False  # its .json says that it serves every dtype of its width


OPERATORS = {
    "Add": Operator(2, "x + alpha * y"),
    "Sub": Operator(2, "x - alpha * y"),
    "Mul": Operator(2, "x * y"),
    "Div": Operator(2, "x / y"),
    "Relu": Operator(1, "x < 0 ? 0 : x"),
    "ReluGrad": Operator(2, "y > alpha ? x : 0"),
    "Fill": Operator(1, "x"),
    "ViewCopy": Operator(1, "x", by_width=True),
    "ReduceSum": Operator(1, "x", sums=True),
    "MatMul": Operator(2, "x * y", sums=True, mixed=True),
}


def libraries():
    """The folder of libopapi.so and libnnopbase.so."""
    runtime = cann.libraries("9.2")
    parts = {"nnopbase": ("tensors.c", "layouts.c", "kernel_files.c"), "opapi": ("operators.c", "cache.c")}
    needs = {"nnopbase": ("-lascendcl", "-lascend_dump"), "opapi": ("-lnnopbase",)}

    def build(folder):
        for name, sources in parts.items():
            options = ("-shared", "-fvisibility=hidden", "-o", f"lib{name}.so", f"-L{runtime}", "-L.", *needs[name])
            check(tool("gcc"), *cann.FLAGS, *(SOURCES / source for source in sources), *options, cwd=folder)

    return cached("aclnn", [*_sources(), *cann.INTERFACE, cann.FLAGS], build)


def kernels(*, instrumented=False):
    """A folder with <operator>_<dtype>.o and .json for every operator. Each holds the kernel <operator>_<dtype>_1."""

    def build(folder):
        for name, operator in OPERATORS.items():
            for dtype in DTYPES:
                shutil.copy(_kernel_file(name, dtype, instrumented), folder / f"{name}_{dtype}.o")
                (folder / f"{name}_{dtype}.json").write_text(json.dumps(_description(operator, dtype)))

    inputs = [*_sources(), *cann.INTERFACE, cann.STANDIN / "device_elf.py", Path(__file__), instrumented]
    return cached("aclnn-kernels", inputs, build)


def kernel(name, dtype="float32", *, instrumented=False):
    """One kernel file. The instrumented build takes one more pointer, right after the tiling slot; see MARK."""
    return kernels(instrumented=instrumented) / f"{name}_{dtype}.o"


def program(*arguments):
    """The command line of a C program that runs one operator; its usage is at the top of program.c."""
    linking = (f"-L{libraries()}", "-lopapi", "-lnnopbase", f"-Wl,-rpath-link,{cann.libraries('9.2')}")
    return [cann.program(SOURCES / "program.c", *linking), *arguments]


def environment(log=None, *, layout="9.2", ring=False, **options):
    """As cann.environment, with the operators. ring turns the ring of shapes on, as torch_npu does by itself."""
    variables = cann.environment(layout, log, **options)
    variables["LD_LIBRARY_PATH"] += f":{libraries()}"
    variables["ASCEND_OPP_PATH"] = str(kernels())
    return variables | ({"ASCEND_DUMP_SCENE": "aic_err_brief_dump"} if ring else {})


def _sources():
    return [*sorted(SOURCES.glob("*.c")), *cann.headers(SOURCES)]


def _kernel_file(name, dtype, instrumented):
    operator = OPERATORS[name]
    roles = (*["ffts"] * operator.mixed, *["input"] * operator.inputs, "output", "workspace", ("tiling", TILING_SIZE))
    size = 8 * (len(roles) + instrumented)
    described = cann.Kernel(f"{name}_{dtype}", 1, size, "mix" if operator.mixed else "aiv", roles)
    macros = {
        "KERNEL": described.name,
        "ELEMENT": DTYPES[dtype],
        "INPUTS": operator.inputs,
        "RESULT": operator.result,
        "MIXED": int(operator.mixed),
        "SUMS": int(operator.sums),
    } | ({"MEMINFO": MARK} if instrumented else {})
    flags = tuple(f"-D{macro}={value}" for macro, value in macros.items())
    return cann.kernel_file(SOURCES / "kernel.c", described, flags=flags)


def _description(operator, dtype):
    tensor = {"dtype": dtype, "format": "ND", "paramType": "required", "shape": [-2]}
    tensor |= {"dtype_match_mode": "DtypeByte"} if operator.by_width else {}
    return {
        "magic": "RT_DEV_BINARY_MAGIC_ELF" if operator.mixed else "RT_DEV_BINARY_MAGIC_ELF_AIVEC",
        "intercoreSync": 0,
        "opParaSize": TILING_SIZE,
        "workspace": {"num": 1, "size": [-1], "type": [0]},
        "supportInfo": {
            "inputs": [{"name": name, **tensor} for name in ("x", "y")[: operator.inputs]],
            "outputs": [{"name": "out", **tensor}],
        },
    }
