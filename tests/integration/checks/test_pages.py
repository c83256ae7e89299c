import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.bed import cann, hip, pages, shell
from tests.bed.cache import REPOSITORY
from tests.standins.cann.device_elf import Kernel

FAULTS = REPOSITORY / "examples/faults"


@pytest.mark.parametrize("name", ["case-studies.md", "checks.md", "commands.md"])
def test_the_examples_print_what_the_page_shows(tmp_path, name):
    kernel = Kernel("add_custom", 0, 32, roles=("input", "input", "output", ("tiling", 16)))
    program, sound = cann.example()
    files = {
        "libmodel.so": hip.program(FAULTS / "model.hip", "-shared"),
        "model.hip": FAULTS / "model.hip",
        "histogram": hip.program(
            FAULTS / "histogram.hip", "-g", f"-fdebug-prefix-map={FAULTS}=.", "-fdebug-compilation-dir=."
        ),
        "model.py": FAULTS / "model.py",
        "row_sums": hip.program(FAULTS / "row_sums.hip"),
        "add_custom": program,
        "add_custom.o": sound,
        "overrun.o": cann.kernel_file(cann.APPS / "kernels.c", kernel, flags=("-DNO_WORKSPACE", "-DOVERRUN=8")),
        "subtract.o": cann.kernel_file(cann.APPS / "kernels.c", kernel, flags=("-DNO_WORKSPACE", "-DSUBTRACT")),
    }
    for copy, original in files.items():
        shutil.copy(original, tmp_path / copy)
    # A launch call that has not returned when its kernel faults is marked so, and the pages show none.
    for_hip, for_cann = hip.environment("6.3.3", latency=0.2), cann.environment("9.2", delay_ms=0)
    libraries = f"{for_hip['LD_LIBRARY_PATH']}:{for_cann['LD_LIBRARY_PATH']}"
    path = f"{shell.compiler_folder()}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = for_hip | for_cann | {"LD_LIBRARY_PATH": libraries, "PATH": path}
    assert pages.run(REPOSITORY / "docs" / name, tmp_path, variables) >= 1
