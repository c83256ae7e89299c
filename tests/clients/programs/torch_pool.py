"""Prints, as JSON, where the device's allocator puts tensors."""

import json

import torch


def tensor(size):
    return torch.empty(size, dtype=torch.uint8, device="hipdev")


facts = {}
first, second, third = tensor(4004), tensor(1), tensor(512)
start = first.data_ptr()
facts["offsets"] = [second.data_ptr() - start, third.data_ptr() - start]
del first, second
facts["offset after merging"] = tensor(4608).data_ptr() - start

shared = tensor(4608)
shared.record_stream(other := torch.Stream())
with other:
    facts["another stream has its own segment"] = not 0 <= tensor(1).data_ptr() - start < 2 << 20
del shared
other.synchronize()
facts["offset after record_stream"] = tensor(4608).data_ptr() - start

tensor((1 << 20) + 1)
facts["reserved MiB"] = torch.hipdev.memory_reserved() >> 20
torch.hipdev.empty_cache()
facts["reserved MiB after empty_cache"] = torch.hipdev.memory_reserved() >> 20
facts["allocated"] = torch.hipdev.memory_allocated()
print(json.dumps(facts))
