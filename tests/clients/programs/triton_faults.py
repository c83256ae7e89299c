"""triton_faults.py wrong|right|graph: Triton kernels with planted faults of the usual kinds, or their correct forms."""

import ctypes
import sys
import zlib

import numpy as np
import triton
import triton.language as tl
from tiny_tensors import HOST_TO_DEVICE, Tensor, check, hip


@triton.jit
def double(x_ptr, out_ptr, n, WRONG: tl.constexpr):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(out_ptr + i, 2 * tl.load(x_ptr + i, mask=i < n), mask=None if WRONG else i < n)  # no mask


@triton.jit
def matmul(a_ptr, b_ptr, out_ptr, k, WRONG: tl.constexpr):
    i, j, total = tl.arange(0, 16)[:, None], tl.arange(0, 16)[None, :], tl.zeros((16, 16), tl.float32)
    for start in range(0, k, 16):
        a = tl.load(a_ptr + i * k + start + j, mask=start + j < k, other=0)
        b = tl.load(b_ptr + (start + i) * 16 + j, mask=(start + i < k) | WRONG, other=0)  # the last tile
        total = tl.dot(a, b, total)
    tl.store(out_ptr + i * 16 + j, total)


@triton.jit
def look_up(table, index):
    return tl.load(table + index)  # a bad index


@triton.jit
def gather(table, index_ptr, out_ptr):
    i = tl.arange(0, 64)
    tl.store(out_ptr + i, look_up(table, tl.load(index_ptr + i)))  # its caller


@triton.jit
def difference(x_ptr, out_ptr, first):
    i = tl.arange(0, 64)
    earlier = tl.load(x_ptr + (i - 1), mask=i >= first, other=0)  # a negative offset
    tl.store(out_ptr + i, tl.load(x_ptr + i) - earlier)


@triton.jit
def count_row(counts, row, stride, start, WRONG: tl.constexpr):
    offset = row * stride if WRONG else row.to(tl.int64) * stride
    tl.atomic_add(counts + (offset.to(tl.int64) - start), 1)  # 32 bits overflow


def show(name, tensor):
    print(name, f"{zlib.crc32(tensor.numpy().tobytes()):08x}")


def main(wrong):
    def zeros(size, dtype="float32", **options):
        return Tensor(np.zeros(size, dtype), **options)

    numbers = np.arange(384, dtype="float32") % 7
    double[(2,)](Tensor(numbers[:100]), out := zeros(100), 100, wrong, num_warps=1)
    show("double", out)

    halves = numbers.astype("float16")
    matmul[(1,)](Tensor(halves, True), Tensor(halves, True), out := zeros(256), 24, wrong, num_warps=1)
    show("matmul", out)

    indexes = np.arange(64, dtype="int32")
    indexes[17] = 103 if wrong else 99
    gather[(1,)](Tensor(numbers[:100]), Tensor(indexes), out := zeros(64), num_warps=1)
    show("gather", out)

    difference[(1,)](Tensor(numbers[:64]), out := zeros(64), 0 if wrong else 16, num_warps=1)
    show("difference", out)

    # The tensor stands for the part of a huge one that begins at element 2^31.
    count_row[(1,)](out := zeros(8, "int32", huge=True), 1 << 16, 1 << 15, 1 << 31, wrong, num_warps=1)
    show("count_row", out)


def in_a_graph():
    """The index goes bad between the first run of the graph and the second."""
    stream, graph, runnable = (ctypes.c_void_p() for _ in range(3))
    indexes = np.arange(64, dtype="int32")
    tensors = Tensor(np.arange(100, dtype="float32")), Tensor(indexes), Tensor(np.zeros(64, "float32"))
    check(hip.hipStreamCreate(ctypes.byref(stream)))
    triton.runtime.driver.active.get_current_stream = lambda device: stream.value
    check(hip.hipStreamBeginCapture(stream, 0))
    gather[(1,)](*tensors, num_warps=1)
    check(hip.hipStreamEndCapture(stream, ctypes.byref(graph)))
    check(hip.hipGraphInstantiate(ctypes.byref(runnable), graph, None, None, ctypes.c_size_t(0)))
    for indexes[5] in 99, 1 << 28, 98:
        check(hip.hipMemcpy(tensors[1].address, indexes.ctypes.data, indexes.nbytes, HOST_TO_DEVICE))
        check(hip.hipGraphLaunch(runnable, stream))
        check(hip.hipStreamSynchronize(stream))
        print(tensors[2].numpy()[4:7])


if __name__ == "__main__":
    in_a_graph() if sys.argv[1] == "graph" else main(sys.argv[1] == "wrong")
