"""Finds the shim and the libpython that it will embed. native/python/installation.c is the other half."""

import hashlib
import os
import re
import sys
import sysconfig
from pathlib import Path

from interpose.errors import InputError
from interpose.files import make_private_folder, write_private

_PACKAGE = Path(__file__).resolve().parents[1]
_SEPARATORS = re.compile(r"[\s:]")  # LD_PRELOAD has no quoting


def libpython() -> Path:
    configured = Path(sysconfig.get_config_var("LIBDIR") or "/usr/lib", _libpython_name())
    found = _libpython_under(Path(sys.base_prefix)) or configured
    if not found.is_file():
        raise InputError(
            f"{sys.executable} has no shared library ({found.name} is not in {found.parent}): on Debian and Ubuntu "
            f"install libpython{sysconfig.get_python_version()}; elsewhere use a Python from conda or built with "
            "--enable-shared"
        )
    return found


def _libpython_name() -> str:
    return f"libpython{sysconfig.get_config_var('LDVERSION')}.so.1.0"


def _libpython_under(prefix: Path) -> Path | None:
    """Where the shim looks, in its order."""
    folders = (f"lib/{os.uname().machine}-linux-gnu", "lib64", "lib")
    return next(filter(Path.is_file, (prefix / folder / _libpython_name() for folder in folders)), None)


def shim_path() -> Path:
    """A path that works in LD_PRELOAD with nothing else set."""
    shim = _PACKAGE / "libinterpose.so"
    if not shim.is_file():
        raise InputError(f"there is no {shim}: build it with `pip install .` or ./build.sh in the source folder")
    return shim if _tells_its_python(shim) and not _SEPARATORS.search(str(shim)) else _linked(shim)


def beside_shim(name: str) -> Path:
    """Another of our libraries, by a path that works in LD_PRELOAD."""
    library = _PACKAGE / name
    return _linked(library) if _SEPARATORS.search(str(library)) else library


def _tells_its_python(shim: Path) -> bool:
    """Whether the shim can work out this Python from where it lies."""
    version = f"python{sysconfig.get_python_version()}"
    executable = Path(sys.prefix, "bin", version)
    if shim.parents[2] != Path(sys.prefix, "lib", version).resolve() or not executable.exists():
        return False
    derived = _libpython_under(executable.resolve().parents[1])
    return derived is not None and derived.samefile(libpython())


def _linked(shim: Path) -> Path:
    """A link to the shim, with a note beside it that names the Python."""
    note = os.fsencode(f"{sys.executable}\n{libpython()}\n")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    link = cache / "interpose" / hashlib.sha256(note + bytes(shim)).hexdigest()[:16] / shim.name
    fix = "set XDG_CACHE_HOME to a writable folder without spaces or colons in its path"
    if _SEPARATORS.search(str(link)):
        raise InputError(f"LD_PRELOAD cannot name a library in {cache}: {fix}")
    try:
        if not link.is_symlink():
            make_private_folder(link.parent)
            write_private(link.with_name("python.txt"), note)
            link.symlink_to(shim)
    except FileExistsError:  # another rank was quicker
        pass
    except OSError as error:
        raise InputError(f"cannot make a link to the shim in {cache} ({error.strerror}): {fix}") from None
    return link
