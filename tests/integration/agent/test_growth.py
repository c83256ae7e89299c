"""The work for a reload or a dump does not grow with how many came before."""

import sys

import pytest

from tests.bed import hip, product
from tests.integration.checks import planted

RELOADING = """
import ctypes, sys
from devices import KERNELS, Cann, Hip

vendor, library, path = sys.argv[1:]
device = {"hip": Hip, "cann": Cann}[vendor](library)
for _ in range(5):
    if vendor == "hip":
        module = device.make("hipModuleLoad", (), (path.encode(),))
        kernel = device.make("hipModuleGetFunction", (), (module, KERNELS["hold"].encode()))
        arguments = (ctypes.c_int64 * 1)(ctypes.addressof(null := ctypes.c_int64()))
        device.call("hipModuleLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, device.stream, arguments, 0)
        device.wait()
        device.call("hipModuleUnload", module)
    else:
        device.launch("hold", 0)
        device.wait()
        device.call("aclrtBinaryUnLoad", device.binary)
        device.binary = device.make("aclrtBinaryLoadFromFile", (path.encode(), 0), ())
"""
COUNTING_IMAGES = """
from interpose.binaries.amdgpu import AmdgpuImage
from interpose.binaries.ascend import AscendImage

asked = set()
for kind in AmdgpuImage, AscendImage:
    kind.kernel = lambda image, name, real=kind.kernel: asked.add(image) or real(image, name)

@interpose.on_launch
def count(launch):
    launch.annotate("images", len(asked))
"""


@pytest.mark.parametrize("vendor", planted.VENDORS)
def test_code_that_is_loaded_again_is_decoded_once(tmp_path, vendor):
    library = planted.command(vendor)[-1]
    path = hip.code_object(planted.HERE / "kernels.hip") if vendor == "hip" else library
    variables = planted.environment(vendor) | {"PYTHONPATH": str(planted.HERE)}
    program = [sys.executable, "-Bc", RELOADING, vendor, library, path]
    result = product.preload(tmp_path, program, hook=COUNTING_IMAGES, env=variables)
    assert result.notes == {"images": [1] * 5}, result.stderr
