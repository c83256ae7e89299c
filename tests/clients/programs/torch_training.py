"""Trains a small model on the device and on the CPU, compares them, and prints a hash of the weights."""

import copy
import zlib

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(24, 40), nn.Linear(40, 5, bias=False)])

    def forward(self, x):
        hidden = self.layers[0](x).relu()
        return self.layers[1](hidden * hidden + hidden)


def train(model, inputs, labels):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for _ in range(2):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
    return torch.cat([parameter.detach().cpu().flatten() for parameter in model.parameters()])


torch.manual_seed(0)
model, inputs, labels = Model(), torch.randn(8, 24), torch.randint(5, (8,))
weights = train(copy.deepcopy(model).to("hipdev"), inputs.to("hipdev"), labels.to("hipdev"))
torch.testing.assert_close(weights, train(model, inputs, labels))
print(f"weights {zlib.crc32(weights.numpy()):08x}")
