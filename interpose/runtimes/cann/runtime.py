"""Huawei CANN, as the rest of interpose sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from interpose.errors import InputError
from interpose.model.description import Conventions
from interpose.runtimes.cann.error_codes import ERROR_CODES
from interpose.runtimes.library import Installation
from interpose.runtimes.runtime import CppParts, Runtime

if TYPE_CHECKING:
    from interpose.binaries import Image, KernelCode
    from interpose.model.description import LaunchDescription
    from interpose.model.kernel import Kernel
    from interpose.model.limits import Limits
    from interpose.model.manifest import Export, Manifest, SavedLaunch, SideFile
    from interpose.runtimes.adapter import Adapter
    from interpose.runtimes.device import Caller, Device
    from interpose.runtimes.editor import Context, Editor
    from interpose.runtimes.graphs import GraphStepper
    from interpose.runtimes.ordering import Ordering
    from interpose.runtimes.other_build import OtherBuild
    from interpose.runtimes.replayer import Replayer
    from interpose.runtimes.shim import Shim, Upcall

# Generated stubs align each parameter to 4 bytes, and an argument handle gives each a word of its own.
_PACKED = Conventions(4, tiling_names=("tiling", "tilingdata", "tilinggm", "gmtiling", "tilingptr"), counts_blocks=True)
_IN_HANDLE = _PACKED._replace(alignment=8)
_ON_VECTOR_CORES = _PACKED._replace(attributes=(("engine", 1),))
_OTHER_AI_CPU_CALLS = ("rtKernelLaunchEx", "rtKernelLaunchFwk", "rtFusionLaunch")


class CannRuntime(Runtime):
    installation = Installation(
        title="CANN",
        names=("libruntime.so",),
        home_variable="ASCEND_HOME_PATH",
        default_home="/usr/local/Ascend/ascend-toolkit/latest",
        subfolder="lib64",
        python_packages=(),
        device_file="/dev/davinci_manager",
        how_to_get="install the CANN toolkit and source its set_env.sh",
    )
    error_codes = ERROR_CODES
    code_file = "aicore_binary.o"
    launcher_file = "kernel_config.bin"

    def conventions(self, call: str) -> Conventions:
        if call.startswith("rtVectorCore"):
            return _ON_VECTOR_CORES
        return _IN_HANDLE if call.endswith("LaunchKernelWithConfig") else _PACKED

    def limits(self, call: str, code: KernelCode | None, target: str | None) -> Limits:
        from interpose.runtimes.cann.limits import limits

        return limits(call, code)

    def adapter(self, shim: Shim, timeout: float) -> Adapter:
        from interpose.runtimes.cann.adapter import CannAdapter

        return CannAdapter(shim, timeout)

    def ordering(self, shim: Shim) -> Ordering:
        from interpose.runtimes.cann.ordering import CannOrdering

        return CannOrdering(shim)

    def graph_stepper(self, adapter: Adapter) -> GraphStepper:
        from interpose.runtimes.cann.adapter import CannAdapter
        from interpose.runtimes.cann.graphs import CannGraphStepper

        assert isinstance(adapter, CannAdapter)
        return CannGraphStepper(adapter)

    def editor(self, adapter: Adapter, upcall: Upcall, context: Context) -> Editor:
        from interpose.runtimes.cann.editor import CannEditor

        return CannEditor(adapter, upcall, context)

    def other_build(self) -> type[OtherBuild]:
        from interpose.runtimes.cann.other_build import CannBuild

        return CannBuild

    def device(self, call: Caller, number: int) -> Device:
        from interpose.runtimes.cann.device import CannDevice

        return CannDevice(call, number)

    def replayer(self, manifest: Manifest, call: Caller) -> Replayer:
        from interpose.runtimes.cann.replayer import CannReplayer

        return CannReplayer(manifest, call)

    def cpp_parts(self, manifest: Manifest, image: Image) -> CppParts:
        from interpose.runtimes.cann.cpp import cpp_parts

        return cpp_parts(manifest, image)

    def unused_code_finder(self, shim: Shim) -> Callable[[], Iterable[str]]:
        if not shim.function("rtGetSocVersion"):
            return tuple
        from interpose.runtimes.cann.other_chips import finder

        return finder(shim)

    def magic(self, kernel: Kernel) -> int | None:
        from interpose.runtimes.cann.registering import magic_for

        if kernel.code and kernel.code.kernel_type:  # which is what the runtime goes by when it is given no magic
            return magic_for(kernel.image, kernel.symbol, None)
        return kernel.image.magic if kernel.image else None

    def check_replayable(self, launch: LaunchDescription) -> None:
        if "cpu" in launch.call.lower() or launch.call in _OTHER_AI_CPU_CALLS:
            raise InputError(f"{launch.call} launches AI CPU work, which cannot run apart from its framework")

    def side_files(self, dump: SavedLaunch) -> Iterator[SideFile]:
        from interpose.runtimes.cann.launcher_files import side_files

        return side_files(dump)

    def read_launcher_file(self, folder: Path) -> Manifest:
        from interpose.runtimes.cann.launcher_files import read_kernel_config

        return read_kernel_config(folder)

    def export(self, dump: SavedLaunch, format_name: str) -> Export:
        from interpose.runtimes.cann.msprof import export_msprof

        return export_msprof(dump) if format_name == "msprof" else super().export(dump, format_name)


RUNTIME = CannRuntime()
