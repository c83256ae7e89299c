"""Downloads and build products, made once per machine and shared by parallel test workers."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "interpose-tests"


def left_out(why):
    """Skip the test, in CI too. This is only for causes that neither the project nor the machine can mend."""
    pytest.skip(f"left out: {why}")


def missing(what):
    """Skip the test and name what the machine lacks. In CI, the test fails."""
    if os.environ.get("INTERPOSE_TEST_EVERYTHING"):
        pytest.fail(f"this machine lacks {what}")
    left_out(f"this machine lacks {what}")


def tool(name):
    return shutil.which(name) or missing(name)


def check(*command, **options):
    """Run a build step, and show its output if it fails."""
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{' '.join(result.args)}\n{result.stdout}{result.stderr}"
    return result.stdout


def cached(name, inputs, make):
    """The folder that make(folder) fills. It is made again when an input, a Path's contents or any value, changes."""
    digest = hashlib.sha256()
    for item in inputs:
        digest.update(item.read_bytes() if isinstance(item, Path) else repr(item).encode())
        if isinstance(item, Path) and item.is_relative_to(REPOSITORY):
            digest.update(bytes(item))  # checkouts share the cache, and a build's debug information names its source
    folder = CACHE / f"{name}-{digest.hexdigest()[:12]}"
    done = folder / ".done"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            done.touch()
    return folder


def wheel(name, version):
    """A folder with a pinned x86-64 wheel, and its contents under unpacked/. It is never installed or run."""

    def download(folder):
        platforms = [f"--platform=manylinux_2_{minor}_x86_64" for minor in range(17, 40)]
        platforms += ["--platform=manylinux2014_x86_64", "--platform=linux_x86_64"]
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "--python-version=3.11"]
        result = subprocess.run([*pip, *platforms, "-d", folder, f"{name}=={version}"], capture_output=True, text=True)
        if result.returncode:
            missing(f"the wheel {name}=={version} ({result.stderr.strip()})")
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
            archive.extractall(folder / "unpacked")

    return cached(f"wheel-{name}", [version], download)
