"""A Triton kernel writes past a tensor in PyTorch's pool. Triton's cache moves after the first launch, as it does
under torch.compile."""

import os
import sys

import torch
import triton
from triton_faults import double

x = torch.ones(100).to("hipdev") + 1
out = torch.empty_like(x)
os.environ["TRITON_CACHE_DIR"] = sys.argv[1]
triton.runtime.driver.reset_active()
double[(3,)](x, out, 100, True, num_warps=1)
print(out.cpu().sum().item())
