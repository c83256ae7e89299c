"""The Python in which the real clients run: the suite's own, with large packages that stay out of .venv.

python = pythons.with_packages("cann", pythons.torch(), pythons.installed("--no-deps", "torch-npu==2.13.0"))
"""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.bed.cache import REPOSITORY, cached, check, missing, tool


def installed(*arguments):
    """A folder into which pip has installed something. The arguments are pip's, and the last is a pinned package."""

    def install(folder):
        pip = [sys.executable, "-m", "pip", "install", "--no-compile", "--only-binary=:all:", "--target", folder]
        result = subprocess.run([*pip, *arguments], capture_output=True, text=True)
        if result.returncode:
            missing(f"{arguments[-1]} ({result.stderr.strip()})")

    return cached(f"pip-{arguments[-1].partition('==')[0]}", [*arguments, sys.version_info[:2]], install)


def torch():
    return installed("pyyaml", "torch==2.13.0")


def with_packages(name, *folders, start=""):
    """A `python` that imports from the folders, and then from this checkout and .venv. It first imports `start`."""
    suite_packages = Path(pytest.__file__).parents[1]
    lines = [*map(str, [*folders, REPOSITORY, suite_packages]), start and f"import {start}"]

    def make(folder):
        venv.create(folder, symlinks=True)
        packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
        (packages / "clients.pth").write_text("\n".join(lines) + "\n")

    return cached(f"python-{name}", [lines], make) / "bin/python"


def with_old_torch():
    """Another Python, with the oldest PyTorch that is supported. PyPI has no CPU build of it."""
    packages = ["python=3.12", "pytorch=2.4.0=cpu_generic*"]

    def install(folder):
        channel = ["--override-channels", "-c", "conda-forge"]
        check(tool("micromamba"), "create", "-y", "-p", folder / "prefix", *channel, *packages)

    return cached("old-torch", packages, install) / "prefix/bin/python"
