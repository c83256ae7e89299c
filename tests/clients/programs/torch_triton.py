"""Triton kernels on PyTorch's tensors: autotuned by Triton's own timing, and on a second stream."""

import functools
import zlib

import torch
import triton
import triton_kernels as kernels

device = triton.runtime.driver.active.get_active_torch_device()
torch.manual_seed(0)
x, y = torch.randn(2, 4, 200).to(device)

briefly = functools.partial(triton.testing.do_bench, warmup=0, rep=0)
total = torch.empty_like(x)
configs = [triton.Config({"BLOCK": 128 * warps}, num_warps=warps) for warps in (1, 8)]
tuned = triton.autotune(configs, key=["n"], do_bench=briefly)(kernels.add)
tuned[lambda config: (triton.cdiv(800, config["BLOCK"]),)](x, y, total, 800)

first, second = torch.accelerator.current_stream(), torch.Stream()
second.wait_stream(first)
with second:
    scaled = total * 2
    out = torch.empty_like(scaled)
    kernels.softmax[(4,)](scaled, out, 4, 200, BLOCK=256)
    result = out.cpu()

torch.testing.assert_close(result, ((x.cpu() + y.cpu()) * 2).softmax(1))
print(f"softmax {zlib.crc32(result.numpy()):08x}")
