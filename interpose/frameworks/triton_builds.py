"""Gets the instrumented build of a kernel in Triton's cache, and keeps it in that cache for later runs."""

from __future__ import annotations

import functools
import os
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

from interpose import instrument
from interpose.errors import InputError, Unavailable
from interpose.files import make_private_folder, write_private
from interpose.instrument import service
from interpose.instrument.triton import TritonCompiler
from interpose.model.memory import hasher


def instrumented_build(entry: Path, code_hash: str, invocation: str | None) -> bytes:
    """`entry` is the kernel's .hsaco file."""
    kept = entry.parents[1] / "interpose" / f"{code_hash}-{_version()}.co"
    with suppress(OSError):
        return kept.read_bytes()
    ir = entry.with_suffix(".llir")
    if not ir.is_file():
        raise Unavailable("Triton's cache has no IR of it; unset TRITON_STORE_BINARY_ONLY and clear the cache")
    try:
        code = service.request(invocation, _application_compiler(), ir, code_hash)
    except service.NoService:
        raise Unavailable(
            "only `interpose run --check memory` on this machine can compile for the application. Run it once in that "
            "way, which keeps the builds for later runs, or give the check's option `code` the result of "
            f"`interpose instrument {shlex.quote(str(ir))} -o checked.hsaco`"
        ) from None
    except (InputError, OSError) as error:
        raise Unavailable(f"its IR could not be instrumented: {error}") from None
    with suppress(OSError):  # the cache may be read-only
        make_private_folder(kept.parent)
        write_private(kept, code)
    return code


@functools.cache
def _version() -> str:
    """It changes with the rewriter, whose builds the check of another release could not read."""
    folder = Path(instrument.__file__).parent
    files = sorted([*folder.glob("*.py"), *folder.glob("templates/*.*")])
    return hasher(b"".join(file.read_bytes() for file in files)).hexdigest()


def _application_compiler() -> TritonCompiler:
    """/proc/self/exe has lost the virtual environment, and some servers overwrite their command line."""
    mapped = (line.split(maxsplit=5)[-1] for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines())
    packages = next((Path(file).parents[2] for file in mapped if "/triton/_C/libtriton" in file), None)
    if packages is None:
        raise Unavailable("the application has not imported Triton, which is needed to compile its IR")
    running = os.path.realpath("/proc/self/exe")
    started_as = shutil.which(os.fsdecode(Path("/proc/self/cmdline").read_bytes().partition(b"\0")[0]))
    beside_packages = os.path.normpath(packages / "../../../bin/python")
    if not os.path.basename(running).startswith("python"):  # it embeds Python
        python = beside_packages
    else:
        python = next(each for each in (started_as, beside_packages, running) if each and _is_link_to(each, running))
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    return TritonCompiler(os.path.abspath(python), str(packages), environment)


def _is_link_to(path: str, file: str) -> bool:
    return os.path.realpath(path) == file
