"""Instruments Triton kernels for three GPUs. Prints the fused multiply-adds in the machine code, before and after."""

import json
import re

import triton
import triton_faults
import triton_kernels
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend

from interpose.instrument.rewriter import instrument

SMALL = [["tt.divisibility", 16], ["tt.pointer_range", 32]]  # such a tensor is reached by buffer instructions
BUILDS = [
    (triton_kernels.layer_norm, "*fp16 *fp16 *fp16 i32 fp32", {"BLOCK": 128}, SMALL),
    (triton_kernels.histogram, "*i32 *fp32 *i32 *fp32 *i32 i32", {"BLOCK": 64}, SMALL),
    (triton_faults.matmul, "*fp16 *fp16 *fp32 i32", {"WRONG": True}, SMALL[:1]),
]


def fused(assembly):
    return len(re.findall(r"\sv_(?:pk_|dual_)?fma", assembly))


for target in GPUTarget("hip", "gfx90a", 64), GPUTarget("hip", "gfx942", 64), GPUTarget("hip", "gfx1100", 32):
    for kernel, types, constants, hints in BUILDS:
        signature = dict(zip(kernel.arg_names, [*types.split(), "constexpr"], strict=True))
        attributes = {(position,): hints for position, kind in enumerate(types.split()) if kind.startswith("*")}
        first = triton.compile(ASTSource(kernel, signature, constants, attributes), target, {"num_warps": 1})
        result, backend = instrument(first.asm["llir"]), make_backend(target)
        options = backend.parse_options({"num_warps": 1})
        assembly = backend.make_amdgcn(result.ir, {}, options)
        facts = {"target": target.arch, "size": len(backend.make_hsaco(assembly, {}, options))}
        facts |= {"sites": len(result.contents.sites), "unchecked": result.contents.unchecked[first.name]}
        print(json.dumps(facts | {"fused": [fused(first.asm["amdgcn"]), fused(assembly)]}))
