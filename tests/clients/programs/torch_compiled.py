"""Compiles a model whole, trains it beside the profiler, and prints what the compiler and the profiler saw."""

import torch
from torch import nn
from torch._dynamo.utils import counters

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(24, 40), nn.Tanh()).to("hipdev")
x = torch.randn(8, 24).to("hipdev")
compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
for _ in range(2):
    torch.testing.assert_close(compiled(x), model(x))
    compiled(x).sum().backward()
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True) as profile:
    model(x)
print(
    counters["stats"]["unique_graphs"],
    [event.input_shapes[:3] for event in profile.events() if event.name == "aten::addmm"],
)
