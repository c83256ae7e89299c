"""show and diff of dumps."""

import re

import numpy
import pytest

from tests.bed import cann, hip, product
from tests.integration.dumps import tools
from tests.integration.dumps.tools import ADD, offline, on_cann, on_hip


def test_show_gives_arguments_and_statistics(cann_dumps, add_knowledge):
    lines = offline("show", cann_dumps["sized-pool"], *add_knowledge).stdout.splitlines()
    assert lines[0].startswith("#7 add_custom key=0 blocks=8")
    assert "  tiling = {totalLength=256, tileNum=4}" in lines
    start = lines.index("  z: float32[256], 1 KiB (from size words), changed")
    assert lines[start + 1 : start + 3] == [
        "    before  min -255  max 0  NaN 0  Inf 0  |################|",
        "    after   min 0  max 765  NaN 0  Inf 0  |################|",
    ]
    assert "64 KiB (inexact: part of a larger allocation)" in offline("show", cann_dumps["pool"]).stdout


def test_show_counts_nan_and_inf(cann_dumps):
    types = ("--dtype", "arg0=float8_e5m2", "--dtype", "1=int8")
    buffers = offline("show", cann_dumps["bytes"], "--json", *types).buffers
    summary = buffers["arg0"]["before"]
    assert [summary[key] for key in ("count", "min", "max", "nan", "inf")] == [256, -57344, 57344, 6, 2]
    assert sum(summary["histogram"]) == 248
    assert buffers["arg1"]["after"]["histogram"] == [16] * 16


def test_show_types_table_members_and_says_what_did_not_apply(hip_dumps, tmp_path):
    types = ("--dtype", "arg0[2]=float32", "--dtype", "rows=int8")
    outcome = offline("show", hip_dumps["table"], "--json", *types)
    assert outcome.buffers["arg0[2]"]["before"]["max"] == 2255
    assert (
        outcome.stderr
        == "interpose: this dump has no argument or buffer rows; its arguments are arg0, arg1, arg2, arg3\n"
    )

    config = '[[kernel]]\nmatch = "scale"\nsignature = "void (float *data)"\nargs.0.size = "args[2] * 8"'
    problems = offline("show", hip_dumps["in-place"], "-c", tools.write(tmp_path / "wrong.toml", config)).stderr
    assert "the code object says [8, 4, 4]" in problems
    assert "arg0 has 2,048 bytes, but its allocation ends after 1,024" in problems


@pytest.mark.parametrize("vendor", ["hip", "cann"])
def test_dumps_of_the_same_launch_at_other_addresses_are_equal(hip_dumps, cann_dumps, tmp_path, vendor):
    if vendor == "hip":
        old, program, env = hip_dumps["list"], tools.hip_awkward("list"), on_hip()
    else:
        old, program, env = cann_dumps["table"], tools.cann_awkward("bytes", "table"), on_cann()
    new = product.run(tmp_path, program, "--dump", "*", env=env).dumps[-1]
    assert product.manifest(old)["args"] != product.manifest(new)["args"]
    outcome = offline("diff", old, new)
    assert (outcome.status, outcome.stdout.splitlines()[-1]) == (0, "the dumps are equal")
    assert "outputs: equal in" in outcome.stdout


def test_diff_names_code_tiling_fields_and_buffers(cann_dumps, add_knowledge, tmp_path):
    hook = """
    @interpose.on_launch()
    def shorten(launch):
        launch.args[4].host_data = (250).to_bytes(4, "little")
        launch.args[1].write(b"\\0\\0\\0\\0", 4 * 9)
        launch.dump()
    """
    program = cann.scenario_list(cann.add_kernel("-DSUBTRACT"), [ADD])
    [other] = product.run(tmp_path, program, hook=hook, env=on_cann()).dumps
    outcome = offline("diff", cann_dumps["plain"], other, *add_knowledge)
    code, *rest = (line for line in outcome.stdout.splitlines()[2:] if not line.startswith("    |"))  # maps
    assert (outcome.status, code[:10]) == (1, "code_hash:")
    assert rest == [
        "tiling.totalLength: A 256, B 250",
        "inputs:",
        "  y: 1 of 256 float32 elements differ, the first at [9]; largest error 18 at [9] (A 18, B 0)",
        "outputs:",
        "  y: 1 of 256 float32 elements differ, the first at [9]; largest error 18 at [9] (A 18, B 0)",
        "  z: 255 of 256 float32 elements differ, the first at [1]; largest error 1020 at [255] (A 765, B -255)",
        "the dumps differ",
    ]


def test_diff_names_geometry_scalars_and_missing_buffers(hip_dumps, cann_dumps, tmp_path):
    other = tools.editable_copy(hip_dumps["in-place"], tmp_path / "other")
    block = product.manifest(other)["argument_block"]
    block["hex"] = block["hex"][:16] + numpy.float32(-0.5).tobytes().hex() + block["hex"][24:]
    report = offline(
        "diff", hip_dumps["in-place"], tools.edit_manifest(other, grid=[2, 2, 1], argument_block=block), "--json"
    ).report
    assert report["differences"] == [
        {"name": "grid", "a": [4, 1, 1], "b": [2, 2, 1]},
        {"name": "arg1", "a": 2, "b": -0.5},
    ]

    report = offline("diff", cann_dumps["plain"], cann_dumps["null"], "--json").report
    assert (report["differences"], report["notes"]) == (
        [{"name": "arg1", "a": "a buffer", "b": "null"}],
        ["only A has arg1"],
    )
    assert offline("diff", hip_dumps["table"], cann_dumps["table"]).status == 1


def test_a_struct_declared_afterwards_removes_a_false_pointer(hip_dumps, tmp_path):
    dump = tools.editable_copy(hip_dumps["struct"], tmp_path / "dump")
    pointers = product.manifest(dump)["pointers"]
    tools.edit_manifest(dump, pointers=[*pointers, pointers[-1] | {"offset": 24}])
    header = tools.write(tmp_path / "job.h", "struct Axpy { char tag; const float *x; float *y; float a; int n; };")
    config = tools.write(tmp_path / "job.toml", f'[[kernel]]\nmatch = "*"\nheader = "{header}"\nargs.0.struct = "Axpy"')
    assert "arg0+24" in offline("show", dump, "--json").buffers
    declared = offline("show", dump, "--json", "-c", config).buffers
    assert [name for name in declared if name.startswith("arg0")] == ["arg0+8", "arg0+16"]


def test_show_numbers_allocations_as_the_run_does(tmp_path):
    program = [hip.program(hip.APPS / "scenarios.hip"), "in-place", "struct"]
    result = product.run(tmp_path, program, "--dump", "axpy", env=on_hip())
    traced = offline("trace", result.folder, "--kernel", "axpy").stdout
    shown = offline("show", *result.dumps).stdout
    assert re.findall(r"(alloc\d+)\+0", shown) == re.findall(r"(alloc\d+)\+0", traced) == ["alloc2", "alloc3"]


@pytest.mark.parametrize("command", ["show", "diff", "export"])
def test_kernel_entries_of_which_none_fits_the_dump(cann_dumps, tmp_path, command):
    dump, config = cann_dumps["pool"], tmp_path / "kernels.toml"
    rest = {"show": (), "diff": (dump,), "export": ("--format", "safetensors", "-o", tmp_path / "out")}[command]
    words = (command, dump, *rest, "-c", config, "--dtype", "0=float32")
    config.write_text("[[kernel]]\nmatch = 'add'\n")
    assert "[[kernel]] 'add' matched no kernel; nearest: add_custom" in product.command(*words).stderr
    config.write_text("[[kernel]]\nmatch = 'add'\n[[kernel]]\nmatch = 'add*'\n")
    assert "matched no kernel" not in product.command(*words).stderr


def test_pointers_in_a_struct_are_typed_and_sized_afterwards(hip_dumps, tmp_path):
    tools.write(tmp_path / "job.h", "struct Axpy { char tag; const float *x; float *y; float a; int n; };")
    declared = '[[kernel]]\nmatch = "*"\nheader = "job.h"\nsignature = "void (Axpy job)"\n'

    def shown(more, *flags):
        config = tools.write(tmp_path / "job.toml", declared + more)
        outcome = offline("show", hip_dumps["struct"], "--json", "-c", config, *flags)
        assert outcome.stderr == ""
        return [(outcome.buffers[name]["dtype"], outcome.buffers[name]["size"]) for name in ("job+8", "job+16")]

    assert shown("") == [("float32", 1024), ("float32", 1024)]
    assert shown('args."job+8".shape = [3]', "--dtype", "0+16=int32") == [("float32", 12), ("int32", 1024)]
    assert shown("", "--dtype", "job=int8", "--dtype", "job+8=half") == [("float16", 1024), ("int8", 1024)]


def test_a_member_of_a_tensor_list_is_typed_during_the_run(tmp_path):
    program = cann.scenario_list(cann.add_kernel(), [f"{ADD} list size-words"])
    [dump] = product.run(tmp_path, program, "--dump", "*", "--dtype", "0[1]=float32", env=on_cann()).dumps
    buffers = offline("show", dump, "--json").buffers
    assert [name for name, buffer in buffers.items() if buffer["dtype"]] == ["arg0[1]"]


def test_a_dead_pointer_in_a_declared_struct_is_named(tmp_path):
    tools.write(tmp_path / "job.h", "struct Axpy { char tag; const float *x; float *y; float a; int n; };")
    tools.write(
        tmp_path / "spoil.py",
        "import interpose\n"
        "@interpose.on_launch\n"
        "def spoil(launch):\n"
        "    job = launch.args[0]\n"
        "    job.raw = job.raw[:8] + (0xDEAD000).to_bytes(8, 'little') + job.raw[16:28] + bytes(4)\n",
    )
    config = f'[[kernel]]\nmatch = "*"\nheader = "{tmp_path}/job.h"\nsignature = "void (Axpy job)"'
    program = [hip.program(hip.APPS / "scenarios.hip"), "struct"]
    [dump] = product.run(tmp_path, program, "--hook", "spoil.py", "--dump", "*", config=config, env=on_hip()).dumps
    assert product.manifest(dump)["left_out"] == ["what job+8 points to: 0xdead000 is in no live allocation"]
