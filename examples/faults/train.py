"""A PyTorch model whose normalisation divides 0 by 0 for a row of padding. Find it with `--check nan`."""

import torch
from torch import nn


class Norm(nn.Module):
    def forward(self, x):
        return x / (x * x).sum(1, keepdim=True).sqrt()


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm, self.head = nn.Linear(16, 32, bias=False), Norm(), nn.Linear(32, 4)

    def forward(self, x):
        return self.head(self.norm(self.embed(x)))


torch.manual_seed(0)
device = torch.accelerator.current_accelerator()
batch = torch.rand(8, 16)
batch[5] = 0
loss = Model().to(device)(batch.to(device)).sum()
print("loss", loss.item())
