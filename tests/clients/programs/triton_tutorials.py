"""triton_tutorials.py [CASE...]: runs Triton kernels, compares them with numpy, and prints a hash of each result."""

import sys
import zlib

import numpy as np
import triton
import triton_kernels as kernels
from ml_dtypes import bfloat16
from tiny_tensors import Tensor

random = np.random.default_rng(0)


def numbers(dtype, *shape):
    return (random.normal(size=shape) * 4).astype(dtype)


def zeros(dtype, *shape, **options):
    return Tensor(np.zeros(shape, dtype), **options)


def compare(name, tensor, expected, tolerance=0):
    result = tensor.numpy()
    np.testing.assert_allclose(result.astype(float), np.asarray(expected, float), tolerance, tolerance, err_msg=name)
    print(name, result.dtype, f"{zlib.crc32(result.tobytes()):08x}")


def add():
    for dtype, huge in ("float32", False), ("float16", True), (bfloat16, False), ("int8", False), ("int64", True):
        x, y, out = numbers(dtype, 1000), numbers(dtype, 1000), zeros(dtype, 1000, huge=huge)
        kernels.add[(4,)](Tensor(x, huge), Tensor(y, huge), out, 1000, BLOCK=256)
        compare("add", out, x + y)


def softmax():
    x, out = numbers("float32", 5, 200), zeros("float32", 5, 200)
    kernels.softmax[(2,)](Tensor(x), out, 5, 200, BLOCK=256)
    compare("softmax", out, np.exp(x) / np.exp(x).sum(1, keepdims=True), 1e-6)


def layer_norm():
    x, weight, out = numbers("float16", 3, 784), numbers("float16", 784), zeros("float16", 3, 784)
    kernels.layer_norm[(3,)](Tensor(x), Tensor(weight), out, 784, 1e-5, BLOCK=1024, num_warps=2)
    x = x.astype(float)
    compare("layer_norm", out, (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * weight, 1e-3)


def matmul():
    m, n, k = 80, 48, 72
    for dtype, wide, tile in ("float16", "float32", 64), (bfloat16, "float32", 32), ("int8", "int32", 32):
        a, b, out = numbers(dtype, m, k), numbers(dtype, k, n), zeros(wide, m, n)
        grid = triton.cdiv(m, tile), triton.cdiv(n, tile)
        kernels.matmul[grid](Tensor(a), Tensor(b), out, m, n, k, TILE=tile, DEPTH=32)
        compare("matmul", out, a.astype(float) @ b.astype(float), 1e-4)


def atomics():
    for huge in False, True:
        bins, weights = random.integers(7, size=500, dtype="int32"), numbers("float32", 500)
        counts, sums, largest = (zeros(dtype, size, huge=huge) for dtype, size in [("i4", 7), ("f4", 7), ("i4", 1)])
        kernels.histogram[(2,)](Tensor(bins), Tensor(weights), counts, sums, largest, 500, BLOCK=256)
        compare("counts", counts, np.bincount(bins))
        compare("sums", sums, np.bincount(bins, weights), 1e-4)
        compare("largest", largest, [6])
    x, total = numbers("int32", 3, 128), zeros("int32", 128)
    kernels.locked_sum[(3,)](Tensor(x), total, zeros("int32", 1), BLOCK=128)
    compare("locked_sum", total, x.sum(0))


def scan_and_sort():
    x, sums, in_order, place = numbers("int32", 256), zeros("int32", 256), zeros("int32", 256), zeros("int32", 1)
    kernels.scan_and_sort[(1,)](Tensor(x), sums, in_order, place, BLOCK=256, num_warps=2)
    compare("scan", sums, x.cumsum())
    compare("sort", in_order, np.sort(x))
    compare("argmax", place, [x.argmax()])


def autotune():
    def run_once(launch, quantiles):
        launch()
        return [1.0] * len(quantiles)

    configs = [triton.Config({"BLOCK": 128 * warps}, num_warps=warps) for warps in (1, 8)]
    tuned = triton.autotune(configs, key=["n"], do_bench=run_once)(kernels.add)
    x, y, out = numbers("float32", 2048), numbers("float32", 2048), zeros("float32", 2048)
    tuned[lambda config: (2048 // config["BLOCK"],)](Tensor(x), Tensor(y), out, 2048)
    compare("autotune", out, x + y)


CASES = {case.__name__: case for case in (add, softmax, layer_norm, matmul, atomics, scan_and_sort, autotune)}

if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        CASES[name]()
