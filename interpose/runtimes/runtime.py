"""The one way to a vendor's code. A runtime is a folder here whose runtime.py has a RUNTIME, and lines in calls.def."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from interpose.errors import InputError
from interpose.model.description import Conventions
from interpose.model.limits import Limits
from interpose.runtimes.error_codes import ErrorCodes
from interpose.runtimes.shim import RUNTIMES, Shim, Upcall

if TYPE_CHECKING:
    from interpose.binaries import Image, KernelCode
    from interpose.model.description import LaunchDescription
    from interpose.model.kernel import Kernel
    from interpose.model.manifest import Export, Manifest, SavedLaunch, SideFile
    from interpose.runtimes.adapter import Adapter
    from interpose.runtimes.device import Caller, Device
    from interpose.runtimes.editor import Context, Editor
    from interpose.runtimes.graphs import GraphStepper
    from interpose.runtimes.library import Installation
    from interpose.runtimes.ordering import Ordering
    from interpose.runtimes.other_build import OtherBuild
    from interpose.runtimes.replayer import Replayer


class CppParts(NamedTuple):
    """The vendor's share of an exported program."""

    source: str
    makefile: str
    code_file: str


class Runtime:
    """Subclasses import their other modules only when asked, since every process that calls a runtime loads them.

    The class itself stands for a runtime that a damaged or newer run names, and that this release does not know.
    """

    installation: Installation
    error_codes = ErrorCodes()
    #: What a dump calls its code object.
    code_file = "code.bin"
    #: The file from which the vendor's own tool launches a dump.
    launcher_file: str | None = None

    def conventions(self, call: str) -> Conventions:
        return Conventions()

    def other_build(self) -> type[OtherBuild]:
        raise NotImplementedError

    def limits(self, call: str, code: KernelCode | None, target: str | None) -> Limits:
        """All that can be known without a device."""
        return Limits()

    # Inside an application

    def adapter(self, shim: Shim, timeout: float) -> Adapter:
        raise NotImplementedError

    def editor(self, adapter: Adapter, upcall: Upcall, context: Context) -> Editor:
        raise NotImplementedError

    def ordering(self, shim: Shim) -> Ordering:
        raise NotImplementedError

    def graph_stepper(self, adapter: Adapter) -> GraphStepper:
        raise NotImplementedError

    def unused_code_finder(self, shim: Shim) -> Callable[[], Iterable[str]]:
        """A function for the process's exit, which explains libraries whose kernels were silently never launched."""
        return tuple

    # In a process of our own

    def device(self, call: Caller, number: int) -> Device:
        raise NotImplementedError

    def replayer(self, manifest: Manifest, call: Caller) -> Replayer:
        raise NotImplementedError

    # Dumps

    def magic(self, kernel: Kernel) -> int | None:
        """The number with which the runtime takes the kernel's code, if it needs one."""
        return None

    def changing_variables(self, kernel: Kernel) -> list[str]:
        """The device variables that the kernel may use, and that may no longer hold their first values."""
        return []

    def check_replayable(self, launch: LaunchDescription) -> None:
        """Raises InputError for work that cannot run apart from its application."""

    def side_files(self, dump: SavedLaunch) -> Iterator[SideFile]:
        """`launcher_file` and what it needs. What they cannot express goes into the manifest's `launcher_warnings`."""
        return iter(())

    def read_launcher_file(self, folder: Path) -> Manifest:
        """A manifest for a dump that the vendor's tool wrote. Raises ValueError."""
        raise NotImplementedError

    def cpp_parts(self, manifest: Manifest, image: Image) -> CppParts:
        raise NotImplementedError

    def export(self, dump: SavedLaunch, format_name: str) -> Export:
        """For the format of one of the vendor's own tools."""
        runtime = dump.manifest.launch.runtime.upper()
        raise InputError(f"{format_name} cannot run the kernel of a {runtime} dump: export it with --format cpp")


@cache
def runtime_named(name: str) -> Runtime:
    if name not in RUNTIMES:
        return Runtime()
    runtime: Runtime = importlib.import_module(f"interpose.runtimes.{name}.runtime").RUNTIME
    return runtime


def all_runtimes() -> dict[str, Runtime]:
    return {name: runtime_named(name) for name in RUNTIMES}
