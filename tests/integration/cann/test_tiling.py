"""Tiling data by name, wherever the launch keeps it."""

import pytest

from tests.bed import cann, product
from tests.integration.cann.expected import CORRECT, STUB_SIGNATURE, TILING_STRUCT

KNOWLEDGE = f'[[kernel]]\nmatch = "add_custom"\n{TILING_STRUCT}\n'
PRINT_AND_DUMP = 'trace = true\n[[hook]]\nuse = "print"\n[[hook]]\nuse = "dump"\n'
NOTE_TILING = "@interpose.on_launch\ndef _(launch): launch.annotate('tiling', launch.tiling)"
NAMED = "tiling={totalLength=256, tileNum=4}"


def scenario(*words):
    return [cann.scenarios(), cann.add_kernel(), *words]


@pytest.mark.parametrize("place", ["inline", "placeholder", "device pointer", "by value"])
def test_named_fields(npu, place):
    program = {
        "inline": lambda: scenario("rtKernelLaunchWithHandleV2"),
        "placeholder": lambda: scenario("aclrtLaunchKernelWithConfig", "host-input"),
        "device pointer": lambda: scenario("aclrtLaunchKernel"),
        "by value": lambda: [cann.stub_program("acl")],
    }[place]()
    knowledge = KNOWLEDGE + STUB_SIGNATURE * (place == "by value")
    result = npu.preload(program, config=PRINT_AND_DUMP + knowledge, hook=NOTE_TILING)
    assert (result.stdout, result.notes["tiling"]) == (CORRECT, [{"totalLength": 256, "tileNum": 4}])
    assert NAMED in result.stderr
    assert NAMED.replace("={", " = {") in product.command("show", result.dumps[0]).stdout
    # The log holds only what the host knows.
    assert (NAMED in product.command("trace", result.folder).stdout) == (place != "device pointer")


def test_words_without_a_header_and_names_from_one_given_later(npu, tmp_path):
    result = npu.preload(scenario("rtKernelLaunchWithFlagV2"), config=PRINT_AND_DUMP, hook=NOTE_TILING)
    assert result.notes["tiling"] == [[256, 4]]
    assert "tiling=[256, 4]" in result.stderr
    (tmp_path / "later.toml").write_text(KNOWLEDGE)
    assert NAMED in product.command("trace", "-c", tmp_path / "later.toml", result.folder).stdout
    assert "totalLength" in product.command("show", "-c", tmp_path / "later.toml", result.dumps[0]).stdout


def test_a_size_mismatch_is_reported(npu, tmp_path):
    result = npu.preload(scenario("rtKernelLaunchWithFlagV2", "tiling=200"), config=KNOWLEDGE, hook=NOTE_TILING)
    assert "AddTiling has 8 bytes, but the launch has 200 bytes of tiling data" in result.stderr

    (tmp_path / "long.h").write_text("struct Long { uint32_t totalLength, tileNum; uint64_t more; };")
    config = f'[[kernel]]\nmatch = "*"\ntiling = {{ header = "{tmp_path}/long.h", struct = "Long" }}'
    result = npu.preload(scenario("rtKernelLaunchWithFlagV2"), config=PRINT_AND_DUMP + config)
    assert "Long has 16 bytes, but the launch has 8 bytes of tiling data" in result.stderr
    assert result.stdout == CORRECT


def test_when_selects_by_a_field(npu):
    program = cann.python_program(cann.add_kernel(), "arguments_written_on_the_device")
    hooks = "".join(f'[[hook]]\nuse = "print"\nwhen = "tiling.totalLength == {length}"\n' for length in (4, 5))
    [line] = npu.preload(program, config=hooks + KNOWLEDGE).stderr.splitlines()
    assert "tiling={totalLength=4, tileNum=1}" in line
