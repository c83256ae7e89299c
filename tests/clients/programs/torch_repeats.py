"""torch_repeats.py COUNT: a launch comes COUNT times, and then races on a tensor of another shape."""

import sys

import torch
from stamping import stamp

side = torch.Stream()
first = torch.empty(256, device="hipdev")
address = first.data_ptr()
for _ in range(int(sys.argv[1])):
    stamp(address, 256, 1)
torch.accelerator.synchronize()
del first

second = torch.empty(16, 16, device="hipdev")
assert second.data_ptr() == address
stamp(address, 256, 1)
with side:
    second.log()
torch.accelerator.synchronize()
