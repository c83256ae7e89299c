"""CANN's operator library, under torch_npu or any other program: the operator's name, and its tensors."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from interpose.frameworks.framework import NO_FACTS, Framework, LaunchFacts
from interpose.frameworks.task_queue import MARK, VARIABLE
from interpose.model.origin import Origin
from interpose.runtimes.callers import OwnThread, SymbolInfo
from interpose.runtimes.shim import TENSOR_LIMIT, TENSOR_RANK_LIMIT, Callers, TensorDescription

if TYPE_CHECKING:
    from interpose.frameworks.aclnn_tensors import View
    from interpose.model.kernel import Kernel
    from interpose.runtimes.shim import Shim, Upcall


class Aclnn(Framework):
    name = "aclnn"

    def __init__(self, shim: Shim, warn: Callable[[str], None]) -> None:
        super().__init__(shim, warn)
        shim.agent.wants_tensors = 1

    def launch(self, kernel: Kernel, upcall: Upcall, arguments: bytes) -> LaunchFacts:
        if not self.shim.agent.saw_tensors:
            return NO_FACTS
        from interpose.frameworks.aclnn_tensors import Described

        operator, in_torch_npu = self._callers()
        listed, elsewhere = (TensorDescription * TENSOR_LIMIT)(), ctypes.c_uint32()
        count = self.shim.agent.list_tensors(listed, elsewhere)
        if in_torch_npu and os.environ.get(MARK) and os.environ.get(VARIABLE) == "0":
            self.warn(
                f"torch_npu's task queue is off ({VARIABLE}=0), so that each launch is seen with its tensors and its "
                "Python line; --no-frameworks leaves it on"
            )
        elif operator and elsewhere and not count:
            self.warn(
                "an operator's tensors were described on another thread, so their dtypes and strides are unknown"
                + f"; set {VARIABLE}=0 to switch torch_npu's task queue off" * in_torch_npu
            )
        return LaunchFacts(Origin(operator), (Described(self._views(listed[:count])),))

    def _callers(self) -> tuple[str | None, bool]:
        """The operator that the application called, and whether that was through torch_npu. A tail call hides it."""
        callers = Callers()
        self.shim.agent.find_callers(callers)
        places = [_place(self.shim, address, callers.unloads) for address in callers.addresses[: callers.count]]
        operators = [name for name, _ in places if name.startswith("aclnn")]
        return operators[-1] if operators else None, any(file == "libtorch_npu.so" for _, file in places)

    def _views(self, descriptions: list[TensorDescription]) -> Iterator[View]:
        from interpose.frameworks.aclnn_tensors import DTYPES, PLAIN_FORMATS, view_of

        for each in descriptions:
            allocation = self.shim.find_allocation(each.storage)
            if allocation is None or (allocation.kind != "mapped" and allocation.serial != each.allocation):
                continue
            is_plain = each.format in PLAIN_FORMATS and each.rank <= TENSOR_RANK_LIMIT
            shape = tuple(each.shape[: each.rank]) if is_plain else None
            strides = tuple(each.strides[: each.rank]) if each.has_strides else None
            yield view_of(each.storage, each.offset, DTYPES.get(each.dtype), shape, strides)


@lru_cache(1 << 14)
def _place(shim: Shim, return_address: int, _unloads: int) -> tuple[str, str]:
    """The exported function and the file, or empty text."""
    symbol = SymbolInfo()
    OwnThread(shim)("dladdr", return_address - 1, symbol)
    return os.fsdecode(symbol.name or b""), os.path.basename(os.fsdecode(symbol.file or b""))


FRAMEWORK = Aclnn
