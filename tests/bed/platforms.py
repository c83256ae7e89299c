"""Other machines than this one, unpacked into the cache: an old glibc, and Debian for arm64."""

import importlib.metadata
import subprocess
import sys

from tests.bed.cache import cached, check, missing, tool

OLD_GLIBC = "2.28"
ARM64_PYTHON = "3.11"

_ARM64_PACKAGES = (
    *("libc6", "libgcc-s1", "libstdc++6", "zlib1g", "libexpat1", "libffi8", "libssl3", "libbz2-1.0", "liblzma5"),
    *("libuuid1", "libcrypt1", f"python{ARM64_PYTHON}-minimal"),
    *(f"libpython{ARM64_PYTHON}{part}" for part in ("", "-minimal", "-stdlib")),
)


def old_glibc():
    """The root of a file system that holds only glibc."""

    def install(folder):
        channel = ["--override-channels", "-c", "conda-forge"]
        check(tool("micromamba"), "create", "-y", "-p", folder / "prefix", *channel, f"sysroot_linux-64={OLD_GLIBC}")

    return cached("old-glibc", [OLD_GLIBC], install) / "prefix/x86_64-conda-linux-gnu/sysroot"


def arm64_root():
    """A root for qemu-aarch64 -L, with Debian's Python and the packages that interpose depends on."""
    requirements = [line for line in importlib.metadata.requires("interpose") if ";" not in line]

    def install(folder):
        _unpack_arm64_packages(folder)
        platforms = ["--platform=manylinux_2_28_aarch64", "--platform=manylinux2014_aarch64"]
        options = [*platforms, f"--python-version={ARM64_PYTHON}", "--only-binary=:all:", "--no-compile"]
        target = folder / "root/usr/lib/python3/dist-packages"
        check(sys.executable, "-m", "pip", "install", "--target", target, *options, *requirements)

    return cached("arm64", [_ARM64_PACKAGES, requirements], install) / "root"


def _unpack_arm64_packages(folder):
    """With package lists of its own, so that it takes no root and leaves the machine's apt as it is."""
    (folder / "lists/partial").mkdir(parents=True)
    settings = ["APT::Architecture=arm64", "APT::Architectures=arm64", "Acquire::Languages=none"]
    settings += [f"Dir::State::Lists={folder / 'lists'}", "Dir::State::status=/dev/null", f"Dir::Cache={folder}"]
    apt_get = [tool("apt-get"), *(f"-o{setting}" for setting in settings)]
    subprocess.run([*apt_get, "update"], capture_output=True)  # some sources may have nothing for arm64
    download = subprocess.run([*apt_get, "download", *_ARM64_PACKAGES], cwd=folder, capture_output=True, text=True)
    if download.returncode:
        missing(f"Debian 12's packages for arm64 ({download.stderr.strip()})")
    for package in folder.glob("*.deb"):
        check("dpkg", "-x", package, folder / "root")
