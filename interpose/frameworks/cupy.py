"""The arrays of CuPy's ufunc kernels: the kernel's name has their dtypes, and each argument has its own shape."""

from __future__ import annotations

import math
import re
import struct
from functools import lru_cache
from typing import TYPE_CHECKING

from interpose.datatypes import dtypes
from interpose.frameworks.framework import NO_FACTS, Framework, LaunchFacts
from interpose.model.slots import WORD

if TYPE_CHECKING:
    from interpose.model.kernel import Kernel
    from interpose.model.tensors import PointerArgument, Tensor, Tensors
    from interpose.runtimes.shim import Upcall

_ARRAY = r"bool|u?int(?:8|16|32|64)|b?float16|float(?:32|64)|complex(?:64|128)"
_WORD = rf"(?:{_ARRAY}|u?int|b?float|complex)"  # a scalar's type has no digits
_NAME = re.compile(rf"cupyx?_\w+?__({_WORD}(?:_{_WORD})*)")


@lru_cache(maxsize=4096)
def array_dtypes(symbol: str) -> tuple[str | None, ...]:
    """One for each parameter but the last, which is an indexer. None for a scalar."""
    match = _NAME.fullmatch(symbol)
    return tuple(word if re.fullmatch(_ARRAY, word) else None for word in match[1].split("_")) if match else ()


def with_array(tensor: Tensor, dtype: str, raw: bytes) -> Tensor:
    """`raw` is CuPy's CArray: the pointer, the number of elements, the shape, and the strides in bytes."""
    _, count, *lengths = struct.unpack_from(f"<{len(raw) // WORD}q", raw)
    shape, steps, item_size = lengths[: len(lengths) // 2], lengths[len(lengths) // 2 :], dtypes.item_size(dtype)
    if len(shape) != len(steps) or math.prod(shape) != count or min(shape, default=0) < 0:
        return tensor
    if any(step < 0 or step % item_size for step in steps):
        return tensor.with_dtype(dtype, "kernel name")
    return tensor.with_view(dtype, tuple(shape), tuple(step // item_size for step in steps))


def _describe(tensors: Tensors, pointer: PointerArgument, tensor: Tensor) -> Tensor:
    launch, slot = tensors.launch, pointer.slot
    named, declared = array_dtypes(launch.kernel.symbol), launch.declared
    dtype = dict(zip(declared, named, strict=False)).get(slot) if len(declared) == len(named) + 1 else None
    is_array = pointer.offset == slot.offset and slot.size >= 2 * WORD
    return with_array(tensor, dtype, launch.raw(slot)) if dtype and is_array else tensor


class CuPy(Framework):
    name = "CuPy"

    def launch(self, kernel: Kernel, upcall: Upcall, arguments: bytes) -> LaunchFacts:
        return LaunchFacts(sources=(_describe,)) if array_dtypes(kernel.symbol) else NO_FACTS


FRAMEWORK = CuPy
