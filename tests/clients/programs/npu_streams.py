"""Uses streams, events, the caching allocator, a second device and a graph, and prints what it observes."""

import torch
import torch_npu  # noqa: F401

pinned = torch.arange(8.0).pin_memory()
side = torch.npu.Stream()
start, done = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
with torch.npu.stream(side):
    start.record()
    x = pinned.to("npu", non_blocking=True)
    y = x + x
    done.record()
torch.npu.current_stream().wait_event(done)
z = y * x
y.record_stream(torch.npu.current_stream())
print("across streams", z.tolist())
print("events", done.query(), start.elapsed_time(done) >= 0)

address = z.data_ptr()
del z
z = x + 1
print("block reused", z.data_ptr() == address, z.tolist())

reserved = torch.npu.memory_reserved()
large = torch.empty(32 << 20, device="npu")
large[:4].fill_(3)
print("large", large[:4].tolist(), torch.npu.memory_reserved() - reserved >= 128 << 20)
del large
torch.npu.empty_cache()
print("released", torch.npu.memory_reserved() == reserved)

with torch.npu.device(1):
    print("second device", (pinned.npu() * 3).tolist())

graph = torch.npu.NPUGraph()
with torch.npu.graph(graph):
    squares = (x + 1) * (x + 1)
for value in (1, 2):
    x.fill_(value)
    graph.replay()
    print("graph", squares[:2].tolist())
