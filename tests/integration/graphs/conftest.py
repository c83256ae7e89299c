import sys
from pathlib import Path

import pytest

from tests.bed import cann, hip, product
from tests.bed.cache import REPOSITORY
from tests.standins.cann.device_elf import Kernel

HERE = Path(__file__).parent
OLD, MIDDLE, NEW = hip.EVERY_VERSION
_CANN_PARAMETERS = {
    **dict.fromkeys(("add_one", "spoil", "mend"), "float *x"),
    "add": "float *x, long amount",
    "add_far": "float *x, long offset",
}


class Device:
    """Runs the scenarios of this folder on one version of HIP, or on CANN."""

    def __init__(self, folder, name):
        self.folder, self.name, self.log = folder, name, folder / "log.jsonl"
        if name == "cann":
            kernels = (Kernel(name, None, 8 + 8 * text.count(",")) for name, text in _CANN_PARAMETERS.items())
            self.program = [sys.executable, "-B", HERE / "programs.py", cann.kernel_file(HERE / "kernels.c", *kernels)]
            self.env = cann.environment("9.2", self.log, delay_ms=20) | {"PYTHONPATH": str(REPOSITORY)}
            tables = (
                f'[[kernel]]\nmatch = "{name}"\nsignature = "void ({text})"\n'
                for name, text in _CANN_PARAMETERS.items()
            )
            self.config = "".join(tables)
        else:
            self.program, self.config = [hip.program(HERE / "programs.hip")], ""
            self.env = hip.environment(name, self.log)

    def bare(self, scenario):
        return product.call(*self.program, *scenario.split(), env=self.env)

    def run(self, scenario, *flags, config="", **options):
        program = [*self.program, *scenario.split()]
        return product.run(self.folder, program, *flags, config=config + self.config, env=self.env, **options)

    def command(self, *words):
        return product.command(*words, env=self.env)


def _fixture(*names):
    return pytest.fixture(params=names)(lambda request, tmp_path: Device(tmp_path, request.param))


every_device = _fixture(OLD, MIDDLE, NEW, "cann")
device = _fixture(NEW, "cann")
any_hip = _fixture(OLD, NEW)
old_hip, new_hip, npu = _fixture(OLD), _fixture(NEW), _fixture("cann")
