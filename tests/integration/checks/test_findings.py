"""The checks find what faults.py says they must, on both vendors, and nothing in correct programs."""

import ast
import itertools
import re
import textwrap

import numpy
import pytest

import interpose
from tests.bed import cann, hip, product
from tests.integration.checks import planted

ALL = ("--check", "nan,bounds,pointers,launch")
EXACT_COPY = '[[kernel]]\nmatch = "copy"\nargs.out = { size = "1024" }\n'


def expected(scenarios):
    """(line of the call, pattern) for each `finds` comment in those functions."""
    source = planted.SCRIPT.read_text()
    lines = source.splitlines()
    functions = [node for node in ast.parse(source).body if getattr(node, "name", None) in scenarios.split()]
    return [
        (next(n + 1 for n in itertools.count(number) if "#" not in lines[n][:9]), match[1])
        for function in functions
        for number in range(function.lineno, function.end_lineno)
        if (match := re.match(r" *# finds (.*)", lines[number]))
    ]


def assert_found(result, scenarios):
    labels = {kernel["symbol"]: kernel["demangled"].partition("(")[0] for kernel in result.events("kernel")}
    found = []
    for finding in result.events("finding"):
        frame = next(frame for frame in finding["stack"] if frame["function"] in scenarios.split() and frame["line"])
        found.append((frame["line"], f"{finding['hook']} {labels[finding['kernel']]}: {finding['message']}"))
    wanted = sorted(expected(scenarios))
    assert [line for line, _ in sorted(found)] == [line for line, _ in wanted], result.stderr
    for (_, text), (_, pattern) in zip(sorted(found), wanted, strict=True):
        assert re.match(pattern, text)


@pytest.mark.parametrize("vendor", planted.VENDORS)
def test_each_planted_fault_is_found_once_at_its_line(tmp_path, vendor):
    scenarios = "nans masked overruns extents bad_pointers"
    result = planted.run(tmp_path, vendor, scenarios, *ALL, "--error-exitcode", "9")
    assert result.returncode == 9, result.stderr
    assert_found(result, scenarios)
    bare = product.call(*planted.command(vendor, "extents"), env=planted.environment(vendor))
    assert result.stdout == bare.stdout and "misaligned 0" in bare.stdout

    # Findings and warnings are printed as they come, and the summary only counts them.
    assert result.stderr.count("got 2 NaN") == result.stderr.count("held Inf from index 3, and passed it on") == 1
    assert "repeats of findings of bounds: 1\n" in result.stderr
    assert "11 findings (nan 3, bounds 4, pointers 4) and 1 warning; to list again" in result.stderr
    first = re.match(r"(interpose: nan: .*\n)(interpose:   from .*\n){3}", result.stderr)[0]
    assert "faults.py:" in first
    assert first.replace("interpose: ", "") in product.command("show", result.folder, cwd=tmp_path).stdout


@pytest.mark.parametrize("vendor", planted.VENDORS)
def test_poison_tells_never_written_from_computed(tmp_path, vendor):
    result = planted.run(tmp_path, vendor, "unwritten", *ALL, "--poison", config=EXACT_COPY + planted.SIGNATURES)
    assert result.returncode == 0
    assert_found(result, "unwritten")


@pytest.mark.parametrize("vendor", planted.VENDORS)
def test_neighbours_in_a_pool_neither_raise_nor_hide_a_finding_and_it_is_dumped(tmp_path, vendor):
    result = planted.run(tmp_path, vendor, "pooled", "--check", "nan", "--dump-findings")
    [finding], [folder] = result.events("finding"), result.dumps
    assert re.match(r"out .* got 1 NaN, the first at index 4; the inputs were finite\nsaved in ", finding["message"])
    dump = interpose.open(folder)
    assert (finding["launch"], dump.manifest["index"], dump.array("a")[4], dump.array("out")[4]) == (1, 1, 0, 0)
    assert numpy.isnan(dump.array("out", after=True)[4])


@pytest.mark.parametrize("vendor", planted.VENDORS)
def test_kernels_inside_a_graph_are_checked_at_its_launch(tmp_path, vendor):
    assert_found(planted.run(tmp_path, vendor, "graph_findings", *ALL), "graph_findings")


def test_checks_go_on_once_a_cann_program_has_seen_its_fault(tmp_path):
    result = planted.run(tmp_path, "cann", "survived_fault nans", "--check", "nan")
    assert "launches that nan could not check, since the device did not answer: 1\n" in result.stderr
    assert_found(result, "nans")


def test_selectors_and_options_narrow_a_check(tmp_path):
    hooks = """
[[hook]]
use = "nan"
options = { inf = false }
[[hook]]
use = "bounds"
kernel = "hold"
options = { guard = "8K" }
"""
    result = planted.run(tmp_path, "cann", "nans overruns", config=hooks + planted.SIGNATURES)
    nan, *bounds = (finding["message"] for finding in result.events("finding"))
    assert "got 2 NaN" in nan
    assert len(bounds) == 2 and "out was damaged before this launch: a copy or an unchecked kernel" in bounds[0]


@pytest.mark.parametrize(
    ("flags", "hook", "cause"),
    [
        ((), 'use = "bounds"\noptions = { guard = 100 }', "a multiple of 4 KiB"),
        ((), 'use = "nan"\noptions = { dump = "yes" }', "option dump is true or false"),
        (("--dump-findings",), 'use = "print"', "--dump-findings needs --check"),
    ],
)
def test_a_wrong_option_is_refused(tmp_path, flags, hook, cause):
    result = product.run(tmp_path, ["true"], *flags, config=f"[[hook]]\n{hook}")
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr


def test_a_cpp_program_needs_no_configuration(tmp_path):
    program = [hip.program(hip.APPS / "scenarios.hip"), "nan", "overrun", "use-after-free"]
    result = product.run(tmp_path, program, *ALL, env=hip.environment("5.2.3"))
    findings = result.events("finding")
    assert [(finding["hook"], finding["launch"]) for finding in findings] == [
        ("nan", 1),
        ("bounds", 4),
        ("pointers", 7),
    ]
    assert findings[0]["message"].startswith("arg2 (float32, from the mangled name) got 1 NaN, the first at index 7;")
    assert findings[1]["message"].startswith("arg0 was written up to 12 bytes past the end of alloc3 (1,024 bytes)")


def test_cann_counts_untyped_buffers_and_finds_damage_at_the_free(tmp_path):
    program = [cann.scenarios(), cann.add_kernel("-DOVERRUN=3"), "rtKernelLaunchWithHandleV2", "size-words", "unload"]
    result = product.run(tmp_path, program, "--check", "nan,bounds", "--when", "blocks", env=cann.environment("8.5"))
    assert "arg2 was written up to 12 bytes past the end of alloc3" in result.stderr
    assert "buffers that nan left unchecked for lack of a --dtype: 3\n" in result.stderr
    result = product.run(tmp_path, program, "--check", "bounds", "--skip", "1", env=cann.environment("8.5"))
    assert "bounds: aclrtFree: something unchecked wrote up to 12 bytes past the end of alloc3" in result.stderr


def test_a_nan_that_arrives_in_an_untyped_buffer_is_not_found_again(tmp_path):
    typed = '[[kernel]]\nmatch = "{}"\nargs.{}.dtype = "float32"\n'
    config = typed.format("divide", 2) + typed.format("copy", 1)
    result = planted.run(tmp_path, "cann", "nans", "--check", "nan", config=config)
    assert [finding["launch"] for finding in result.events("finding")] == [0, 4]
    assert "the inputs were finite, apart from arg0, arg1 of unknown dtype" in result.stderr


def assert_unharmed(folder, program, variables, *flags):
    bare = product.call(*program, env=variables)
    result = product.run(folder, program, *ALL, "--poison", "--error-exitcode", "9", *flags, env=variables)
    assert (result.returncode, result.stdout, result.events("finding")) == (0, bare.stdout, []), result.stderr
    assert "failures of" not in result.stderr and "could not check" not in result.stderr
    return result


@pytest.mark.parametrize("version", hip.VERSIONS)
def test_correct_hip_programs_give_no_finding(tmp_path, version):
    scenarios = "in-place struct interior aliased table null variable shared-memory grid-3d no-arguments earlier-work"
    scenarios += " graph threads host-memory two-devices"
    program = [hip.program(hip.APPS / "scenarios.hip"), *scenarios.split()]
    assert_unharmed(tmp_path, program, hip.environment(version, gpus=2, latency=0))
    rocrand = [hip.program(hip.APPS / "rocrand.cpp", "-lrocrand")]
    assert len(assert_unharmed(tmp_path, rocrand, hip.environment(version, latency=0)).launches) >= 10


@pytest.mark.parametrize("layout", cann.LAYOUTS)
def test_correct_cann_programs_give_no_finding(tmp_path, layout):
    choices = ("size-words", "list", "host-input", "null-input", "in-place", "capture", "device-tiling unload")
    lines = [*cann.launch_calls(layout), *(f"rtKernelLaunchWithHandleV2 {choice}" for choice in choices)]
    program = cann.scenario_list(cann.add_kernel(parameters=True), [*lines, "aclrtLaunchKernelWithHostArgs device=1"])
    assert_unharmed(tmp_path, program, cann.environment(layout, delay_ms=0), "--dtype=2=float32")


def test_a_guard_that_does_not_fit_is_left_out(tmp_path):
    script = """import ctypes, sys, devices
address = devices.Cann(sys.argv[1]).allocate(1 << 28)
print(address > 0, *map(ctypes.CDLL('libruntime.so').rtPeekAtLastError, (0, 1)))"""
    python, _, _, _, code = planted.command("cann")
    variables = planted.environment("cann") | {"NPU_MEMORY_GIB": "1", "PYTHONPATH": str(planted.HERE)}
    config = '[[hook]]\nuse = "bounds"\noptions = { guard = "512M" }'
    result = product.run(tmp_path, [python, "-Bc", script, code], config=config, env=variables)
    assert result.stdout == "True 0 0\n", "the failed attempt leaves no last error"
    assert "allocations that bounds could not guard (aclrtMalloc): 1" in result.stderr


AXPY = "struct Axpy { char tag; const float *x; float *y; float a; int n; };"
DECLARED = '[[kernel]]\nmatch = "axpy"\nheader = "../axpy.h"\nsignature = "void (Axpy job)"\n'


def run_axpy(folder, a, *flags, config=""):
    """y += a * x, where x starts with 0 and 1, and the struct holds both pointers."""
    (folder / "axpy.h").write_text(AXPY)
    hook = f"""
    import struct

    @interpose.on_launch("axpy")
    def set_factor(launch):
        job = launch.args[0]
        job.raw = job.raw[:24] + struct.pack("f", float("{a}")) + job.raw[28:]
    """
    (folder / "factor.py").write_text("import interpose\n" + textwrap.dedent(hook))
    program = [hip.program(hip.APPS / "scenarios.hip"), "struct"]
    flags = ("--hook", "factor.py", "--check", "nan", *flags)
    return product.run(folder, program, *flags, config=config, env=hip.environment("6.3.3", latency=0))


@pytest.mark.parametrize(
    ("flags", "config", "start"),
    [
        ((), DECLARED, "job+16 (float32, from the signature)"),
        (("--dtype", "arg0+16=float32"), "", "arg0+16 (float32, from the configuration)"),
        (("--dtype", "0+16=float32"), DECLARED, "job+16 (float32, from the configuration)"),
        ((), '[[kernel]]\nmatch = "*"\nargs."arg0+16".dtype = "f32"', "arg0+16 (float32, from the configuration)"),
    ],
)
def test_nan_reads_through_a_pointer_in_a_struct(tmp_path, flags, config, start):
    [finding] = run_axpy(tmp_path, "3e38", *flags, config=config).events("finding")
    assert finding["message"].startswith(f"{start} got 254 Inf, the first at index 2")


def test_a_pointer_in_a_struct_takes_a_size(tmp_path):
    sized = DECLARED + 'args."job+16".shape = [2, 5]\nargs."job+8".size = "args.job.n"'
    result = run_axpy(tmp_path, "3e38", "--dump", "axpy", config=sized)
    assert "got 8 Inf" in result.events("finding")[0]["message"]
    dump = interpose.open(result.dumps[0])
    assert (dump.array("job+8").shape, dump.array("job+16").shape) == ((64,), (2, 5))


def test_a_nan_given_in_a_struct_is_no_finding(tmp_path):
    result = run_axpy(tmp_path, "nan", config=DECLARED)
    assert result.events("finding") == []
    assert "unchecked" not in result.stderr
