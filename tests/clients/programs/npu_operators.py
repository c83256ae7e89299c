"""Runs operators on the NPU and on the CPU, and prints for each whether the results agree."""

import torch
import torch_npu  # noqa: F401


def in_place(x, y):
    z = x.clone()
    z += y
    z *= 3
    z[:, ::2] -= 1
    return z


def backward(x, y):
    weights = y.t().contiguous().requires_grad_()
    model = torch.nn.Sequential(torch.nn.Identity(), torch.nn.ReLU())
    (model(x @ weights) * 2).sum().backward()
    return weights.grad


OPERATORS = {
    "add": lambda x, y: torch.add(x, y, alpha=2),
    "add scalar": lambda x, y: x + 1,
    "add scalar again": lambda x, y: x + 1,
    "sub broadcast": lambda x, y: x - y[0],
    "mul": lambda x, y: x * y,
    "mul scalar": lambda x, y: x * 0.5,
    "div scalar": lambda x, y: x / 4,
    "fill": lambda x, y: torch.ones_like(x) + torch.zeros_like(y) + torch.full_like(x, 7),
    "mask": lambda x, y: torch.full_like(x, -torch.inf) + y,
    "in place": in_place,
    "sum": lambda x, y: x.sum(0),
    "matmul": lambda x, y: x @ y.t(),
    "backward": backward,
}

x, y = torch.arange(24.0).reshape(4, 6) - 5, torch.arange(24.0).reshape(4, 6) % 5 - 1
for name, operator in OPERATORS.items():
    print(name, torch.equal(operator(x.npu(), y.npu()).cpu(), operator(x, y)))
print("float16", torch.equal((x.half().npu() * y.half().npu() + 1).cpu(), x.half() * y.half() + 1))
