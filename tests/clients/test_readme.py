"""The README's examples for PyTorch and Triton, and what it says of their dump."""

import shutil
import sys
from pathlib import Path

import numpy
import pytest
import safetensors.numpy

from tests.bed import hip_clients, pages, product
from tests.bed.cache import REPOSITORY


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readme")
    for script in "train.py", "gather.py":
        shutil.copy(REPOSITORY / "examples/faults" / script, folder)
    variables = hip_clients.environment()
    variables["PATH"] = f"{hip_clients.python().parent}:{Path(sys.executable).parent}:{variables['PATH']}"
    variables["TRITON_CACHE_DIR"] = str(folder / "cache")  # it keeps the script's path
    assert pages.run(REPOSITORY / "README.md", folder, variables, "PyTorch and Triton") == 3
    return folder


def test_the_dump_holds_only_the_launch_and_replays_and_exports(folder):
    [dump] = folder.glob("interpose.out/*/*/dumps/*")
    replay = product.command("replay", dump, env=hip_clients.environment())
    assert (replay.returncode, replay.stdout.splitlines()[-1].split(":")[0]) == (0, "equal"), replay.stderr

    assert product.command("export", dump, "--format", "safetensors", "-o", folder / "tensors").returncode == 0
    after = safetensors.numpy.load_file(folder / "tensors/after.safetensors")
    quotient, x, norms = tensors = [after[name] for name in ("arg2+32", "arg2+72", "arg2+112")]
    assert len(after) == 3 and [tensor.shape for tensor in tensors] == [(8, 32), (8, 32), (8, 1)]
    with numpy.errstate(invalid="ignore"):
        numpy.testing.assert_allclose(quotient, x / norms, rtol=1e-6)
    data = [file for file in dump.rglob("*") if file.is_file() and file.suffix != ".hsaco"]
    assert sum(file.stat().st_size for file in data) <= sum(tensor.nbytes for tensor in tensors) + (64 << 10)
