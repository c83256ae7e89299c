"""triton_builds.py FOLDER: writes other builds of the kernel `add` for float32, as NAME.hsaco with its cache files."""

import shutil
import sys
from pathlib import Path

import triton
import triton.language as tl
import triton_kernels as kernels
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def subtract(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + i, tl.load(x_ptr + i, mask=i < n) - tl.load(y_ptr + i, mask=i < n), mask=i < n)


class Logging:
    @triton.jit
    def add(x_ptr, y_ptr, out_ptr, n, log_ptr, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out_ptr + i, tl.load(x_ptr + i, mask=i < n) + tl.load(y_ptr + i, mask=i < n), mask=i < n)
        tl.store(log_ptr + tl.program_id(0), tl.sum((i < n).to(tl.int32), 0))


class Reducing:
    @triton.jit
    def add(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + i, mask=i < n, other=0)
        is_small = tl.max(x, 0) < 1e30
        tl.store(out_ptr + i, x + tl.load(y_ptr + i, mask=i < n), mask=(i < n) & is_small)


def build(name, function, block=256, warps=4):
    types = {"n": "i32", "log_ptr": "*i32", "BLOCK": "constexpr"}
    source = ASTSource(function, {each: types.get(each, "*fp32") for each in function.arg_names}, {"BLOCK": block})
    kernel = triton.compile(source, target=GPUTarget("hip", "gfx90a", 64), options={"num_warps": warps})
    for path in map(Path, kernel.metadata_group.values()):
        shutil.copy(path, Path(sys.argv[1], name + path.suffix))


build("subtract", subtract)
build("logging", Logging.add)
build("reducing", Reducing.add)
build("two_warps", kernels.add, warps=2)
build("half_tiles", kernels.add, block=128)
