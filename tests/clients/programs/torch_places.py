"""torch_places.py DEVICE: launches numbered kernels from many places, and prints what PyTorch says of each as JSON.

It runs on any version, also with "cpu". Its CPU tensors then lie in device memory, where nothing reads them.
"""

import ctypes
import json
import sys
import threading

import torch
from stamping import allocate, stamp
from torch import nn
from torch.utils.checkpoint import checkpoint

DEVICE = sys.argv[1]
TARGET = allocate(4096)
truth, names, lock = [], {}, threading.Lock()


def launch(scene, address=TARGET, **facts):
    with lock:
        truth.append({"scene": scene, **facts})
        stamp(address, 0, len(truth) - 1)


class Mark(torch.autograd.Function):
    @staticmethod
    def forward(context, x, scene, module, line):
        context.facts = scene, module, line
        if scene != "checkpoint":  # which runs it in both directions
            launch(scene, operator="Mark", module=module, backward=False)
        return x * 2

    @staticmethod
    def backward(context, gradient):
        scene, module, line = context.facts
        launch(scene, operator="MarkBackward", module=module, backward=True, forward_line=f"{__file__}:{line}")
        return gradient * 2, None, None, None


class Leaf(nn.Module):
    def forward(self, x, scene, name=None):
        return Mark.apply(x, scene, name or names[id(self)], sys._getframe().f_lineno)


class Block(nn.Module):
    def __init__(self, shared):
        super().__init__()
        self.own, self.shared = Leaf(), shared

    def forward(self, x, scene):
        x = self.own(x, scene)
        x = self.shared(x, scene, f"{names[id(self)]}.shared")
        return Leaf()(x, scene, names[id(self)])  # made on the spot, so it has no name of its own


class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        shared = Leaf()
        self.parts = nn.ModuleDict({f"width{width}": nn.ModuleList(Block(shared) for _ in range(width))})
        names.update({id(module): name for name, module in self.named_modules()})

    def forward(self, x, scene, call=lambda block, *arguments: block(*arguments)):
        for block in next(iter(self.parts.values())):
            x = call(block, x, scene)
        launch(scene, operator=None, module="Model", backward=False)
        return x


def leaf():
    return torch.ones(3, device=DEVICE, requires_grad=True)


def modules():
    for width in (1, 3, 2):  # each model's modules take the addresses of the one before
        Model(width)(leaf(), "modules")[0].backward()
    with torch.no_grad():
        Model(1)(leaf(), "no_grad")
    for again in (True, False):
        model = Model(2)
        result = model(
            leaf(), "checkpoint", lambda *arguments, again=again: checkpoint(*arguments, use_reentrant=again)
        )
        result[0].backward()
    launch("outside", operator=None, module=None, backward=None)


def threads():
    """New threads count their operators alike, so only the thread tells their backward nodes apart."""
    results = []
    for model in (Model(1), Model(2)):
        thread = threading.Thread(target=lambda model=model: results.append(model(leaf(), "threads")))
        thread.start()
        thread.join()
    (results[0] + results[1])[0].backward()


def device_bytes(size):
    if DEVICE != "cpu":
        return torch.empty(size, dtype=torch.uint8, device=DEVICE)
    return torch.frombuffer((ctypes.c_char * size).from_address(allocate(size)), dtype=torch.uint8)


def describe(first, others):
    for tensor in filter(lambda tensor: tensor is not None, [first, *others]):
        span = 1 + sum((length - 1) * stride for length, stride in zip(tensor.shape, tensor.stride()))  # noqa: B905 - for Python 3.9
        strides = None if tensor.is_contiguous() else tensor.stride()
        dtype = str(tensor.dtype).removeprefix("torch.")
        facts = {"dtype": dtype, "shape": tensor.shape, "strides": strides, "size": span * tensor.itemsize}
        launch("tensors", tensor.data_ptr(), operator="test::describe", **facts, size_source="tensor")


def tensors():
    library = torch.library.Library("test", "DEF")
    library.define("describe(Tensor first, Tensor?[] others) -> ()")
    library.impl("describe", describe, "CompositeExplicitAutograd")
    dtypes = "bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 float16 bfloat16 float32 float64 complex64"
    dtypes += " complex128 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu"
    typed = [device_bytes(64).view(getattr(torch, name))[1:] for name in dtypes.split() if hasattr(torch, name)]
    base = device_bytes(4096).view(torch.float16)
    views = (
        base[1:61].view(6, 10).t(),
        base[2:7].expand(3, 5),
        base[3],
        base[4:644].view(2, 2, 2, 2, 2, 2, 10)[..., ::3],
    )
    torch.ops.test.describe(base[:1024].view(32, 32)[:, :7], [*typed, None, *views])


modules()
threads()
tensors()
print(json.dumps(truth))
