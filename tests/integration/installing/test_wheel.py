"""The sdist, the wheel made from it, and that wheel at work far from the checkout."""

import platform
import re
import shutil
import sys
import tarfile
import zipfile

import pytest

from tests.bed import hip, instrumenting, product
from tests.bed.cache import REPOSITORY, check, tool
from tests.integration.installing import main_job


@pytest.fixture
def source(tmp_path):
    left_behind = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "interpose.out")
    return shutil.copytree(REPOSITORY, tmp_path / "the source", ignore=left_behind)


def check_sdist(path, source):
    with tarfile.open(path) as sdist:
        shipped = {name.partition("/")[2] for name in sdist.getnames()}
    assert {str(file.relative_to(source)) for file in (source / "native").rglob("*")} <= shipped
    assert not [name for name in shipped if name.endswith(".so")]


def check_wheel(path, source):
    assert path.name.endswith(f"-py3-none-linux_{platform.machine()}.whl")
    with zipfile.ZipFile(path) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
    sources = {str(file.relative_to(source)) for file in (source / "interpose").rglob("*") if file.is_file()}
    assert shipped == sources | {f"interpose/lib{name}.so" for name in ("interpose", "bootstrap", "interpose_pytorch")}


def check_templates(command, folder):
    """`folder` holds the main job's runs."""
    for runtime in ("cann", "hip"):
        [dump] = folder.glob(f"run-{runtime}/out/*/dumps/*")
        check(command, "export", dump, "--format", "cpp", "-o", folder / runtime, cwd=folder)
        assert "int main(" in (folder / runtime / "reproduce.cpp").read_text()
    flags = ["--compiler", tool("clang++-19"), "--", "--offload-arch=gfx90a", *instrumenting.flags(19)]
    built = check(command, "instrument", hip.SAXPY, "-o", "checked.hsaco", *flags, cwd=folder)
    assert re.search(r"1 kernel for gfx90a, with checks at [1-9]", built)


def check_pytorch_library(command, folder):
    """The loader only warns about a library that it cannot preload, so this looks at what it has mapped."""
    variables = {"XDG_CACHE_HOME": str(folder)}
    run = product.call(command, "run", "--check", "nan", "--", "cat", "/proc/self/maps", cwd=folder, env=variables)
    [library] = command.parents[1].rglob("libinterpose_pytorch.so")
    assert str(library) in run.stdout, run.stderr


def test_the_wheel_does_the_main_job_with_a_hook_package(source, tmp_path):
    (source / "interpose/libinterpose.so").write_text("a stale build, which must not be shipped")
    check(sys.executable, "-m", "build", "--outdir", tmp_path, source)
    [sdist], [wheel] = tmp_path.glob("*.tar.gz"), tmp_path.glob("*.whl")
    check_sdist(sdist, source)
    check_wheel(wheel, source)

    environment = tmp_path / "my tools"
    check(sys.executable, "-m", "venv", "--without-pip", environment)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python"]
    check(*pip, "install", "--no-compile", wheel, source / "examples/hook_package")
    shutil.rmtree(source)
    for runtime in ("cann", "hip"):
        main_job.through_run(environment / "bin/interpose", runtime, tmp_path / f"run-{runtime}")
        main_job.through_preload(environment / "bin/interpose", runtime, tmp_path / f"preload-{runtime}")
    check_pytorch_library(environment / "bin/interpose", tmp_path)
    check_templates(environment / "bin/interpose", tmp_path)


def test_a_missing_compiler_is_named(source):
    result = product.call(sys.executable, "-m", "build", "--wheel", source, env={"CC": "absent-cc -O2"})
    assert result.returncode != 0
    assert "cannot find absent-cc: run `apt install gcc" in result.stdout + result.stderr
