"""PyTorch's operators, modules, tensors and pool, as the library in native/pytorch has seen them."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from interpose.errors import Error
from interpose.frameworks import pytorch_abi as abi
from interpose.frameworks.framework import NO_FACTS, Framework, LaunchFacts
from interpose.frameworks.pytorch_tensors import LaunchTensors, Operator, geometry
from interpose.model.memory import Block
from interpose.model.origin import Origin
from interpose.model.slots import WORD
from interpose.runtimes.shim import AllocationRecord

if TYPE_CHECKING:
    from interpose.model.kernel import Kernel
    from interpose.runtimes.shim import Shim, Upcall

_PLAUSIBLE = range(1 << 16, 1 << 56)


class PyTorch(Framework):
    name = "PyTorch"

    def __init__(self, shim: Shim, warn: Callable[[str], None]) -> None:
        super().__init__(shim, warn)
        self._library: abi.Interface | None = None
        self._has_looked_for_torch = False
        if address := shim.function("interpose_pytorch"):
            library = abi.Interface.from_address(ctypes.CFUNCTYPE(ctypes.c_uint64)(address)())
            sizes = [library.own_size, library.block_size, library.activity_size]
            if sizes != [*map(ctypes.sizeof, (abi.Interface, abi.Block, abi.Activity))]:
                raise Error(f"{abi.LIBRARY} was built from another version of interpose: install it again")
            library.start(shim.agent.announce_block)
            self._library = library

    def launch(self, kernel: Kernel, upcall: Upcall, arguments: bytes) -> LaunchFacts:
        activity = abi.Activity()
        if self._library is None:
            self._miss_library()
            return NO_FACTS
        if not self._library.describe_activity(activity):
            return NO_FACTS
        for part, problem in zip(abi.PARTS, self._library.problems, strict=True):
            if problem:
                self.warn(f"PyTorch's {part} are unknown: {problem.decode()}; --no-frameworks hides this message")

        name, module, line = map(_text, (activity.operator_name, activity.module, activity.forward_line))
        views = ctypes.string_at(activity.views, activity.view_count * ctypes.sizeof(abi.View))
        counts = (activity.input_count, activity.output_count)
        operator = Operator(activity.id, name or "", _text(activity.overload), *counts, views)
        # Now, since the pool will have changed by the time that a graph runs this kernel.
        words = set(memoryview(arguments)[: len(arguments) // WORD * WORD].cast("Q"))
        blocks = {word: block for word in words if word in _PLAUSIBLE and (block := self._find(word))}
        origin = Origin(name, module, activity.backward if name or module else None, line)
        return LaunchFacts(origin, (LaunchTensors(operator, blocks),))

    def block(self, address: int) -> Block | None:
        if (block := self._find(address)) is None:
            return None
        dtype, shape, _ = geometry(block.tensor) or (None, None, None)
        stream = block.stream if block.has_stream else None
        return Block(block.serial, block.address, block.size, block.room, stream, block.freed_at != 0, dtype, shape)

    def _find(self, address: int) -> abi.Block | None:
        block, allocation = abi.Block(), AllocationRecord()
        if self._library is None or not self._library.find_block(address, block):
            return None
        if not block.freed_at:
            return block
        # The pool may have given its memory back, and the runtime may have handed it out again.
        is_pooled = self.shim.agent.find_allocation(address, False, allocation)
        return block if is_pooled and allocation.allocated_at < block.freed_at else None

    def _miss_library(self) -> None:
        if not self._has_looked_for_torch and self.shim.function("aoti_torch_empty_strided"):
            library = os.path.join(os.path.dirname(os.path.dirname(__file__)), abi.LIBRARY)
            raise Error(f"{library} is not in LD_PRELOAD; add it after the shim, or use `interpose run`")
        self._has_looked_for_torch = True


def _text(data: bytes | None) -> str | None:
    return None if data is None else os.fsdecode(data)


FRAMEWORK = PyTorch
