"""replay, on both vendors."""

import json
import shutil
import struct
import tarfile

import numpy
import pytest

import interpose
from interpose.replay.report import render
from tests.bed import cann, hip, product
from tests.integration.dumps import tools
from tests.integration.dumps.tools import ADD, EVERY_LAUNCH, RAMP, on_cann, on_hip, replays


def changed(dump):
    """The buffers that the recorded launch wrote to, so a replay that does nothing cannot pass."""
    return [name for name, buffer in tools.offline("show", dump, "--json").buffers.items() if buffer["changed"]]


def assert_all_equal(dumps, outcomes):
    for name, outcome in zip(dumps, outcomes, strict=True):
        assert (outcome.status, outcome.report["equal"]) == (0, True), (name, outcome)


def test_every_kind_of_hip_launch_gives_its_recorded_outputs(hip_dumps, tmp_path):
    assert_all_equal(hip_dumps, replays(on_hip(tmp_path / "packets"), *hip_dumps.values()))
    assert [name for name, dump in hip_dumps.items() if not changed(dump)] == ["no-arguments"]
    packets = dict(zip(hip_dumps, hip.packets(tmp_path / "packets"), strict=True))
    assert (packets["grid-3d"]["grid"], packets["grid-3d"]["workgroup"]) == ([8, 6, 8], [4, 2, 2])
    assert (packets["partial"]["grid"], packets["shared-memory"]["lds"]) == ([100, 1, 1], 256)
    first, middle, last = struct.unpack_from("3Q", bytes.fromhex(packets["pool"]["kernarg"]))
    assert (middle - first, last - first) == (1 << 30, (2 << 30) - 1024)


def test_dumps_of_one_hip_version_replay_on_another(hip_dumps):
    dumps = {name: hip_dumps[name] for name in ("variables", "partial", "no-arguments")}
    assert_all_equal(dumps, replays(hip.environment("5.2.3"), *dumps.values()))


@pytest.mark.parametrize("layout", cann.LAYOUTS)
def test_every_kind_of_cann_launch_gives_its_recorded_outputs(cann_dumps, tmp_path, layout):
    dumps = {name: dump for name, dump in cann_dumps.items() if name != "simt" or layout != "8.5"}
    log = tmp_path / "tasks"
    assert_all_equal(dumps, replays(cann.environment(layout, log, delay_ms=1), *dumps.values()))
    assert [name for name, dump in dumps.items() if not changed(dump)] == ["vendor"]
    tasks = dict(zip(dumps, map(json.loads, log.read_text().splitlines()), strict=True))

    vendor = tasks["vendor"]
    assert (vendor["kernel"], vendor["tiling_key"], vendor["blocks"]) == (
        product.manifest(dumps["vendor"])["kernel"],
        1,
        8,
    )
    x, y, again, _, _, _, tiling = cann.words(vendor)[:7]
    assert x == again != y
    assert bytes.fromhex(vendor["args"])[tiling - vendor["address"] :] == struct.pack("II", 256, 4) + bytes(
        range(8, 64)
    )
    for name in "mix", "handle":
        sync, *_, overflow = cann.words(tasks[name])[:7]
        assert tasks[name]["mix"]
        assert {sync >> 36, overflow >> 36} == {tasks[name]["address"] >> 36}, "addresses of the replay's own process"


def test_every_cann_launch_call_can_be_replayed_or_is_refused(tmp_path):
    calls, kernel = [*cann.launch_calls("9.2"), *cann.CPU_CALLS], cann.add_kernel(parameters=True)
    lines = [*calls, f"{ADD} device-args", f"{ADD} device-tiling"]
    result = product.run(tmp_path, cann.scenario_list(kernel, lines), *EVERY_LAUNCH, env=on_cann())
    outcomes = dict(zip(lines, replays(on_cann(), *result.dumps), strict=True))
    assert all(outcomes.pop(call).refused(call, "AI CPU") for call in cann.CPU_CALLS)
    assert_all_equal(outcomes, outcomes.values())


def test_kernels_that_share_a_tiling_key_are_told_apart_by_name(cann_dumps):
    kernels = [cann.Kernel(name, 0, 40) for name in ("spin", "add_custom")]
    code = cann.kernel_file(cann.APPS / "kernels.c", *kernels)
    [outcome] = replays(on_cann(), (cann_dumps["by-name"], "--code", code, "--wait-timeout", 5))
    assert outcome.status == 0, outcome


def test_an_unpacked_copy_replays_and_the_report_reads_well(cann_dumps, tmp_path):
    with tarfile.open(tmp_path / "dump.tar", "w") as archive:
        archive.add(cann_dumps["in-place"], "a b/$dump")
    assert tools.offline("replay", tmp_path / "dump.tar").refused("unpack it first")
    assert product.call("tar", "xf", "dump.tar", cwd=tmp_path).returncode == 0
    result = product.command("replay", "a b/$dump/", "--dtype", "2=float32", cwd=tmp_path, env=on_cann())
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [
        "add_custom on Ascend910B1",
        "  arg0 = arg2: equal (256 float32 elements)",
        "  arg1: equal (1,024 bytes)",
        "  arg3: equal (512 bytes)",
        "equal: 3 buffers, compared bit for bit",
    ]


def test_another_hip_build(hip_dumps):
    dump = hip_dumps["module"]
    faulty, program, other_parameters, other_kernels = replays(
        on_hip(),
        (dump, "--code", tools.saxpy_module("-DSUBTRACT"), "--dtype", "arg3=float32"),
        (hip_dumps["in-place"], "--code", tools.hip_scenarios()[0]),
        (dump, "--code", tools.saxpy_module("-DMEMINFO")),
        (dump, "--code", tools.hip_scenarios()[0]),
    )
    assert (faulty.status, faulty.differing) == (1, {"arg3": 100})
    assert faulty.buffers["arg3"]["largest"] == {"error": 2, "at": [0], "expected": 1, "found": -1}
    assert program.status == 0
    assert other_parameters.refused("takes one more pointer")
    assert other_kernels.refused("has no kernel named saxpy")


def test_another_cann_build_and_tolerances(cann_dumps, add_knowledge, tmp_path):
    dump = cann_dumps["plain"]
    faulty = (dump, "--code", cann.add_kernel("-DSUBTRACT"))  # -i instead of 3i
    exact, absolute, relative, untyped, larger, foreign, absent = replays(
        on_cann(),
        (*faulty, *add_knowledge),
        (*faulty, *add_knowledge, "--atol", 1000),
        (*faulty, *add_knowledge, "--rtol", 1.34),
        (*faulty, "--atol", 2000),
        (dump, "--code", cann.add_kernel(core="mix")),
        (dump, "--code", tools.saxpy_module()),
        (dump, "--code", tmp_path / "absent"),
    )
    assert (exact.status, exact.differing, exact.buffers["z"]["first"]) == (1, {"z": 255}, [1])
    assert exact.buffers["z"]["largest"] == {"error": 1020, "at": [255], "expected": 765, "found": -255}
    assert (absolute.status, absolute.differing, absolute.buffers["z"]["first"]) == (1, {"z": 5}, [251])
    assert (relative.status, relative.buffers["z"]["tolerated"]) == (0, 255)
    assert (untyped.status, untyped.buffers["arg2"]["count"]) == (1, 1024)
    assert render(untyped.report).endswith("a buffer of unknown dtype is compared bit for bit")
    assert "unknown dtype" not in render(absolute.report)
    assert larger.refused("takes a sync address")
    assert foreign.refused("holds no CANN code")
    assert absent.refused("absent")


def test_set_on_hip(hip_dumps, tmp_path):
    numpy.save(tmp_path / "row.npy", RAMP + 1)
    (RAMP[:10] + 1).tofile(tmp_path / "start.bin")
    header = tools.write(tmp_path / "job.h", "struct Axpy { char tag; const float *x; float *y; float a; int n; };")
    config = tools.write(tmp_path / "job.toml", f'[[kernel]]\nmatch = "*"\nheader = "{header}"\nargs.0.struct = "Axpy"')
    cases = [
        (("in-place", "arg2 = 250"), {"arg0": 6}),
        (("in-place", f"0=@{tmp_path}/start.bin"), {"arg0": 10}),
        (("table", f"arg0[1]=@{tmp_path}/row.npy"), {"arg2": 256}),
        (("aliased", "1=null"), {"arg0 = arg2": 256}),
        (("variable", "bias=5.0"), {}),
        (("struct", "arg0.n=200", "-c", config, "--dtype", "arg0+16=float32"), {"arg0+16": 56}),
    ]
    commands = [(hip_dumps[name], "--set", *rest) for (name, *rest), _ in cases]
    assert [outcome.differing for outcome in replays(on_hip(), *commands)] == [expected for _, expected in cases]


def test_set_on_cann(cann_dumps, add_knowledge, tmp_path):
    numpy.save(tmp_path / "y.npy", 2 * RAMP + (RAMP < 7))
    signature = "void (float *x, float *y, float *z, AddTiling tiling)"
    by_value = tools.ADD_KNOWLEDGE.replace(
        "void (float *x, float *y, float *z, GM_ADDR workspace, GM_ADDR tiling)", signature
    )
    outcomes = replays(
        on_cann(),
        *[(cann_dumps[name], *add_knowledge, "--set", "tiling.totalLength=250") for name in ("plain", "by-name")],
        (cann_dumps["plain"], "--dtype", "2=float32", "--set", "tiling[0]=250"),
        (cann_dumps["stub"], "-c", tools.write(tmp_path / "stub.toml", by_value), "--set", "tiling.totalLength=248"),
        (cann_dumps["host-input"], *add_knowledge, "--set", f"y=@{tmp_path}/y.npy"),
    )
    assert [outcome.differing for outcome in outcomes] == [{"z": 6}, {"z": 6}, {"arg2": 6}, {"z": 8}, {"z": 7}]


def test_wrong_options_are_refused_before_any_launch(hip_dumps, cann_dumps, add_knowledge, tmp_path):
    numpy.save(tmp_path / "doubles.npy", RAMP.astype(float)[:4])
    numpy.save(tmp_path / "objects.npy", numpy.array([{}]))
    (tmp_path / "long.bin").write_bytes(bytes(1025))
    scale, untyped, add = hip_dumps["in-place"], hip_dumps["module"], cann_dumps["plain"]
    for dump, *words, reason in [
        (scale, "--set", "2", "expected ARG=VALUE"),
        (scale, "--set", "n=1", "it has arg0, arg1, arg2"),
        (scale, "--set", "2=0.5", "does not fit in int32"),
        (scale, "--set", "1=0,5", "not a number"),
        (scale, "--set", "0=1", "it is a pointer"),
        (scale, "--set", "0.x=1", "its fields are unknown"),
        (scale, "--set", f"0=@{tmp_path}/long.bin", "do not fit in its 1024"),
        (scale, "--set", f"0=@{tmp_path}/doubles.npy", "holds float64 and the buffer float32"),
        (scale, "--set", f"0=@{tmp_path}/objects.npy", "cannot read"),
        (untyped, "--set", "1=3", "write 3.0 or 0x3"),
        (untyped, "--set", "0=1e2", "give an integer"),
        (cann_dumps["bytes"], "--set", "2=0.5", "width of this argument is unknown"),
        (add, *add_knowledge, "--set", "tiling.length=1", "there are totalLength, tileNum"),
        (add, "--set", "tiling[2]=1", "0 bytes"),
        (scale, "--repeat", "0", "1 or more"),
        (scale, "--rtol", "nan", "0 or more"),
        (scale, "--wait-timeout", "0", "above 0"),
    ]:
        outcome = tools.offline("replay", dump, *words)
        assert outcome.refused(reason), (words, outcome)


def test_repeat_restores_inputs_times_launches_and_sees_variation(hip_dumps, cann_dumps):
    [steady] = replays(on_hip(latency=0.01), (hip_dumps["variable"], "--repeat", 3))
    assert (steady.status, steady.report["varying"], len(steady.report["seconds"])) == (0, [], 3)
    assert min(steady.report["seconds"]) > 0

    racy = product.command("replay", cann_dumps["racy"], "--repeat", 4, env=on_cann())
    assert racy.returncode == 1
    assert "time per launch over 4 repeats: median" in racy.stdout
    assert "results vary between repeats: arg0" in racy.stdout
    assert replays(on_cann(), (cann_dumps["in-place"], "--repeat", 3))[0].status == 0


def test_a_hip_overrun_still_overruns_and_gives_a_report(hip_dumps, tmp_path):
    [dump] = product.run(tmp_path, tools.hip_scenarios("fault"), "--dump", "store_at", env=on_hip()).dumps
    fault, fixed, pool = replays(on_hip(), dump, (dump, "--set", "1=255"), (hip_dumps["pool"], "--set", "0=0x1000"))
    assert fault.status == 3
    assert fault.report["fault"] == "it touched the page that starts 3,072 bytes past the end of the allocation of arg0"
    assert replays(hip.environment(hip.NEWEST, latency=0), dump)[0].report["fault"] == fault.report["fault"]
    assert (fixed.status, fixed.report["equal"]) == (0, None)
    assert (pool.status, pool.report["fault"]) == (
        3,
        "it touched the page at 0x1000, far from every buffer of the dump",
    )


def test_a_cann_overrun_from_a_window_still_overruns_and_a_hang_ends(cann_dumps, tmp_path):
    flags = ("--dump", "*", "--max-buffer", "4KiB")
    [dump] = product.run(tmp_path, tools.cann_awkward("overrun"), *flags, env=on_cann()).dumps
    spinning = tools.editable_copy(cann_dumps["plain"], tmp_path / "spin")
    tools.edit_manifest(spinning, kernel="spin_2", name="spin", tiling_key="0x2")
    fault, last_word, hang = replays(
        on_cann(), dump, (dump, "--set", f"1={(1 << 20) - 4}"), (spinning, "--wait-timeout", "50ms")
    )
    assert fault.status == 3
    assert "core exception, most often an access outside a buffer" in fault.report["fault"]
    assert last_word.status == 0
    assert (hang.status, hang.report["fault"]) == (3, "the kernel still ran after 0.05 s; --wait-timeout allows more")


def test_a_wrong_device_a_missing_runtime_and_an_incomplete_dump_are_named(hip_dumps, cann_dumps, tmp_path):
    scale, add = hip_dumps["in-place"], cann_dumps["plain"]
    assert replays(on_hip(isa="gfx1030"), scale)[0].refused("the device is gfx1030", "code for gfx90a", "--code")
    assert replays(on_cann(soc="Ascend310P3"), add)[0].refused("the device is Ascend310P3", "code for ascend910b")
    assert replays(on_hip() | {"HIP_VISIBLE_DEVICES": "5"}, scale)[0].refused("no device can be used", "doctor")
    nowhere = {"LD_LIBRARY_PATH": "", "ASCEND_HOME_PATH": str(tmp_path)}
    assert replays(nowhere, add)[0].refused("cannot load the CANN runtime", "set_env.sh")

    program = cann.scenario_list(cann.add_kernel(), [f"{ADD} capture"])
    config = '[[hook]]\nuse = "dump"\noptions = { graphs = false }'
    captured = product.run(tmp_path, program, config=config, env=on_cann()).dumps[0]
    assert tools.offline("replay", captured).refused("is incomplete", "captured into a graph")
    assert tools.offline("replay", captured.parents[2]).refused("is not a dump", str(captured))
    assert tools.offline("replay", tmp_path / "absent").refused("there is no dump")


def test_rocrand_dumps_replay_with_their_geometry_and_tables(tmp_path):
    original, again = tmp_path / "original", tmp_path / "again"
    program = [hip.program(hip.APPS / "rocrand.cpp", "-lrocrand")]
    dumps = product.run(tmp_path, program, "--dump", "*", env=on_hip(original)).dumps[:2]
    outcomes = replays(on_hip(again), *dumps)
    assert [outcome.status for outcome in outcomes] == [0, 0]
    assert all(outcome.report["notes"] == [] for outcome in outcomes)
    for dump, old, new in zip(dumps, hip.packets(original), hip.packets(again), strict=False):
        assert [new[key] for key in ("kernel", "grid", "workgroup", "lds")] == [
            old[key] for key in ("kernel", "grid", "workgroup", "lds")
        ]
        manifest = product.manifest(dump)
        pointers = {each["offset"] for each in manifest["pointers"] if each["holder"] is None}
        scalars = [each for each in manifest["args"] if each["offset"] not in pointers]
        assert pointers and scalars
        assert all(new["kernarg"][2 * each["offset"] :].startswith(each["hex"]) for each in scalars)
    assert len(hip.packets(again)) == 2


def mindstudio_folder(folder, kernel, **keys):
    """As MindStudio writes one: with the paths of its own machine, and nothing but inputs."""
    folder.mkdir()
    shutil.copy(kernel, folder / "aicore_binary.o")
    for position, values in (0, RAMP), (2, 0 * RAMP):
        values.tofile(folder / f"input_{position}.bin")
    (folder / "input_tiling.bin").write_bytes(struct.pack("II", 256, 4))
    place = "/home/someone/dumpData_0_1"
    config = {
        "bin_path": f"{place}/aicore_binary.o",
        "block_dim": "8",
        "device_id": "3",
        "ffts": "N",
        "input_path": f"{place}/input_0.bin;n;{place}/input_2.bin;n",
        "input_size": "1024;0;1024;0",
        "kernel_name": "add_custom_0",
        "magic": "RT_DEV_BINARY_MAGIC_ELF_AIVEC",
        "tiling_data_path": f"{place}/input_tiling.bin;8",
    }
    (folder / "kernel_config.bin").write_text(json.dumps(config | keys))
    return folder


def test_mindstudio_folders_replay(tmp_path):
    mix, magic = cann.add_kernel(core="mix"), "RT_DEV_BINARY_MAGIC_ELF"
    outputs = {"input_path": "input_0.bin;n", "input_size": "1024;0", "output_size": "1024", "workspace_size": "8"}
    folders = [
        mindstudio_folder(tmp_path / "by-key", cann.add_kernel(), tiling_key="0", old_mode="1"),
        mindstudio_folder(tmp_path / "outputs", cann.add_kernel(), **outputs),
        mindstudio_folder(tmp_path / "mix", mix, magic=magic, ffts="Y", kernel_name="add_custom_0_mix_aic"),
        mindstudio_folder(tmp_path / "acl", mix, magic=magic, old_mode="0"),
    ]
    # They record no outputs, so a dump of the replay shows what it computed.
    commands = json.dumps([["replay", str(folder)] for folder in folders])
    flags = ("--dump", "*", "--max-buffer", "4KiB")
    program = [product.INTERPOSE[0], tools.batch.__file__]
    result = product.run(tmp_path, program, *flags, env=on_cann(), input=commands)
    for status, stdout, _ in json.loads(result.stdout):
        assert (status, stdout.splitlines()[-1]) == (0, "the kernel ran; the dump has no outputs to compare with")
    sums = [interpose.open(dump).array(2, "float32", after=True)[:256].tolist() for dump in result.dumps]
    assert sums == [RAMP.tolist()] * 4
    assert interpose.open(folders[0]).read(0) == RAMP.tobytes()


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"block_dim": 8}, "object of strings"),
        ({"block_dim": "-1"}, "not an unsigned"),
        ({"input_size": "1024"}, "differ in length"),
        ({"input_size": "2048;0;1024;0"}, "input_0.bin is damaged"),
        ({"magic": "ELF"}, "the magic is none of"),
        ({"tiling_data_path": "input_tiling.bin"}, "tiling_data_path"),
        ({"bin_path": "../../etc/passwd"}, "its file passwd is missing"),
    ],
)
def test_a_wrong_kernel_config_is_named(tmp_path, keys, reason):
    folder = mindstudio_folder(tmp_path / "dump", cann.add_kernel(), **keys)
    outcome = tools.offline("export", folder, "--format", "cpp", "-o", tmp_path / "out")
    assert outcome.refused(reason), outcome
