"""See and change the kernel launches of unmodified HIP and CANN programs.

The names below are the public interface. Every module under this package is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from interpose.binaries import Binary as Binary
    from interpose.binaries import inspect as inspect
    from interpose.datatypes.dtypes import numpy_dtype as numpy_dtype
    from interpose.dumps.dump import Dump as Dump
    from interpose.errors import Error as Error
    from interpose.errors import InputError as InputError
    from interpose.errors import Refused as Refused
    from interpose.errors import Unavailable as Unavailable
    from interpose.model.arguments import Argument as Argument
    from interpose.model.check import Check as Check
    from interpose.model.check import Use as Use
    from interpose.model.hooks import on_allocate as on_allocate
    from interpose.model.hooks import on_block as on_block
    from interpose.model.hooks import on_exit as on_exit
    from interpose.model.hooks import on_free as on_free
    from interpose.model.hooks import on_graph_launch as on_graph_launch
    from interpose.model.hooks import on_launch as on_launch
    from interpose.model.hooks import on_load as on_load
    from interpose.model.hooks import on_operation as on_operation
    from interpose.model.kernel import Kernel as Kernel
    from interpose.model.launch import AllocationCall as AllocationCall
    from interpose.model.launch import GraphLaunch as GraphLaunch
    from interpose.model.launch import Launch as Launch
    from interpose.model.limits import Limits as Limits
    from interpose.model.memory import Allocation as Allocation
    from interpose.model.memory import Block as Block
    from interpose.model.memory import Buffer as Buffer
    from interpose.model.memory import Memory as Memory
    from interpose.model.memory import hasher as hasher
    from interpose.model.operations import Operation as Operation
    from interpose.model.operations import Region as Region
    from interpose.model.operations import Step as Step
    from interpose.model.operations import Stream as Stream
    from interpose.model.options import Options as Options
    from interpose.runs.opening import open as open
    from interpose.runs.run import Run as Run

# Imported on first use, because this package also starts inside other people's processes.
_NAMES_BY_MODULE = {
    "binaries": ("Binary", "inspect"),
    "datatypes.dtypes": ("numpy_dtype",),
    "errors": ("Error", "InputError", "Refused", "Unavailable"),
    "model.arguments": ("Argument",),
    "model.check": ("Check", "Use"),
    "model.hooks": (
        "on_allocate",
        "on_block",
        "on_exit",
        "on_free",
        "on_graph_launch",
        "on_launch",
        "on_load",
        "on_operation",
    ),
    "model.kernel": ("Kernel",),
    "model.launch": ("AllocationCall", "GraphLaunch", "Launch"),
    "model.limits": ("Limits",),
    "model.memory": ("Allocation", "Block", "Buffer", "Memory", "hasher"),
    "model.operations": ("Operation", "Region", "Step", "Stream"),
    "model.options": ("Options",),
    "dumps.dump": ("Dump",),
    "runs.opening": ("open",),
    "runs.run": ("Run",),
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}


def __dir__() -> list[str]:
    return sorted(_MODULE_OF)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'interpose' has no attribute {name!r}; it has {', '.join(__dir__())}")
        value = globals()[name] = getattr(importlib.import_module(f"interpose.{_MODULE_OF[name]}"), name)
        return value
