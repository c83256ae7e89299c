"""Correct Triton kernels of the usual kinds."""

import triton
import triton.language as tl


@triton.jit
def add(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < n
    tl.store(out_ptr + i, tl.load(x_ptr + i, mask=inside) + tl.load(y_ptr + i, mask=inside), mask=inside)


@triton.jit
def softmax(x_ptr, out_ptr, rows, columns, BLOCK: tl.constexpr):
    j = tl.arange(0, BLOCK)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        x = tl.load(x_ptr + row * columns + j, mask=j < columns, other=-float("inf"))
        powers = tl.exp(x - tl.max(x, 0))
        tl.store(out_ptr + row * columns + j, powers / tl.sum(powers, 0), mask=j < columns)


@triton.jit
def layer_norm(x_ptr, weight_ptr, out_ptr, columns, epsilon, BLOCK: tl.constexpr):
    j = tl.arange(0, BLOCK)
    inside, i = j < columns, tl.program_id(0) * columns + j
    x = tl.load(x_ptr + i, mask=inside, other=0).to(tl.float32)
    centred = tl.where(inside, x - tl.sum(x, 0) / columns, 0)
    deviation = tl.sqrt(tl.sum(centred * centred, 0) / columns + epsilon)
    tl.store(out_ptr + i, centred / deviation * tl.load(weight_ptr + j, mask=inside), mask=inside)


@triton.jit
def matmul(a_ptr, b_ptr, out_ptr, m, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr):
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    j = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), out_ptr.dtype.element_ty)
    for start in range(0, k, DEPTH):
        step = start + tl.arange(0, DEPTH)
        a = tl.load(a_ptr + i * k + step[None, :], mask=(i < m) & (step[None, :] < k), other=0)
        b = tl.load(b_ptr + step[:, None] * n + j, mask=(step[:, None] < k) & (j < n), other=0)
        total = tl.dot(a, b, total, out_dtype=total.dtype)
    tl.store(out_ptr + i * n + j, total, mask=(i < m) & (j < n))


@triton.jit
def histogram(bin_ptr, weight_ptr, count_ptr, sum_ptr, largest_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < n
    bins, weights = tl.load(bin_ptr + i, mask=inside, other=0), tl.load(weight_ptr + i, mask=inside, other=0)
    tl.atomic_add(count_ptr + bins, 1, mask=inside)
    tl.atomic_add(sum_ptr + bins, weights, mask=inside)
    tl.atomic_max(largest_ptr, tl.max(bins, 0))


@triton.jit
def locked_sum(x_ptr, total_ptr, lock_ptr, BLOCK: tl.constexpr):
    j = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + tl.program_id(0) * BLOCK + j)
    while tl.atomic_cas(lock_ptr, 0, 1) == 1:
        pass
    tl.store(total_ptr + j, tl.load(total_ptr + j) + x)
    tl.debug_barrier()
    tl.atomic_xchg(lock_ptr, 0)


@triton.jit
def scan_and_sort(x_ptr, sums_ptr, sorted_ptr, place_ptr, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i)
    tl.store(sums_ptr + i, tl.cumsum(x, 0))
    tl.store(sorted_ptr + i, tl.sort(x))
    tl.store(place_ptr, tl.argmax(x, 0))
