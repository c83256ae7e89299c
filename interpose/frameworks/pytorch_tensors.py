"""Which of PyTorch's tensors a pointer means. It works on copies, so it needs no PyTorch and outlives the launch."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from interpose.caching import cached_property
from interpose.datatypes import dtypes
from interpose.datatypes.arrangement import Shape
from interpose.frameworks.pytorch_abi import Block, View
from interpose.model.tensors import Tensor

if TYPE_CHECKING:
    from interpose.model.tensors import PointerArgument, Tensors

# By c10::ScalarType, which only ever grows. Quantized and packed types are left out.
DTYPES = {
    **dict(enumerate(("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"))),
    **{9: "complex64", 10: "complex128", 11: "bool", 15: "bfloat16"},
    **{23: "float8_e5m2", 24: "float8_e4m3fn", 25: "float8_e5m2fnuz", 26: "float8_e4m3fnuz", 44: "float8_e8m0fnu"},
    **{27: "uint16", 28: "uint32", 29: "uint64"},
}
# Such a device may store a tensor in a format of its own, which takes more room than its shape says.
_OUT_OF_TREE_DEVICE = 20
_OVERWRITING = ("aten::copy_", "aten::fill_", "aten::zero_")
_RAW_BYTES = (None, "int8", "uint8")


def geometry(view: View) -> tuple[str, Shape, Shape] | None:
    """The dtype, the shape and the strides. None for a tensor that has no memory, or that we cannot describe."""
    shape, strides = tuple(view.sizes[: view.rank]), tuple(view.strides[: view.rank])
    if not view.storage or view.dtype not in DTYPES or min(shape, default=1) < 1 or min(strides, default=0) < 0:
        return None
    return DTYPES[view.dtype], shape, strides


class Operator(NamedTuple):
    """One call of an operator. `overload` is None where the version does not tell it."""

    id: int = 0
    name: str = ""
    overload: str | None = None
    input_count: int = 0
    output_count: int = 0
    views: bytes = b""

    def role(self, argument: int) -> str | None:
        """Only ATen's public operators keep to the naming rules from which this follows."""
        if not self.name.startswith("aten::") or self.name.startswith("aten::_") or "batch_norm" in self.name:
            return None
        if self.name.endswith("_"):
            return "input" if argument else "output" if self.name in _OVERWRITING else None
        if argument < self.input_count - self.output_count or self.overload in ("", "Tensor"):
            return "input"
        return "output" if self.overload and self.overload.endswith("out") else None


class LaunchTensors:
    """A link in the chain. `blocks` has those that the launch's arguments point into, by the pointer."""

    def __init__(self, operator: Operator, blocks: Mapping[int, Block]) -> None:
        self._operator = operator
        self._blocks = blocks

    @cached_property
    def _arguments(self) -> dict[int, list[View]]:
        """By the address of their first element."""
        data, found = self._operator.views, dict[int, list[View]]()
        for view in (View * (len(data) // ctypes.sizeof(View))).from_buffer_copy(data):
            if view.dtype in DTYPES:
                found.setdefault(view.storage + view.offset * dtypes.item_size(DTYPES[view.dtype]), []).append(view)
        return found

    def __call__(self, _tensors: Tensors, pointer: PointerArgument, tensor: Tensor) -> Tensor:
        block = self._blocks.get(pointer.address)
        answers = [
            tensor.with_view(*found, self._operator.role(view.argument))
            for view in self._arguments.get(pointer.address, ())
            if (block.changed_at <= view.seen_at if block else view.device_type != _OUT_OF_TREE_DEVICE)
            and (found := geometry(view))
        ]
        if answers:
            return _common(answers)
        return self._from_block(block, pointer.address, tensor) if block else tensor

    def _from_block(self, block: Block, address: int, tensor: Tensor) -> Tensor:
        """The tensor that a block was allocated for may have been reinterpreted since, so the kernel's types count."""
        first = None if block.freed_at else geometry(block.tensor)
        is_result = block.made_by == self._operator.id != 0
        if first and address == block.address and (is_result or tensor.dtype in (first[0], *_RAW_BYTES)):
            return tensor.with_view(
                *first, "output" if is_result and self._operator.name.startswith("aten::") else None
            )
        if first and tensor.dtype is None:
            tensor = tensor.with_dtype(first[0], "tensor")
        rest = max(block.address + block.size - address, 0)
        return tensor.with_size(rest, "block") if tensor.size_source == "allocation" else tensor


def _common(answers: list[Tensor]) -> Tensor:
    """Views that start at one address cannot be told apart. This keeps what holds for the pointer to any of them."""
    common = max(answers, key=lambda answer: answer.size)
    if len({answer.role for answer in answers}) > 1:
        common = common._replace(role=None)
    if len({(answer.dtype, answer.shape, answer.strides) for answer in answers}) > 1:
        common = common._replace(shape=None, strides=None)
    if len({answer.dtype for answer in answers}) > 1:
        common = common._replace(dtype=None, dtype_source=None)
    return common
