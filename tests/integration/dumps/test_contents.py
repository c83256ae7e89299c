"""What a dump holds."""

import signal
import struct

import numpy
import pytest
from numpy.testing import assert_array_equal

import interpose
from tests.bed import cann, hip, product
from tests.integration.dumps import tools
from tests.integration.dumps.tools import ADD, EVERY_LAUNCH, RAMP


def floats(dump, buffer, after=False):
    return interpose.open(dump).array(buffer, "float32", after=after)


def saved(dump):
    return [buffer for buffer in product.manifest(dump)["buffers"] if not buffer["variable"]]


def test_an_in_place_kernel_has_its_bytes_from_before_and_after(hip_dumps, cann_dumps):
    for dump, factor in (hip_dumps["in-place"], 2), (cann_dumps["in-place"], 3):
        assert_array_equal(floats(dump, 0), RAMP)
        assert_array_equal(floats(dump, 0, after=True), factor * RAMP)


def test_the_manifest_has_code_geometry_and_arguments(hip_dumps, cann_dumps):
    dump = hip_dumps["grid-3d"]
    manifest = product.manifest(dump)
    assert (manifest["format"], manifest["runtime"], manifest["call"]) == (1, "hip", "hipLaunchKernel")
    assert (manifest["grid"], manifest["block"]) == ([2, 3, 4], [4, 2, 2])
    scalars = [(0, "ff"), (8, struct.pack("d", 0.5).hex()), (16, "2c01")]
    assert [(each["offset"], each["hex"]) for each in manifest["args"][:3]] == scalars
    assert (dump / manifest["code"]).read_bytes() in tools.hip_scenarios()[0].read_bytes()
    assert product.manifest(hip_dumps["shared-memory"])["shared_memory"] == 256

    dump = cann_dumps["vendor"]
    manifest = product.manifest(dump)
    assert (dump / manifest["code"]).read_bytes() == cann.vendor_kernel().read_bytes()
    assert (manifest["tiling_key"], manifest["grid"], manifest["target"]) == ("0x1", [8, 1, 1], "Ascend910B1")
    assert bytes.fromhex(manifest["tiling"]["hex"]) == struct.pack("II", 256, 4) + bytes(range(8, 64))


def test_the_manifest_names_every_other_file_and_only_the_owner_reads_them(hip_dumps, cann_dumps):
    for dump in (*hip_dumps.values(), *cann_dumps.values()):
        files = {str(path.relative_to(dump)) for path in dump.rglob("*") if path.is_file()}
        assert files == {"manifest.json", *product.manifest(dump)["files"]}
        assert not any(path.stat().st_mode & 0o077 for path in (dump, *dump.rglob("*")))


def test_pointers_inside_a_struct_are_followed(hip_dumps):
    assert_array_equal(floats(hip_dumps["struct"], "arg0+8"), RAMP)
    assert_array_equal(floats(hip_dumps["struct"], "arg0+16", after=True), 1 + 3 * RAMP)


def test_a_digest_labels_them_as_a_dump_does(tmp_path):
    [digest] = product.run(tmp_path, tools.hip_scenarios("struct"), "--digest", "*", env=tools.on_hip()).notes["digest"]
    *_, first, second = digest["buffers"]  # the padding before them may hold a stale pointer
    assert (first["label"], second["label"]) == ("arg0+8", "arg0+16")
    assert second["name"] == f"arg0[{len(digest['buffers']) - 1}]"


def test_a_small_allocation_is_saved_whole_around_an_interior_pointer(hip_dumps):
    dump = hip_dumps["interior"]
    [buffer], [pointer] = saved(dump), product.manifest(dump)["pointers"]
    assert (buffer["size"], buffer["truncated"], pointer["buffer_offset"]) == (4096, False, 1024)
    assert_array_equal(numpy.fromfile(dump / buffer["before"], "float32"), numpy.arange(1024))
    assert_array_equal(floats(dump, 0), numpy.arange(256, 1024))


def test_arguments_into_one_allocation_stay_aliased(hip_dumps, cann_dumps):
    def places(dump):
        return [(each["buffer"], each["buffer_offset"]) for each in product.manifest(dump)["pointers"]]

    (buffer, _), *_ = found = places(hip_dumps["aliased"])
    assert found == [(buffer, 0), (buffer, 1024), (buffer, 0)]
    assert places(cann_dumps["in-place"]) == [(0, 0), (1, 0), (0, 0), (2, 0)]


def test_tables_lists_and_variables_lead_on(hip_dumps, cann_dumps):
    for row in range(3):
        assert_array_equal(floats(hip_dumps["table"], f"arg0[{row}]"), 1000 * row + RAMP)
    assert [floats(hip_dumps["list"], name)[2] for name in ("arg0", "arg0[0]", "arg0[0][0]")] == [300, 20, 1]
    assert_array_equal(floats(hip_dumps["variables"], "indirect[0]", after=True), 3 * RAMP)
    assert_array_equal(floats(hip_dumps["variables"], "factors"), [0, 3])
    assert_array_equal(floats(cann_dumps["table"], "arg0[2]"), 10 * RAMP[128:])
    assert len(saved(cann_dumps["table"])) == 4
    assert_array_equal(floats(cann_dumps["list"], "arg0[1]"), 2 * RAMP)


def test_a_host_input_is_among_the_argument_bytes(cann_dumps):
    block = product.manifest(cann_dumps["host-input"])["argument_block"]
    start = dict(block["patches"])[8]
    assert bytes.fromhex(block["hex"])[start:] == (2 * RAMP).tobytes()


def test_null_and_empty_inputs_are_normal(hip_dumps, cann_dumps, tmp_path):
    for dump in hip_dumps["null"], hip_dumps["no-arguments"], hip_dumps["range"], cann_dumps["null"]:
        assert product.manifest(dump)["left_out"] == []
    assert interpose.open(cann_dumps["null"]).names == ["arg0", "arg2", "arg3"]
    assert interpose.open(hip_dumps["range"]).read(1) == b""  # it points to its allocation's end
    config = '[[kernel]]\nmatch = "*"\nargs.3.size = 0'
    program = cann.scenario_list(cann.add_kernel(), [ADD])
    [dump] = product.run(tmp_path, program, "--dump", "*", config=config, env=tools.on_cann()).dumps
    assert (interpose.open(dump).read(3), product.manifest(dump)["left_out"]) == (b"", [])
    assert tools.replays(tools.on_cann(), dump)[0].status == 0


def test_a_pool_is_saved_as_windows_from_its_pointers(hip_dumps, cann_dumps):
    dump = hip_dumps["pool"]
    windows = [(each["size"], each["truncated"], each["allocation_size"]) for each in saved(dump)]
    assert windows == [(65536, True, 2 << 30), (65536, True, 2 << 30), (1024, False, 2 << 30)]
    assert_array_equal(floats(dump, 1)[:256], 1000 + RAMP)
    [lack] = product.manifest(dump)["left_out"]
    assert lack == "the rest of the allocation after arg0, arg1: past --max-buffer (64 KiB)"
    assert lack in tools.offline("show", dump.parents[2]).stdout

    assert [each["size"] for each in saved(cann_dumps["pool"])] == [3 * 4096 + 65536]
    assert [each["size"] for each in saved(cann_dumps["sized-pool"])] == [1024, 1024, 1024, 512]
    assert product.manifest(cann_dumps["sized-pool"])["left_out"] == []


def test_values_that_spell_an_address_are_not_taken_for_pointers(cann_dumps, tmp_path):
    assert interpose.open(cann_dumps["sparse"]).names == ["arg0", "arg1"]

    # Only its type tells the first word of a buffer from a table's, and that may come afterwards.
    env = tools.on_cann() | {"FIRST_TOO": "1"}
    [dump] = product.run(tmp_path, tools.cann_awkward("sparse"), "--dump", "*", env=env).dumps
    assert list(tools.offline("show", dump, "--json").buffers) == ["arg0", "arg1", "arg0[0]"]
    assert list(tools.offline("show", dump, "--json", "--dtype", "0=fp16").buffers) == ["arg0", "arg1"]


def test_a_number_beside_stale_padding_is_not_taken_for_a_pointer(tmp_path):
    header = tools.write(tmp_path / "padded.h", "struct Padded { int n; float *data; };")
    config = f'[[kernel]]\nmatch = "*"\nheader = "{header}"\nargs.0.struct = "Padded"'
    program, env = tools.hip_awkward("padding"), tools.on_hip()
    [guessed], [declared] = (
        product.run(tmp_path, program, "--dump", "*", config=each, env=env).dumps for each in (None, config)
    )
    assert "stale padding" in product.manifest(guessed)["left_out"][0]
    assert product.manifest(declared)["left_out"] == []
    assert [outcome.status for outcome in tools.replays(env, guessed, declared)] == [0, 0]


@pytest.mark.parametrize("version", hip.VERSIONS)
def test_hip_inputs_come_after_earlier_work_and_outlive_a_fault(tmp_path, version):
    program = tools.hip_scenarios("earlier-work", "host-memory", "fault")
    flags = ("--dump", "scale", "--dump", "add", "--dump", "store_at")
    result = product.run(tmp_path, program, *flags, env=hip.environment(version))
    assert result.returncode == -signal.SIGABRT
    late, host_memory, fatal = result.dumps
    assert_array_equal(floats(late, 0), RAMP)
    assert_array_equal(floats(host_memory, 2, after=True), RAMP + 1)
    assert_array_equal(floats(fatal, 0), 2 * RAMP)
    with pytest.raises(interpose.InputError, match="the process ended during this launch"):
        floats(fatal, 0, after=True)


def test_cann_inputs_come_after_earlier_work_and_outlive_the_process(tmp_path):
    program = cann.scenario_list(cann.add_kernel(), [f"{ADD} in-place repeat=3"])
    [third] = product.run(tmp_path, program, "--dump", "*", "--skip", "2", env=cann.environment("8.5")).dumps
    assert_array_equal(floats(third, 0), 5 * RAMP)

    result = product.run(tmp_path, tools.cann_awkward("fatal"), "--dump", "*", env=tools.on_cann())
    assert result.returncode == -signal.SIGKILL
    assert_array_equal(floats(result.dumps[0], 0), RAMP)
    [again] = tools.replays(tools.on_cann(), *result.dumps)
    assert (again.status, again.report["fault"]) == (3, "the runtime ended the process with signal 9 (Killed)")


def test_a_dump_says_when_a_later_hook_changed_the_launch(tmp_path):
    hook = "@interpose.on_launch()\ndef triple(launch):\n    launch.args[1].typed = 3"
    result = product.run(tmp_path, tools.hip_scenarios("in-place"), *EVERY_LAUNCH, hook=hook, env=tools.on_hip())
    assert "put dump after that hook" in product.manifest(result.dumps[0])["left_out"][0]


def test_open_gives_names_bytes_and_arrays(hip_dumps, cann_dumps):
    dump = interpose.open(hip_dumps["variable"])
    assert isinstance(dump, interpose.Dump)
    assert {name for name in dir(dump) if name[0] != "_"} == {"path", "manifest", "names", "read", "array"}
    assert (dump.path, dump.manifest) == (hip_dumps["variable"], product.manifest(dump.path))
    assert dump.names == ["arg0", "bias", "bias_uses"]
    assert_array_equal(dump.array(0, after=True), RAMP + 5)
    assert dump.read("bias") == struct.pack("f", 5)
    assert [dump.array("bias_uses", each, after=True)[0] for each in ("int", "<i4", numpy.int32)] == [256] * 3
    with pytest.raises(interpose.InputError, match="dtype of bias is unknown"):
        dump.array("bias")
    with pytest.raises(interpose.InputError, match="no buffer of this dump; it has: arg0, bias"):
        dump.read(1)
    with pytest.raises(interpose.InputError, match=r"several buffers: arg0\[0\], arg0\[1\]"):
        interpose.open(cann_dumps["list"] / "manifest.json").read(0)
    run = interpose.open(dump.path.parents[2])
    assert dump.path in [each.path for each in run.dumps()]
