"""What the native libraries ask of a process, and what they add to it."""

import re

import pytest
from elftools.elf.elffile import ELFFile

from tests.bed import platforms
from tests.bed.cache import REPOSITORY, check
from tests.integration.installing import arm64

GLIBC_LIBRARIES = {
    "libc.so.6",
    "libdl.so.2",
    "libm.so.6",
    "libpthread.so.0",
    "ld-linux-x86-64.so.2",
    "ld-linux-aarch64.so.1",
}
LIBC_FUNCTIONS = {"dlopen", "dlclose", "dlsym", "dlvsym", "__libc_start_main", "abort"}


@pytest.fixture(params=["this machine", "aarch64"])
def folder(request):
    return arm64.libraries() if request.param == "aarch64" else REPOSITORY / "interpose"


def numbers(version):
    return [int(number) for number in re.findall(r"\d+", version)]


def symbol_versions(elf):
    """The version that the library asks for, by symbol."""
    needs, versions = elf.get_section_by_name(".gnu.version_r"), elf.get_section_by_name(".gnu.version")
    asked = {symbol.name: needs.get_version(symbol["ndx"]) for symbol in versions.iter_symbols()}
    return {name: need[1].name for name, need in asked.items() if need}


@pytest.mark.parametrize("name", ["libinterpose.so", "libbootstrap.so", "libinterpose_pytorch.so"])
def test_a_library_needs_only_an_old_glibc(folder, name):
    with open(folder / name, "rb") as file:
        elf = ELFFile(file)
        needed = {tag.needed for tag in elf.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")}
        versions = symbol_versions(elf)
    others = [library.rstrip("0") for library in needed - GLIBC_LIBRARIES]
    assert others == (["libpython-placeholder"] if name == "libbootstrap.so" else [])
    assert all(version.startswith("GLIBC_2.") for version in versions.values()) and versions
    too_new = {symbol: found for symbol, found in versions.items() if numbers(found) > numbers(platforms.OLD_GLIBC)}
    assert not too_new, "avoid these, or list them in native/loader/old_glibc.c if libpthread or libdl once had them"


def test_the_shim_exports_only_what_it_intercepts(folder):
    calls = re.findall(r"^CALL\(\w+, (\w+)", (REPOSITORY / "native/calls.def").read_text(), re.MULTILINE)
    with open(folder / "libinterpose.so", "rb") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
        exported = {s.name for s in symbols if s["st_shndx"] != "SHN_UNDEF" and s["st_info"]["bind"] != "STB_LOCAL"}
    assert exported == {*calls, *LIBC_FUNCTIONS}


def test_the_shim_loads_on_the_old_glibc():
    root = platforms.old_glibc()
    loader = [root / "lib64/ld-linux-x86-64.so.2", "--library-path", root / "lib64"]
    variables = {"LD_PRELOAD": str(REPOSITORY / "interpose/libinterpose.so"), "LD_BIND_NOW": "1"}
    getconf = root / "usr/bin/getconf"
    assert "libinterpose.so" in check(*loader, "--list", getconf, env=variables)
    assert check(*loader, getconf, "GNU_LIBC_VERSION", env=variables) == f"glibc {platforms.OLD_GLIBC}\n"
