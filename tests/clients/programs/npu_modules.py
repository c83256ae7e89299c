"""A model's forward and backward pass on torch_npu."""

import torch
import torch_npu  # noqa: F401


class Scale(torch.nn.Module):
    def forward(self, x):
        return x * x


x = torch.ones(8).npu().requires_grad_()
torch.nn.Sequential(Scale(), Scale())(x).backward(torch.ones(8).npu())
print(x.grad.cpu().tolist())
