"""operators.py COUNT: prints, for each kind of call, the nanoseconds of the quickest batch of COUNT calls."""

import sys
import time

import torch


class Adder(torch.nn.Module):
    def forward(self, x):
        return quickest(lambda: x + x)


def quickest(call):
    times = []
    for _ in range(100):
        start = time.perf_counter_ns()
        for _ in range(int(sys.argv[1])):
            call()
        times.append(time.perf_counter_ns() - start)
    return min(times)


torch.set_num_threads(1)
device = torch.ones(1, device="hipdev").device
model = Adder()
for _ in range(3):
    model = torch.nn.Sequential(model)
print(Adder().forward(torch.ones(16)))
print(model(torch.ones(16, requires_grad=True)))
print(quickest(lambda: torch.empty(16, device=device)))
