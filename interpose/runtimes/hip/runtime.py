"""AMD HIP, as the rest of interpose sees it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from interpose.model.description import Conventions
from interpose.runtimes.hip.error_codes import ERROR_CODES
from interpose.runtimes.library import Installation
from interpose.runtimes.runtime import CppParts, Runtime

if TYPE_CHECKING:
    from interpose.binaries import Image, KernelCode
    from interpose.model.kernel import Kernel
    from interpose.model.limits import Limits
    from interpose.model.manifest import Manifest
    from interpose.runtimes.adapter import Adapter
    from interpose.runtimes.device import Caller, Device
    from interpose.runtimes.editor import Context, Editor
    from interpose.runtimes.graphs import GraphStepper
    from interpose.runtimes.ordering import Ordering
    from interpose.runtimes.other_build import OtherBuild
    from interpose.runtimes.replayer import Replayer
    from interpose.runtimes.shim import Shim, Upcall

_CONVENTIONS = Conventions(exact_metadata=True)
_COOPERATIVE = _CONVENTIONS._replace(attributes=(("cooperative", 1),))


class HipRuntime(Runtime):
    installation = Installation(
        title="HIP",
        names=("libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"),
        home_variable="ROCM_PATH",
        default_home="/opt/rocm",
        subfolder="lib",
        python_packages=("torch", "_rocm_sdk_core"),
        device_file="/dev/kfd",
        how_to_get="install ROCm, or put the folder of libamdhip64.so on LD_LIBRARY_PATH",
    )
    error_codes = ERROR_CODES
    code_file = "code.hsaco"

    def conventions(self, call: str) -> Conventions:
        return _COOPERATIVE if "Cooperative" in call else _CONVENTIONS

    def limits(self, call: str, code: KernelCode | None, target: str | None) -> Limits:
        from interpose.runtimes.hip.limits import limits

        return limits(call, code, target)

    def adapter(self, shim: Shim, timeout: float) -> Adapter:
        from interpose.runtimes.hip.adapter import HipAdapter

        return HipAdapter(shim, timeout)

    def ordering(self, shim: Shim) -> Ordering:
        from interpose.runtimes.hip.ordering import HipOrdering

        return HipOrdering(shim)

    def graph_stepper(self, adapter: Adapter) -> GraphStepper:
        from interpose.runtimes.hip.adapter import HipAdapter
        from interpose.runtimes.hip.graphs import HipGraphStepper

        assert isinstance(adapter, HipAdapter)
        return HipGraphStepper(adapter)

    def editor(self, adapter: Adapter, upcall: Upcall, context: Context) -> Editor:
        from interpose.runtimes.hip.editor import HipEditor

        return HipEditor(adapter, upcall, context)

    def other_build(self) -> type[OtherBuild]:
        from interpose.runtimes.hip.other_build import HipBuild

        return HipBuild

    def device(self, call: Caller, number: int) -> Device:
        from interpose.runtimes.hip.device import HipDevice

        return HipDevice(call, number)

    def replayer(self, manifest: Manifest, call: Caller) -> Replayer:
        from interpose.runtimes.hip.replayer import HipReplayer

        return HipReplayer(manifest, call)

    def changing_variables(self, kernel: Kernel) -> list[str]:
        from interpose.runtimes.hip.machine_code import may_use_variables

        names = [each.name for each in kernel.image.variables if not each.constant] if kernel.image else []
        return names if names and kernel.image and may_use_variables(kernel.image, kernel.symbol) else []

    def cpp_parts(self, manifest: Manifest, image: Image) -> CppParts:
        from interpose.runtimes.hip.cpp import cpp_parts

        return cpp_parts(manifest, image)


RUNTIME = HipRuntime()
