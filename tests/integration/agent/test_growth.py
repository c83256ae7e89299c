"""What a reload or a dump has worked out or allocated serves the next one too."""

import random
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


LARGE_BUFFER = """
import random, sys
from devices import Cann, Hip

device = {"hip": Hip, "cann": Cann}[sys.argv[1]](sys.argv[2])
data = random.Random(1).randbytes(int(sys.argv[3]))
address = device.allocate(len(data))
device.write(address, data)
for index in len(data) // 4 - 1, 0:
    device.launch("store", address, index)
device.wait()
"""
COUNTING_PINNED = """
from interpose.runtimes.cann.device import CannDevice
from interpose.runtimes.hip.device import HipDevice

sizes = []
for kind in CannDevice, HipDevice:
    kind.allocate_pinned = lambda device, size, real=kind.allocate_pinned: sizes.append(size) or real(device, size)

@interpose.on_launch
def dump(launch):
    launch.dump()
    launch.annotate("pinned", sizes)
"""


@pytest.mark.parametrize("vendor", planted.VENDORS)
def test_large_dumps_pass_through_one_pinned_buffer_unchanged(tmp_path, vendor):
    size = (9 << 20) + 512
    program = [sys.executable, "-Bc", LARGE_BUFFER, vendor, planted.command(vendor)[-1], size]
    variables = planted.environment(vendor) | {"PYTHONPATH": str(planted.HERE)}
    result = product.preload(tmp_path, program, hook=COUNTING_PINNED, config=planted.SIGNATURES, env=variables)
    assert result.notes == {"pinned": [[4 << 20]] * 2}, result.stderr
    first, second = (product.manifest(dump)["buffers"][0] for dump in result.dumps)
    before, between = ((result.dumps[0] / first[moment]).read_bytes() for moment in ("before", "after"))
    after = (result.dumps[1] / second["after"]).read_bytes()
    assert before == random.Random(1).randbytes(size) and first["after"] == second["before"]
    assert between[:-4] == before[:-4] and after[4:] == between[4:]
    assert after[:4] == after[-4:] != before[-4:]
