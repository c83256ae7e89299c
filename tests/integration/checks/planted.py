"""Runs faults.py under interpose."""

import sys
from pathlib import Path

from tests.bed import cann, hip, product
from tests.integration.checks.devices import KERNELS
from tests.standins.cann.device_elf import Kernel

HERE = Path(__file__).parent
SCRIPT = HERE / "faults.py"
VENDORS = ("hip", "cann")
_PARAMETERS = {
    "divide": "const float *a, const float *b, float *out, long n",
    "accumulate": "const float *a, float *out, long n",
    "copy": "const float *a, float *out, long n",
    "store": "float *out, long index",
    "store_through": "float **table, long index",
    "hold": "float *out",
    "hold_pair": "Pair pair",
    "spin": "const long *flag",
}
SIGNATURES = "".join(
    f'[[kernel]]\nmatch = "{name}"\nheader = "{HERE / "pair.h"}"\nsignature = "void ({parameters})"\n'
    for name, parameters in _PARAMETERS.items()
)


def command(vendor, *scenarios, python=sys.executable):
    if vendor == "hip":
        code = hip.program(HERE / "kernels.hip", "-shared")
    else:
        words = {name: text.count(",") + 1 + (name == "hold_pair") for name, text in _PARAMETERS.items()}
        code = cann.kernel_file(HERE / "kernels.c", *(Kernel(name, None, 8 * words[name]) for name in KERNELS))
    return [python, "-B", SCRIPT, vendor, code, *scenarios]


def environment(vendor):
    return hip.environment("6.3.3", gpus=2) if vendor == "hip" else cann.environment("9.2", delay_ms=20)


def run(folder, vendor, scenarios, *flags, config=SIGNATURES, **options):
    program = command(vendor, *scenarios.split())
    return product.run(folder, program, *flags, config=config, env=environment(vendor), **options)
