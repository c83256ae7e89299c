"""Prints the nanoseconds that the quickest batch of small torch_npu steps took. The argument is the batch's size."""

import sys
import time

import torch
import torch_npu  # noqa: F401

x = torch.ones(4, 4).npu()
times = []
for _ in range(20):
    start = time.perf_counter_ns()
    for _ in range(int(sys.argv[1])):
        result = torch.relu(x @ x + x) * x
    torch.npu.synchronize()
    times.append(time.perf_counter_ns() - start)
print(min(times))
