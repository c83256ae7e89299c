"""Applications that are Python themselves: of another version, with their own virtual environment and numpy."""

import sys
from pathlib import Path

import numpy
import pytest

import interpose
from tests.bed import hip, product
from tests.bed.cache import cached, check, tool
from tests.integration.hosts.hosting import CANN, HIP, PROGRAMS, SUMMING_HOOK, compare

OTHER_PYTHON = "3.9"  # older than any that interpose itself runs on
OTHER_NUMPY = "1.23.5"


def other_python():
    def install(folder):
        base = next(Path.home().glob(f".pyenv/versions/{OTHER_PYTHON}.*"), folder / "base")
        if not base.exists():
            channel = ["--override-channels", "-c", "conda-forge"]
            check(tool("micromamba"), "create", "-y", "-p", base, *channel, f"python={OTHER_PYTHON}")
        check(base / "bin/python", "-m", "venv", "--without-pip", folder / "venv")
        options = [f"--python-version={OTHER_PYTHON}", "--only-binary=:all:", "--no-compile"]
        packages = folder / f"venv/lib/python{OTHER_PYTHON}/site-packages"
        check(sys.executable, "-m", "pip", "install", "--target", packages, *options, f"numpy=={OTHER_NUMPY}")

    return cached("other-python", [OTHER_PYTHON, OTHER_NUMPY], install) / "venv/bin/python"


@pytest.mark.parametrize("machine", [CANN, HIP])
def test_the_main_job_from_another_python(tmp_path, machine):
    python = other_python()
    script = (
        [PROGRAMS / "hip_lookups.py", hip.library(HIP.version)] if machine.is_hip else [PROGRAMS / "cann_fronts.py"]
    )
    env = {"VIRTUAL_ENV": python.parents[1]}
    outcome = compare(tmp_path, [python, *script], machine, env=env, flags=("--dump", "*"), status=0)
    outcome.assert_complete()
    [dump] = outcome.run.dumps
    result = product.manifest(dump)["buffers"][1]
    before, after = (numpy.fromfile(dump / result[moment], "float32")[:256].tolist() for moment in ("before", "after"))
    assert (before, after) == ([0] * 256, [3] * 256)
    assert interpose.open(dump)


@pytest.mark.parametrize("same", [False, True])
def test_the_applications_gil_imports_forks_and_finalisation_do_not_matter(tmp_path, same):
    hook = f"""{SUMMING_HOOK}
import sys
interpose.on_launch(lambda launch: launch.annotate("versions", [sys.prefix, numpy.__version__]))
"""
    command = [sys.executable if same else other_python(), PROGRAMS / "python_host.py"]
    outcome = compare(tmp_path, command, hook=hook, env={"PLUGIN": CANN.program("plugin", "-shared")}, status=0)
    outcome.assert_complete()
    assert f"numpy {numpy.__version__ if same else OTHER_NUMPY}" in outcome.run.stdout
    assert outcome.run.notes["versions"] == [[sys.prefix, numpy.__version__]] * 9
