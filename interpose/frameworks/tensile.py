"""The dtypes in the names of Tensile's matrix kernels, which rocBLAS and hipBLASLt launch."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from interpose.frameworks.framework import NO_FACTS, Framework, LaunchFacts

if TYPE_CHECKING:
    from interpose.model.kernel import Kernel
    from interpose.model.tensors import PointerArgument, Tensor, Tensors
    from interpose.runtimes.shim import Upcall

_DTYPES = {
    **{"H": "float16", "B": "bfloat16", "S": "float32", "D": "float64"},
    **{"C": "complex64", "Z": "complex128", "I": "int32", "I8": "int8"},
}
# The types of the inputs, the outputs and the sums, or one letter where all three are the same.
_NAME = re.compile(r"Cijk_A[a-z]+C?_B[a-z]+C?_(?:(I8|[HBS])([HBSI])([SI])_|([HSDCZ])(?:B[A-Za-z]*)?_)")
_TAKES_POINTER_TABLES = re.compile(r"_G[BG]_")
_MATRICES = "DCAB"  # in the order of the parameters


@lru_cache(maxsize=4096)
def matrix_dtypes(symbol: str) -> dict[str, str | None]:
    """For D = alpha * A * B + beta * C. None where the name leaves it open."""
    match = _NAME.match(symbol)
    if not match or _TAKES_POINTER_TABLES.search(symbol):
        return {}
    inputs, outputs, sums = (_DTYPES[letter or match[4]] for letter in match.group(1, 2, 3))
    # A kernel that splits its sums over several blocks may be given a workspace of the sums' type in place of D and C.
    is_split = "_GSU1_" not in symbol
    return dict.fromkeys("AB", inputs) | dict.fromkeys("CD", None if is_split and outputs != sums else outputs)


def _describe(tensors: Tensors, pointer: PointerArgument, tensor: Tensor) -> Tensor:
    launch, slot = tensors.launch, pointer.slot
    by_place = dict(zip(launch.slots, _MATRICES, strict=False)) if launch.slots[0].is_pointer else {}
    matrix = slot.name.removeprefix("Address") if slot.name else by_place.get(slot, "")
    known = matrix_dtypes(launch.kernel.symbol)
    if matrix not in known:
        return tensor
    if tensor.dtype_source == "metadata":  # it describes D also where a workspace takes its place
        tensor = tensor._replace(dtype=None, dtype_source=None)
    return tensor.with_dtype(known[matrix], "kernel name")._replace(role=None if matrix == "D" else "input")


class Tensile(Framework):
    name = "Tensile"

    def launch(self, kernel: Kernel, upcall: Upcall, arguments: bytes) -> LaunchFacts:
        return LaunchFacts(sources=(_describe,)) if matrix_dtypes(kernel.symbol) else NO_FACTS


FRAMEWORK = Tensile
