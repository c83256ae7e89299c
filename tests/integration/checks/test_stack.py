"""Where in my code: native frames, and the frames of the application's own Python."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.bed import cann, hip, product
from tests.bed.cache import check, tool
from tests.integration.checks import planted

HOOK = "interpose.on_launch(lambda launch: launch.annotate('stack', [frame._asdict() for frame in launch.stack]))"
PYENV = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
PYTHONS = [Path(sys.executable), *Path("/usr/bin").glob("python3"), *sorted(PYENV.glob("versions/*/bin/python"))]


def stacks(folder, python, variables=()):
    program = [python, "-B", planted.HERE / "callers.py", planted.command("cann")[-1]]
    result = product.preload(folder, program, hook=HOOK, env=planted.environment("cann") | dict(variables))
    assert (result.returncode, result.stderr) == (0, "")
    return result.notes["stack"], list(map(json.loads, result.stdout.splitlines()))


@pytest.mark.parametrize("python", PYTHONS, ids=lambda path: path.parents[1].name)
def test_python_frames_are_those_that_the_application_sees(tmp_path, python):
    ours, theirs = stacks(tmp_path, python)
    is_python_2 = python.parents[1].name.startswith("2.")
    assert len(ours) == len(theirs) == 6
    for stack, truth in zip(ours, theirs, strict=True):
        frames = [[frame["file"], frame["line"], frame["function"]] for frame in stack if frame["line"]]
        assert frames == ([] if is_python_2 else truth)


def test_native_frames_need_no_unwinder_that_sees_every_namespace(tmp_path):
    """conda-forge builds libgcc for an old glibc, so it finds unwind tables as older systems do."""
    libgcc = hip.library("6.3.3").with_name("libgcc_s.so.1")
    imports = check(tool("nm"), "-D", libgcc)
    assert "dl_iterate_phdr" in imports and "_dl_find_object" not in imports
    ours, _ = stacks(tmp_path, sys.executable, {"LD_PRELOAD": str(libgcc)})
    for stack in ours[0], ours[-1]:  # the last ran on a spare stack
        assert {"ffi_call", "_PyEval_EvalFrameDefault"} <= {frame["function"] for frame in stack}


@pytest.mark.parametrize("flags", [(), ("-no-pie",)])
def test_addr2line_takes_a_native_frame(tmp_path, flags):
    source = cann.EXAMPLE / "add_custom.c"
    program = [cann.program(source, *flags), cann.example()[1]]
    [[frame, *_]] = product.preload(tmp_path, program, hook=HOOK, env=cann.environment("9.2")).notes["stack"]
    line = check(tool("addr2line"), "-e", frame["file"], hex(frame["offset"])).split(":")[1].split()[0]
    assert "aclrtLaunchKernelWithHostArgs(" in source.read_text().splitlines()[int(line) - 1]
