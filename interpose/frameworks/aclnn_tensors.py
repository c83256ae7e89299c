"""The link in the chain of tensor sources that knows what aclCreateTensor was told."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from interpose.datatypes import dtypes
from interpose.datatypes.arrangement import Shape
from interpose.model.tensors import PointerArgument, Tensor, Tensors

# By aclDataType. Packed types and hifloat8 have no counterpart, and stay unknown.
DTYPES = {
    **{0: "float32", 1: "float16", 2: "int8", 3: "int32", 4: "uint8", 6: "int16", 7: "uint16", 8: "uint32"},
    **{9: "int64", 10: "uint64", 11: "float64", 12: "bool", 16: "complex64", 17: "complex128", 27: "bfloat16"},
    **{35: "float8_e5m2", 36: "float8_e4m3fn", 37: "float8_e8m0fnu"},
}
# NCHW, NHWC, ND, HWCN, NDHWC, NCDHW, NC and NCL. The other formats store elements in tiles.
PLAIN_FORMATS = (0, 1, 2, 16, 27, 30, 35, 47)
_BLOCK = 32


class View(NamedTuple):
    """`shape` is None where it does not say how the elements lie in memory."""

    address: int
    dtype: str | None
    shape: Shape | None = None
    strides: Shape | None = None

    def over(self, tensor: Tensor) -> Tensor:
        if self.dtype is None or self.shape is None:
            return tensor.with_dtype(self.dtype, "tensor")
        return tensor.with_view(self.dtype, self.shape, self.strides, tensor.role)


def view_of(storage: int, offset: int, dtype: str | None, shape: Shape | None, strides: Shape | None) -> View:
    address = storage + offset * dtypes.item_size(dtype) if dtype else storage
    if shape is None or min((0, *shape, *(strides or ()))) < 0:
        return View(address, dtype)
    return View(address, dtype, shape, strides)


class Described:
    """Descriptions are matched by address alone. So only what all that fit a pointer agree on is known."""

    def __init__(self, views: Iterable[View]) -> None:
        self._by_address: dict[int, set[View]] = {}
        for view in views:
            self._by_address.setdefault(view.address, set()).add(view)

    def __call__(self, _tensors: Tensors, pointer: PointerArgument, tensor: Tensor) -> Tensor:
        if pointer.slot.kind in ("workspace", "tiling"):
            return tensor
        answers = {view.over(tensor) for view in self._by_address.get(pointer.address, ())}
        if tensor.size_source != "allocation":  # the operator has told the runtime this very argument's size
            answers = {each for each in answers if tensor.size in (each.size, each.size + -each.size % _BLOCK)}
        if len(answers) == 1:
            return answers.pop()
        types = {each.dtype for each in answers}
        return tensor.with_dtype(types.pop(), "tensor") if len(types) == 1 else tensor
