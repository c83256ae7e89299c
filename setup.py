"""Builds the native libraries through native/Makefile. Everything else is in pyproject.toml."""

import os
import platform
import shlex
import shutil
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, PlatformError

MAKE_TARGETS = {
    "interpose.libinterpose": "shim",
    "interpose.libbootstrap": "bootstrap",
    "interpose.libinterpose_pytorch": "pytorch",
}


def check_machine() -> None:
    if platform.libc_ver()[0] != "glibc":
        raise PlatformError("interpose needs Linux with glibc")
    compiler = shlex.split(os.environ.get("CC") or "cc")[0]
    if absent := [name for name in (compiler, "make") if not shutil.which(name)]:
        raise PlatformError(
            f"interpose compiles a C library, and cannot find {' or '.join(absent)}: run `apt install gcc libc6-dev "
            "make` or `dnf install gcc make`, or install a wheel made on another machine by `pip wheel`"
        )


class BuildLibraries(build_ext):
    """They are plain shared libraries, which Python never imports."""

    def get_ext_filename(self, fullname: str) -> str:
        return f"{fullname.replace('.', '/')}.so"

    def build_extension(self, ext: Extension) -> None:
        check_machine()
        folder = Path(self.get_ext_fullpath(ext.name)).parent.resolve()
        folder.mkdir(parents=True, exist_ok=True)
        make = subprocess.run(["make", "-C", "native", MAKE_TARGETS[ext.name]], env=os.environ | {"OUT": str(folder)})
        if make.returncode:
            raise CompileError(f"{ext.name} did not build: the compiler's messages are above")


class WheelForEveryPython(bdist_wheel):
    """The libraries use no Python headers."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[Extension(name, sources=[]) for name in MAKE_TARGETS],
    cmdclass={"build_ext": BuildLibraries, "bdist_wheel": WheelForEveryPython},
)
