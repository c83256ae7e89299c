"""Native frames get their source line in reports, and never a wrong one."""

import json
import os
import re
import shutil

import pytest

from interpose.model.frames import file_identity
from interpose.reports import source_lines
from interpose.reports.source_lines import SourceLines
from tests.bed import cann, product
from tests.bed.cache import check, tool

SOURCE = """\
#include "sub/twice.h"
void outside(int);
#define MANY(x) x x x x x x x x x x
__attribute__((visibility("hidden"))) void dropped(void) { MANY(MANY(MANY(MANY(outside(0);)))) }
static __attribute__((noinline)) int solve(int n) {
    for (int i = 0; i < n; i++)
        outside(twice(i));
    return n;
}
int entry(int n) {
    return solve(n) + 1;
}
"""
HOOK = """
import sys

@interpose.on_launch
def hook(launch):
    file, function, line, offset = launch.stack[0]
    launch.dump()
    launch.report("look")
    yield
    launch.annotate("imported", "elftools" in sys.modules)
"""


def build(folder, *flags, compiler="gcc", source=SOURCE):
    (folder / "sub").mkdir(exist_ok=True)
    (folder / "sub/twice.h").write_text("static int twice(int n) {\n    return 2 * n;\n}\n")
    (folder / "solver.c").write_text(source)
    common = ("-g", "-shared", "-fPIC", "-ffunction-sections", "-Wl,--gc-sections")
    product.call(tool(compiler), *common, *flags, "solver.c", "-o", "lib.so", cwd=folder, check=True)
    return folder / "lib.so"


def frames_in(library, *functions):
    """One for every byte of the functions."""
    symbols = re.findall(rf"(\w+) (\w+) [tT] ({'|'.join(functions)})\n", check(tool("nm"), "-S", library))
    assert len(symbols) == len(functions)
    frame = {"file": str(library), "file_id": file_identity(str(library)), "function": None, "line": None}
    return [{**frame, "offset": int(start, 16) + at} for start, size, _ in symbols for at in range(int(size, 16))]


@pytest.mark.parametrize("flags", [(), ("-gdwarf-4", "-gz", "-Wl,--build-id=none"), ("no aranges",)], ids=str)
def test_every_address_gets_its_line_although_dropped_code_claims_it_too(tmp_path, flags):
    def places(library):
        frames = SourceLines().added_to(frames_in(library, "twice", "solve", "entry"))
        return frames, [f"{frame['function']}\n{frame['source']['file']}:{frame['source']['line']}" for frame in frames]

    library = build(tmp_path, *(flag for flag in flags if flag.startswith("-")))
    if "no aranges" in flags:
        check(tool("objcopy"), "--remove-section=.debug_aranges", library)
    _, found = places(library)
    # Other readers are misled by dropped code, so LLVM's gets a build without any.
    frames, _ = places(build(tmp_path, source=SOURCE.replace("outside(0);", "")))
    truth = check(tool("llvm-addr2line"), "-fe", library, *(hex(frame["offset"]) for frame in frames))
    assert "\n".join(found) == re.sub(r" \(discriminator \d+\)", "", truth).strip()


def test_a_frame_stays_as_it_is_unless_its_file_is_the_one_that_ran(tmp_path):
    library = build(tmp_path)
    stack, data = frames_in(library, "solve")[:1], library.read_bytes()
    assert SourceLines().added_to(stack)[0]["source"] == {"file": str(tmp_path / "solver.c"), "line": 5}
    from_an_old_run = [{**stack[0], "file_id": None}]
    assert SourceLines().added_to(from_an_old_run) == from_an_old_run

    times = (library.stat().st_atime_ns, library.stat().st_mtime_ns)
    os.utime(build(tmp_path, source="\n" + SOURCE), ns=times)
    assert SourceLines().added_to(stack) == stack
    for damaged in data[:-100], data.replace(b"solver.c", b"selver.c"), b"":
        library.write_bytes(damaged)
        assert SourceLines().added_to(stack) == stack
    library.unlink()
    assert SourceLines().added_to(stack) == stack
    os.mkfifo(library)
    assert SourceLines().added_to(stack) == stack


def test_functions_that_share_their_code_get_no_name(tmp_path):
    source = 'int one(int n) { return n * 77; }\nint other(int n) __attribute__((alias("one")));\n'
    stack = frames_in(build(tmp_path, source=source), "one")
    assert SourceLines().added_to(stack) == stack


@pytest.mark.parametrize(("limit", "function"), [("SECONDS", None), ("MAX_LINE_PROGRAM_SIZE", "solve")])
def test_past_the_budget_there_is_no_line(tmp_path, monkeypatch, limit, function):
    monkeypatch.setattr(source_lines, limit, 0)
    stack = frames_in(build(tmp_path), "solve")[:1]
    assert SourceLines().added_to(stack) == [{**stack[0], "function": function}]


def test_reports_say_the_line_until_the_program_changes(tmp_path):
    source = cann.EXAMPLE / "add_custom.c"
    lines = source.read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "aclrtLaunchKernelWithHostArgs(" in text)
    program, code = cann.example()
    program = shutil.copy(program, tmp_path / "app")
    result = product.run(tmp_path, [program, code], hook=HOOK, env=cann.environment("9.2"))
    assert result.notes == {"imported": [False]}

    def shown(*words):
        return product.command("show", *words, cwd=tmp_path, check=True).stdout

    for report in shown(result.folder), shown(result.dumps[0]):
        assert f"{source}:{line} in main" in report
    frame = json.loads(shown(result.folder, "--json"))["findings"][0]["stack"][0]
    assert (frame["file"], frame["line"], frame["source"]) == (str(program), None, {"file": str(source), "line": line})
    os.utime(program)
    assert f"from app+{frame['offset']:#x}" in shown(result.folder)
