"""export, with the exported programs built and run."""

import json
import re
import struct

import ml_dtypes
import numpy
import pytest
import safetensors
import safetensors.numpy

import interpose
from tests.bed import cann, hip, product
from tests.bed.cache import tool
from tests.integration.dumps import tools
from tests.integration.dumps.tools import RAMP, offline, on_cann, on_hip


def export(dump, form, folder, *options):
    outcome = offline("export", dump, "--format", form, "-o", folder, *options)
    assert outcome.status == 0, outcome
    return outcome


def make_run(folder, env):
    return product.call(tool("make"), "-s", "run", "CXXFLAGS=-Wall -Wextra -Werror", cwd=folder, env=env)


def assert_equal_outputs(result):
    assert (result.returncode, result.stdout.splitlines()[-1:]) == (0, ["outputs are equal"]), result


@pytest.mark.parametrize("name", ["list", "variables", "partial", "pool"])
def test_a_hip_program_builds_and_gives_the_recorded_outputs(hip_dumps, tmp_path, name):
    export(hip_dumps[name], "cpp", tmp_path / "a b")
    assert {path.name for path in (tmp_path / "a b").iterdir()} == {"reproduce.cpp", "Makefile", "data"}
    assert_equal_outputs(make_run(tmp_path / "a b", hip.environment("5.2.3")))
    if name == "partial":  # its launch call is declared by hand
        assert_equal_outputs(product.call("./reproduce", cwd=tmp_path / "a b", env=on_hip()))


def test_a_cooperative_launch_builds_with_the_toolkit_at_rocm_path(hip_dumps, tmp_path):
    export(hip_dumps["cooperative"], "cpp", tmp_path)
    assert_equal_outputs(make_run(tmp_path, on_hip() | {"ROCM_PATH": str(hip.library("6.3.3").parents[1])}))


@pytest.mark.parametrize("name", ["list", "host-input", "table", "simt"])
def test_a_cann_program_builds_and_gives_the_recorded_outputs(cann_dumps, tmp_path, name):
    export(cann_dumps[name], "cpp", tmp_path)
    assert_equal_outputs(make_run(tmp_path, on_cann(tmp_path / "tasks")))
    if name == "list":
        [task] = cann.tasks(tmp_path / "tasks")
        assert task["size_info"][1:] == [6, 2 << 56 | 2, 1024, 1024, 0, 1024, 4 << 56 | 512]


def test_a_cann_program_is_a_host_stub_in_the_ascend_c_manner(cann_dumps, tmp_path):
    export(cann_dumps["mix"], "cpp", tmp_path)
    assert_equal_outputs(make_run(tmp_path, cann.environment("8.5", tmp_path / "tasks")))
    [task] = cann.tasks(tmp_path / "tasks")
    assert (task["mix"], task["size_info"][1:]) == (True, [1 << 32 | 4, 1024, 1024, 1024, 4 << 56 | 512])
    [binary] = interpose.inspect(tmp_path / "reproduce")
    [image] = binary.images
    assert (image.data, image.magic) == (cann.add_kernel(core="mix").read_bytes(), 0x43554245)
    assert ".ascend.kernel.ascend910b1.reproduce" in product.call(tool("readelf"), "-SW", tmp_path / "reproduce").stdout

    traced = product.run(tmp_path, ["./reproduce"], "--trace", env=on_cann())
    assert [launch["kernel"] for launch in traced.launches] == ["add_custom_0"]
    bindings = product.call("./reproduce", cwd=tmp_path, env=on_cann() | {"LD_DEBUG": "bindings"}).stderr
    calls = re.findall(r"binding file ./reproduce .*`(rt\w+)'", bindings)  # bound lazily, so in the order of first use
    assert (calls[:3], calls[-1]) == (
        ["rtGetSocVersion", "rtRegisterAllKernel", "rtSetDevice"],
        "rtDevBinaryUnRegister",
    )

    other_chip = product.call("./reproduce", cwd=tmp_path, env=on_cann(soc="Ascend310P3"))
    assert (other_chip.returncode, other_chip.stdout) == (2, "")
    assert "built for ascend910b1, and this device is: Ascend310P3" in other_chip.stderr

    [expected] = tmp_path.glob("data/*arg2.after.bin")
    (3 * RAMP + (RAMP == 2)).tofile(expected)
    wrong = product.call("./reproduce", cwd=tmp_path, env=on_cann())
    assert wrong.returncode == 1
    assert "arg2: 1 bytes differ, the first at offset 10" in wrong.stdout


def test_a_vendor_kernel_is_embedded_and_launched_by_its_key(cann_dumps, tmp_path):
    export(cann_dumps["vendor"], "cpp", tmp_path)
    assert_equal_outputs(make_run(tmp_path, on_cann(tmp_path / "tasks")))
    [task] = cann.tasks(tmp_path / "tasks")
    assert (task["kernel"][:5], task["tiling_key"], task["blocks"]) == ("LnMul", 1, 8)
    [file] = offline("inspect", tmp_path / "reproduce", "--kernel", "*", "--json").report["files"]
    assert task["kernel"] in [kernel["symbol"] for kernel in file["images"][0]["kernels"]]
    assert interpose.inspect(tmp_path / "reproduce")[0].images[0].magic == 0x41415246


def test_an_msprof_case(cann_dumps, add_knowledge, tmp_path):
    export(cann_dumps["mix"], "msprof", tmp_path, *add_knowledge)
    tensor = {"type": "float32", "shape": [256]}
    parameters = [
        {"param_type": "fftsAddr", "data_size": 64},
        {"param_type": "input", "name": "x", **tensor, "data_path": "./input_0.bin"},
        {"param_type": "input", "name": "y", **tensor, "data_path": "./input_1.bin"},
        {"param_type": "output", "name": "z", **tensor},
        {"param_type": "workspace", "user_workspace_size": 512},
        {"param_type": "tiling", "tiling_data_size": 8, "tiling_data_path": "./tiling.bin"},
    ]
    assert json.loads((tmp_path / "case.json").read_text()) == {
        "kernel_name": "add_custom_0",
        "kernel_path": "./kernel.o",
        "blockdim": 8,
        "mode": "onboard",
        "device_id": 0,
        "tiling_key": 0,
        "magic": "RT_DEV_BINARY_MAGIC_ELF",
        "test_cases": [{"case_name": "add_custom", "param_desc": parameters}],
    }
    assert (tmp_path / "input_1.bin").read_bytes() == (2 * RAMP).tobytes()
    assert (tmp_path / "tiling.bin").read_bytes() == struct.pack("II", 256, 4)
    assert (tmp_path / "kernel.o").read_bytes() == cann.add_kernel(core="mix").read_bytes()


def test_an_msprof_case_keeps_every_slot_in_place_and_says_what_it_loses(cann_dumps, hip_dumps, tmp_path):
    dump = tools.editable_copy(cann_dumps["null"], tmp_path / "dump")
    slots = product.manifest(dump)["parameters"]
    slots[0] |= {"kind": "output", "name": "a-b"}
    slots[2]["kind"] = "workspace"
    export(tools.edit_manifest(dump, parameters=slots), "msprof", tmp_path / "case")
    [case] = json.loads((tmp_path / "case/case.json").read_text())["test_cases"]
    assert [each["param_type"] for each in case["param_desc"]] == ["input", "input", "output", "workspace", "tiling"]
    assert (case["param_desc"][0]["name"], case["param_desc"][1]["data_path"]) == ("a_b", "null")

    assert "aliased buffers" in export(cann_dumps["vendor"], "msprof", tmp_path / "vendor").stderr
    assert offline("export", hip_dumps["null"], "--format", "msprof", "-o", tmp_path).refused("--format cpp")


def test_safetensors_are_named_typed_and_shaped(hip_dumps, cann_dumps, tmp_path):
    outcome = export(hip_dumps["variable"], "safetensors", tmp_path, "--dtype", "bias=float32")
    assert "saved as bytes, for want of a dtype that safetensors has: bias_uses" in outcome.stderr
    before, after = (safetensors.numpy.load_file(tmp_path / f"{moment}.safetensors") for moment in ("before", "after"))
    assert {name: array.tolist() for name, array in after.items()} == {
        "arg0": (RAMP + 5).tolist(),
        "bias": [5.0],
        "bias_uses": [0, 1, 0, 0],
    }
    assert before["arg0"].tolist() == RAMP.tolist()

    config = tools.ADD_KNOWLEDGE + 'args.x.shape = ["tiling.tileNum", "tiling.totalLength / tiling.tileNum"]'
    export(cann_dumps["pool"], "safetensors", tmp_path / "pool", "-c", tools.write(tmp_path / "shape.toml", config))
    assert (
        safetensors.numpy.load_file(tmp_path / "pool/before.safetensors")["x"].tolist() == RAMP.reshape(4, 64).tolist()
    )


@pytest.mark.parametrize(
    ("dtype", "code"),
    [
        ("bfloat16", "BF16"),
        ("float8_e4m3fn", "F8_E4M3"),
        ("float8_e5m2", "F8_E5M2"),
        ("float8_e4m3fnuz", "F8_E4M3FNUZ"),
        ("float8_e5m2fnuz", "F8_E5M2FNUZ"),
        ("float8_e8m0fnu", "F8_E8M0"),
    ],
)
def test_the_safetensors_library_loads_bf16_and_fp8(cann_dumps, tmp_path, dtype, code):
    export(cann_dumps["bytes"], "safetensors", tmp_path, "--dtype", f"0={dtype}", "--dtype", "1=float64")
    tensor = dict(safetensors.deserialize((tmp_path / "before.safetensors").read_bytes()))["arg0"]
    count = 256 // numpy.dtype(getattr(ml_dtypes, dtype)).itemsize
    assert (tensor["dtype"], tensor["shape"], bytes(tensor["data"])) == (code, [count], bytes(range(256)))


def test_an_export_overwrites_nothing(cann_dumps, tmp_path):
    (tmp_path / "Makefile").write_text("mine")
    assert offline("export", cann_dumps["plain"], "--format", "cpp", "-o", tmp_path).refused("Makefile exists already")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("Makefile", "mine")]
