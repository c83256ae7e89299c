"""--check races says what scenarios.py says it must, on both vendors."""

import ast
import re
from pathlib import Path

import pytest

from tests.bed import cann, hip, product
from tests.bed.cache import REPOSITORY
from tests.integration.checks import planted

HERE = Path(__file__).parent
SCRIPT = HERE / "scenarios.py"
LINES = SCRIPT.read_text().splitlines()
FUNCTIONS = [node for node in ast.parse(SCRIPT.read_text()).body[:-1] if isinstance(node, ast.FunctionDef)][1:]


def run(folder, vendor, scenarios, *flags, config=planted.SIGNATURES, **options):
    command = [*planted.command(vendor, *scenarios)]
    command[2] = SCRIPT
    result = product.run(folder, command, *flags, config=config, env=planted.environment(vendor), **options)
    assert result.returncode == 0, result.stderr
    return result


def marks(functions, kind):
    """(line of the call, line of the earlier one, pattern)"""
    earlier = None
    for number in (number for function in functions for number in range(function.lineno - 1, function.end_lineno)):
        earlier = None if LINES[number].startswith("def ") else earlier
        if LINES[number].endswith("# earlier"):
            earlier = number + 1
        elif match := re.match(rf" *# {kind} (.*)", LINES[number]):
            yield number + 2, earlier or number + 2, match[1]


def line_of(stack):
    return next(each["line"] for each in stack if each["file"] == str(SCRIPT))


@pytest.mark.parametrize("vendor", planted.VENDORS)
def test_each_race_is_found_once_with_both_of_its_lines_and_nothing_else_is(tmp_path, vendor):
    (other,) = set(planted.VENDORS) - {vendor}
    functions = [each for each in FUNCTIONS if not each.name.startswith(other)]
    result = run(tmp_path, vendor, [each.name for each in functions], "--check", "races")
    findings, wanted = result.events("finding"), list(marks(functions, "race"))
    lines = [(line_of(each["stack"]), line_of(each["earlier_stack"])) for each in findings]
    assert lines == [each[:2] for each in wanted], result.stderr
    for finding, (*_, pattern) in zip(findings, wanted, strict=True):
        assert re.match(pattern, finding["message"])

    warnings = [each["message"] for each in result.events("warning")]
    patterns = [f"races: unknown: {pattern}" for *_, pattern in marks(functions, "unknown")]
    assert [sum(bool(re.match(pattern, text)) for text in warnings) for pattern in patterns] == [1] * len(patterns)
    assert len(warnings) == len(patterns), result.stderr


def test_without_types_a_race_of_two_kernels_is_unknown_and_one_with_a_fill_is_not(tmp_path):
    scenarios = ["event_recorded_too_early", "event_recorded_again_elsewhere"]
    result = run(tmp_path, "cann", scenarios, "--check", "races", config="")
    (warning,), (finding,) = result.events("warning"), result.events("finding")
    assert "may read or write arg1" in warning["message"] and "nothing says that either writes" in warning["message"]
    assert "may read or write arg0, and aclrtMemsetAsync" in finding["message"]


def test_declared_sizes_widen_a_pointer_and_excluded_kernels_are_left_out(tmp_path):
    config = planted.SIGNATURES + '[[kernel]]\nmatch = "copy"\nargs.out = { size = "1028" }\n'
    config += '[[hook]]\nuse = "races"\noptions = { exclude = ["accum*"] }\n'
    result = run(tmp_path, "hip", ["only_readers_and_neighbours", "event_recorded_too_early"], config=config)
    places = [re.search("meet at (.*) of", each["message"])[1] for each in result.events("finding")]
    assert places == ["bytes 1,024 to 1,027"] * 2
    assert result.events("counts")[-1]["counts"]["launches that races left out, since they talk across streams"] == 1


def test_a_bad_option_is_named(tmp_path):
    result = product.run(tmp_path, ["true"], config='[[hook]]\nuse = "races"\noptions = { exclude = 3 }')
    assert result.returncode and "option exclude is a list of kernel names" in result.stderr


def test_bins_that_are_cleared_on_the_wrong_stream_give_one_finding_with_both_source_lines(tmp_path):
    source = REPOSITORY / "examples/faults/histogram.hip"
    program, options = hip.program(source, "-g"), {"env": hip.environment(hip.NEWEST)}
    result = product.run(tmp_path, [program], "--check", "races", "--error-exitcode", "9", **options)
    assert (result.returncode, len(result.events("finding"))) == (9, 1), result.stderr
    shown = product.command("show", result.folder).stdout
    for call in "count<<<", "hipMemsetAsync":
        line = next(n for n, text in enumerate(source.read_text().splitlines(), 1) if call in text)
        assert f"histogram.hip:{line} in main" in shown
    correct = product.run(tmp_path, [program, "correct"], "--check", "races", "--quiet", **options)
    assert (correct.returncode, correct.stderr) == (0, "")


@pytest.mark.parametrize("variant", [("acl", "mix"), ("rt", "paired", "mix")], ids="-".join)
def test_a_generated_stub_may_free_its_own_buffer_at_once_and_split_a_kernel_over_two_streams(tmp_path, variant):
    config = '[[hook]]\nuse = "races"\n[[kernel]]\nmatch = "add_custom"\n'
    config += 'signature = "void (const float *x, const float *y, float *z, long tiling)"'
    result = product.preload(tmp_path, [cann.stub_program(*variant)], config=config, env=cann.environment("9.2"))
    assert (result.returncode, result.stderr) == (0, "")
    assert any("first byte" in what for what in result.events("counts")[-1]["counts"])


def test_any_hook_gets_the_steps_and_cannot_wait(tmp_path):
    hook = """
        @interpose.on_operation
        def show(operation):
            steps = [(step.kind, step.stream is None, [each.size for each in step.regions]) for step in operation.steps]
            print(operation.event.call, *steps)
            if isinstance(operation.event, interpose.Launch):
                operation.event.wait()
    """
    result = run(tmp_path, "cann", ["event_recorded_again_elsewhere"], "--quiet", hook=hook)
    assert [line for line in result.stderr.splitlines() if line.startswith("acl")] == [
        "aclrtMemsetAsync ('run', False, [1024])",
        *["aclrtRecordEvent ('record', False, [])"] * 2,
        "aclrtStreamWaitEvent ('wait', False, [])",
        "aclrtLaunchKernelWithHostArgs ('run', False, [])",
        "aclrtSynchronizeDevice" + " ('wait', True, [])" * 3,
    ]
    assert "an on_operation hook cannot wait for the device" in result.stderr
