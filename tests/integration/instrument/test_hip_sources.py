"""`interpose instrument` with three compilers, and `--check memory` on what it builds. The kernels run as CPU twins."""

import functools
import re
from pathlib import Path

import pytest

import interpose
from interpose.instrument.module import Module
from interpose.instrument.syntax import layout
from interpose.runtimes.hip.machine_code import may_use_variables
from tests.bed import hip, instrumenting, product
from tests.bed.cache import check, tool

SOURCE = Path(__file__).with_name("faults.hip")
COMPILERS = (15, 19, 22)
THREAD = "block 0, thread 17"
# The kernel, the comment on the line of its fault, and the finding.
FAULTS = [
    ("gather<short>", "template", f"read 2 bytes at arg1+134, past its 128 bytes; {THREAD}; dropped"),
    ("gather<double>", "template", f"read 8 bytes at arg1-16, before its 512 bytes; {THREAD}; dropped"),
    ("through_a_call", "call", f"read 4 bytes at arg1+268, past its 256 bytes; {THREAD}; dropped"),
    ("flat", "flat", f"read 4 bytes at arg1+268, past its 256 bytes; {THREAD}; dropped"),
    ("copy_rows", "memcpy", f"read 320 bytes at arg1+21440, past its 20,480 bytes; {THREAD}; dropped"),
    ("in_a_struct", "struct", f"read 4 bytes at (arg1+8)+268, past its 256 bytes; {THREAD}; dropped"),
    ("in_a_table", "table", f"read 4 bytes at alloc3+268, past its 256 bytes; {THREAD}; dropped"),
    ("variable", "variable", f"read 4 bytes at weights+268, past its 256 bytes; {THREAD}; dropped"),
    ("shared", "LDS", f"read 4 bytes at shared::tile+268, past its 256 bytes of shared memory; {THREAD}"),
    ("dynamic_shared", "dynamic LDS", f"read 4 bytes at room+268, past its 256 bytes of shared memory; {THREAD}"),
    ("local", "local", f"read 4 bytes at (a local array)+268, past its 256 bytes; {THREAD}; dropped"),
    (
        "count",
        "atomic",
        "made an atomic access to 4 bytes at arg0+4294967296, past its 256 bytes; block (0, 0), thread 17; "
        "6 such accesses; dropped",
    ),
    ("walk", "loop", "read 4 bytes at arg1+256, past its 256 bytes; block 0, thread 0; 128 such accesses; dropped"),
    ("optional", "null", f"read 4 bytes at arg1+12, through a null pointer; {THREAD}; dropped"),
    ("late", "freed", f"wrote 4 bytes at arg0+4, through a pointer to freed memory; {THREAD}; dropped"),
    ("jump", "jump", f"wrote 4 bytes at arg0+DISTANCE, past its 256 bytes; {THREAD}"),
]


def instrument(source, output, *flags, compiler):
    return product.command("instrument", source, "-o", output, "--compiler", compiler, "--", *flags)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Clang 15 does not know gfx942, and Debian has no device libraries of it for gfx1100."""
    folder = tmp_path_factory.mktemp("built")

    @functools.cache
    def build(version):
        targets = "gfx90a" if version == 15 else "gfx90a,gfx942,gfx1100"
        flags = ["-O2", f"--offload-arch={targets}", *instrumenting.flags(version)]
        result = instrument(SOURCE, folder / f"{version}.hsaco", *flags, compiler=instrumenting.compiler(version))
        assert f"16 kernels for {targets.replace(',', ', ')}, with checks at" in result.stdout, result.stderr
        assert "unchecked" not in result.stdout
        return folder / f"{version}.hsaco"

    return build


def run(folder, code, *words, more="", version="6.3.3"):
    config = f'[[hook]]\nuse = "memory"\noptions = {{ code = "{code}" }}\n{more}'
    result = product.preload(folder, [hip.program(SOURCE), *words], config=config, env=hip.environment(version))
    assert result.returncode == 0, result.stderr
    return result


@functools.cache
def plain(*words):
    return product.call(hip.program(SOURCE), *words, env=hip.environment("6.3.3"), check=True).stdout


def line_of(comment):
    return 1 + [line.endswith(f"// {comment}") for line in SOURCE.read_text().splitlines()].index(True)


def findings(result):
    return re.findall(r"memory: launch #\d+ of (\S+): (?:\S*faults\.hip:(\d+):\d+ )?(.*)", result.stderr)


@pytest.mark.parametrize("version", COMPILERS)
def test_each_planted_fault_is_found_with_its_line(built, tmp_path, version):
    result = run(tmp_path, built(version), "wrong")
    found = [(kernel, int(line), text) for kernel, line, text in findings(result)]
    found[-1] = (*found[-1][:2], re.sub(r"arg0\+\d+", "arg0+DISTANCE", found[-1][2]))
    assert found == [(kernel, line_of(comment), text) for kernel, comment, text in FAULTS]
    # The write into another allocation was carried out.
    assert result.stdout.splitlines()[-1] != plain("right").splitlines()[-1]


@pytest.mark.parametrize(("version", "runtime"), [*zip(COMPILERS, hip.EVERY_VERSION, strict=True)])
def test_correct_kernels_give_no_finding_and_the_same_results(built, tmp_path, version, runtime):
    result = run(tmp_path, built(version), "right", version=runtime)
    assert (result.stdout, result.stderr) == (plain("right"), "")


def test_a_graph_is_checked_against_the_memory_that_is_there_when_it_runs(built, tmp_path):
    result = run(tmp_path, built(15), "wrong", "graph")
    [(kernel, _, text)] = findings(result)
    assert kernel == "in_a_table"
    assert re.fullmatch(r"in graph launch #2, \S+ read 4 bytes at alloc5\+252, past its 252 bytes; .*", text)
    assert run(tmp_path, built(15), "right", "graph").stdout == plain("right", "graph")
    # The capture is not selected now, so the kernel is swapped for one run of the graph.
    assert findings(run(tmp_path, built(15), "wrong", "graph", more="skip = 1")) == [(kernel, "", text)]


def test_a_run_of_a_graph_that_is_not_selected_drops_no_access(built, tmp_path):
    result = run(tmp_path, built(15), "longer", more="count = 1")
    assert (result.stdout, result.stderr) == (plain("longer"), "")


def test_the_dump_of_a_finding_has_the_applications_kernel_and_says_so(built, tmp_path):
    config = f'[[hook]]\nuse = "memory"\nkernel = "flat"\noptions = {{ code = "{built(15)}", dump = true }}'
    config += '\n[[kernel]]\nmatch = "flat"\nargs.1.size = 248'
    result = product.preload(tmp_path, [hip.program(SOURCE), "right"], config=config, env=hip.environment("6.3.3"))
    manifest = product.manifest(result.dumps[0])
    assert manifest["left_out"] == ["what a hook changed in the launch after it was saved"]
    assert (result.dumps[0] / manifest["code"]).read_bytes() in hip.program(SOURCE).read_bytes()


def test_a_declared_size_is_used_and_changes_no_result(built, tmp_path):
    more = 'kernel = "flat"\n[[kernel]]\nmatch = "flat"\nargs.1.size = 248'
    result = run(tmp_path, built(15), "right", more=more)
    assert [text for _, _, text in findings(result)] == [
        "read 4 bytes at arg1+248, past its 248 bytes; block 0, thread 62; 2 such accesses",
        "read 4 bytes at arg1+252, past its 248 bytes; block 0, thread 17; 2 such accesses",
    ]
    assert result.stdout == plain("right")


def test_calls_of_the_checks_do_not_count_as_uses_of_a_variable(built):
    [binary] = interpose.inspect(built(22))
    uses = {image.target: [may_use_variables(image, name) for name in ("flat", "variable")] for image in binary.images}
    assert uses == {target: [False, True] for target in ("gfx90a", "gfx942", "gfx1100")}


def test_masked_accesses_are_checked_and_all_that_is_not_is_named(tmp_path):
    source, code = SOURCE.with_name("odd_instructions.ll"), tmp_path / "odd.hsaco"
    flags = ["--offload-arch=gfx90a", "-mcode-object-version=5"]
    left = "a call of callback, which can also be reached through a pointer in optional"
    assert f"unchecked: {left}" in instrument(source, code, *flags, compiler=instrumenting.compiler(19)).stdout
    selection = 'kernel = ["walk", "optional", "flat"]'
    result = run(tmp_path, code, "right", more=selection)
    [(_, _, text)] = findings(result)
    assert text.startswith("an unknown line of walk wrote 4 bytes at arg0+256, past its 256 bytes; block 0, thread 0")
    assert f"memory: unchecked in optional: {left}" in result.stderr
    assert f"memory: flat is not checked: it is not in {code}, and there is no IR of it" in result.stderr
    shown = product.command("show", result.folder).stdout
    assert "launches of flat that memory left unchecked: 1" in shown
    assert "instructions that memory cannot check: 1" in shown
    assert "accesses that memory left unchecked, since it does not know their memory: 64" in shown


@pytest.mark.parametrize("compiler", ["hipcc", "clang++-22"])
def test_the_real_compilers_say_which_clang_takes_their_ir(tmp_path, compiler):
    words = [
        "instrument",
        SOURCE.with_name("odd_instructions.ll"),
        "-o",
        tmp_path / "out",
        "--compiler",
        tool(compiler),
    ]
    result = product.command(*words, "--", "--offload-arch=gfx90a:xnack-,gfx1100", env={"HIP_PLATFORM": "amd"})
    assert "2 kernels for gfx90a:xnack-, gfx1100" in result.stdout, result.stderr


def test_wrong_input_is_refused_with_its_cause(tmp_path):
    def refusal(*words):
        result = product.command(*words, cwd=tmp_path)
        assert result.returncode == 2
        return result.stderr

    (tmp_path / "none.ll").write_text("define void @f() {\n  ret void\n}\n")
    odd = SOURCE.with_name("odd_instructions.ll")
    assert "none.ll: it has no kernel" in refusal("instrument", "none.ll", "-o", "out")
    assert "-o names the input" in refusal("instrument", "none.ll", "-o", "none.ll")
    assert "names no target" in refusal("instrument", odd, "-o", "out")
    assert "cannot run no-such-compiler" in refusal("instrument", SOURCE, "-o", "out", "--compiler", "no-such-compiler")
    assert not (tmp_path / "out").exists()
    (tmp_path / "c.toml").write_text(f'[[hook]]\nuse = "memory"\noptions.code = "{hip.code_object(hip.SAXPY)}"')
    assert "was not made by `interpose instrument`" in refusal("run", "-c", "c.toml", "--", "true")


def test_sizes_of_types_are_those_that_llvm_gives(tmp_path):
    kinds = ["i1", "i24", "i128", "<3 x float>", "<5 x i8>", "[3 x <3 x half>]", "ptr addrspace(3)", "{}", "%outer"]
    kinds += ["{ i8, double, i16 }", "<{ i8, i64 }>", "{ i8, <4 x i32> }", "[2 x { ptr, bfloat }]"]
    text = 'target triple = "amdgcn-amd-amdhsa"\n%inner = type { i16, i8 }\n%outer = type { i8, [3 x %inner], i64 }\n'
    for number, kind in enumerate(kinds):
        text += f"@size{number} = global i64 ptrtoint (ptr getelementptr ({kind}, ptr null, i32 1) to i64)\n"
    (tmp_path / "sizes.ll").write_text(text)
    folded = check(tool("opt-22"), "-S", "-O1", tmp_path / "sizes.ll")
    theirs = [int(size) for size in re.findall(r"global i64 (\d+)", folded)]
    assert [layout(kind, Module(text).structs)[0] for kind in kinds] == theirs
