"""Runs operators on the device and on the CPU, and prints the name of each one whose results agree."""

import torch

OPERATORS = {
    "broadcast": lambda x: torch.add(x, x[0], alpha=2) - x[:, :1] * 3,
    "in_place": lambda x: x.clone()[1:, ::2].div_(x[0, ::2]).neg_(),
    "functions": lambda x: torch.stack([x.exp(), x.tanh(), x.sigmoid(), x.exp().sqrt(), (x * x).log()]),
    "half": lambda x: (x.half() * x.half()).float() + x.bfloat16().relu(),
    "transpose": lambda x: x.long().t().contiguous(),
    "fill": lambda x: x.clone()[:, 1].fill_(3) + x.new_ones(6) + x.new_zeros(()),
    "sum": lambda x: x.view(3, 2, 10).sum((0, 2), keepdim=True) + x.sum(0) + x.sum(),
    "matmul": lambda x: torch.addmm(x[0], x.t(), x, beta=2, alpha=3),
    "batches": lambda x: x.view(2, 3, 10) @ x.view(2, 10, 3),
    "resize": lambda x: x.clone().resize_(200)[:60],
    "from_host": lambda x: x.clone().t().copy_(torch.arange(6)),
    "empty": lambda x: x[:0] + 1,
    "fallback": lambda x: x[x > 0].sort().values.softmax(0) * x.max().item(),
}

torch.manual_seed(0)
x = torch.randn(6, 10)
for name, operator in OPERATORS.items():
    result = operator(x.to("hipdev"))
    assert result.device.type == "hipdev"
    torch.testing.assert_close(result.cpu(), operator(x), msg=lambda text, name=name: f"{name}: {text}")
    print(name)
