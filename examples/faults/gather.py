"""A Triton kernel that gets an index past the end of its table. Find it with `--check memory`."""

import torch
import triton
import triton.language as tl


@triton.jit
def gather(table, indexes, out):
    i = tl.arange(0, 64)
    tl.store(out + i, tl.load(table + tl.load(indexes + i)))


device = torch.accelerator.current_accelerator()
indexes = torch.arange(64)
indexes[17] = 103
out = torch.empty(64, device=device)
gather[(1,)](torch.ones(100).to(device), indexes.to(device), out, num_warps=1)
print("sum", out.cpu().sum().item())
