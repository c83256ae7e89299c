"""A dump holds a launch's inputs and tiling exactly, also in the files of MindStudio's kernel-launcher."""

import json

import pytest

import interpose
from tests.bed import cann, product
from tests.integration.cann.expected import CORRECT, STUB_SIGNATURE, TILING_BYTES, TILING_STRUCT, multiples

DUMP_ALL = '[[hook]]\nuse = "dump"\ncount = "all"\n'


def config_of(dump):
    return json.loads((dump / "kernel_config.bin").read_bytes())


def inputs_of(dump):
    return [None if name == "n" else (dump / name).read_bytes() for name in config_of(dump)["input_path"].split(";")]


def test_every_call_gives_the_same_files(either):
    calls = cann.launch_calls(either.layout)
    kernel = cann.add_kernel(parameters=True)
    result = either.preload(cann.scenario_list(kernel, calls), config=DUMP_ALL)
    assert result.stdout == CORRECT * len(calls)
    for call, dump in zip(calls, result.dumps, strict=True):
        assert inputs_of(dump) == [multiples(1), multiples(2), multiples(-1), bytes(512)], call
        assert (dump / "input_tiling.bin").read_bytes() == TILING_BYTES, call
        assert interpose.open(dump).read(2, after=True) == multiples(3), call
        config = config_of(dump)
        assert (dump / config.pop("bin_path")).read_bytes() == kernel.read_bytes()
        assert config == {
            "block_dim": "8",
            "device_id": "0",
            "ffts": "N",
            "input_path": "input_0.bin;input_1.bin;input_2.bin;input_3.bin",
            "input_size": "1024;1024;1024;512",
            "kernel_name": "add_custom_0",
            "magic": "RT_DEV_BINARY_MAGIC_ELF_AIVEC",
            "old_mode": "0" if call.startswith("acl") else "1",
            "tiling_data_path": "input_tiling.bin;8",
            "tiling_key": "0",
        }, call
    assert "guessed" not in result.stderr


def test_hidden_slots_host_inputs_and_null_inputs(npu):
    calls = ("rtKernelLaunchWithHandleV2", "aclrtLaunchKernelWithConfig", "aclrtLaunchKernelV2")
    lines = [f"{call} mix overflow device=1 {option}" for call in calls for option in ("host-input", "null-input")]
    result = npu.preload(cann.scenario_list(cann.add_kernel(core="mix"), lines), config=DUMP_ALL)
    assert result.stdout == CORRECT * len(lines)
    for line, dump in zip(lines, result.dumps, strict=True):
        y = multiples(2) if "host-input" in line else None
        assert inputs_of(dump) == [multiples(1), y, multiples(-1), bytes(512)], line
        assert (dump / "input_tiling.bin").read_bytes() == TILING_BYTES, line
        config = config_of(dump)
        assert config["input_size"] == f"1024;{len(y or '')};1024;512"
        assert (config["ffts"], config["magic"], config["device_id"]) == ("Y", "RT_DEV_BINARY_MAGIC_ELF", "1")


def test_aliasing_is_named_as_lost_to_the_launcher(npu):
    result = npu.preload([cann.scenarios(), cann.add_kernel(), "rtKernelLaunchWithFlagV2", "in-place"], config=DUMP_ALL)
    dump = interpose.open(result.dumps[0])
    assert (dump.read(2), dump.read(0, after=True)) == (multiples(1), multiples(3))
    assert "aliased buffers" in result.stderr


@pytest.mark.parametrize("variant", [("rt",), ("acl", "print", "mix")], ids="-".join)
def test_a_generated_stub(either, variant):
    knowledge = f'[[kernel]]\nmatch = "add_custom"\n{STUB_SIGNATURE}\n{TILING_STRUCT}\n'
    result = either.preload([cann.stub_program(*variant)], config=f"max_buffer = 4096\n{DUMP_ALL}{knowledge}")
    assert result.stdout == CORRECT
    [path] = result.dumps
    dump = interpose.open(path)
    assert [dump.read(name) for name in "xyz"] == [multiples(1), multiples(2), multiples(-1)]
    assert dump.read("z", after=True) == multiples(3)
    assert inputs_of(path)[-3:] == [multiples(1), multiples(2), multiples(-1)]
    assert (path / "input_tiling.bin").read_bytes() == TILING_BYTES
    assert (path / dump.manifest["code"]).read_bytes() == cann.stub_kernel(*variant[1:]).read_bytes()
    assert "tiling passed by value" in result.stderr


def test_a_stub_without_a_signature_keeps_its_tiling_as_a_word(npu):
    result = npu.preload([cann.stub_program("rt")], config=DUMP_ALL)
    [path] = result.dumps
    assert product.manifest(path)["args"][3]["hex"] == TILING_BYTES.hex()
    assert inputs_of(path) == [multiples(1), multiples(2), multiples(-1), None]
    assert "scalars become null pointers" in result.stderr


@pytest.mark.parametrize(("kind", "options"), [("vector", "key=1 inputs=2"), ("mix", "key=2 mix inputs=7")])
def test_a_vendors_kernel_file(either, kind, options):
    kernel = cann.vendor_kernel(kind)
    description = json.loads(kernel.with_suffix(".json").read_text())
    calls = ["aclrtLaunchKernelWithHostArgs", "rtKernelLaunchWithHandleV2", "aclrtLaunchKernelWithConfig"]
    result = either.preload(
        cann.scenario_list(kernel, [f"{call} {options} tiling=48" for call in calls]), config=DUMP_ALL
    )
    for path, task in zip(result.dumps, either.tasks, strict=True):
        config, extra = config_of(path), int(options[-1])
        assert inputs_of(path) == [multiples(1), multiples(2), *[multiples(1)] * extra, multiples(-1), bytes(512)]
        assert (path / "input_tiling.bin").read_bytes() == TILING_BYTES + bytes(range(8, 48))
        assert (config["kernel_name"], config["tiling_key"]) == (task["kernel"], str(task["tiling_key"]))
        assert (config["magic"], config["ffts"]) == (description["magic"], "Y" if kind == "mix" else "N")
        assert (path / config["bin_path"]).read_bytes() == kernel.read_bytes()
    names = [tensor["name"] for tensor in description["supportInfo"]["inputs"]]
    assert [
        slot["name"] for slot in product.manifest(result.dumps[0])["parameters"] if slot["kind"] == "input"
    ] == names
