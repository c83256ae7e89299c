"""Which words of a launch are the kernel's own."""

import json
import shutil

import pytest

import interpose
from tests.bed import aclnn, cann
from tests.integration.dumps.tools import offline, on_cann, replays, write
from tests.standins.cann.device_elf import Kernel

DUMP = 'trace = true\n[[hook]]\nuse = "dump"\n'


def test_the_sync_address_is_known_by_its_value(npu, tmp_path):
    kernel = cann.kernel_file(None, Kernel("add_custom", 0, 56))
    result = npu.preload(cann.python_program(kernel, "as_triton"), config=DUMP)
    [launch], [task] = result.launches, npu.tasks
    assert [(slot["name"], slot["hex"]) for slot in launch["hidden"]] == [("ffts", task["args"][:16])]
    assert [slot["offset"] for slot in launch["args"]] == [8, 16, 24, 32, 40, 48]
    replays(on_cann(tmp_path / "replay"), *result.dumps)
    [again] = cann.tasks(tmp_path / "replay")
    assert cann.words(again)[0] >> 36 == again["address"] >> 36, "an address of the replay's own process"


@pytest.mark.parametrize("cross_core", [False, True])
def test_a_mix_suffix_alone_asks_for_no_sync_slot(npu, cross_core):
    kernel = cann.kernel_file(None, Kernel("add_custom", core="aiv_fallback", cross_core=cross_core))
    launch = npu.preload(cann.python_program(kernel, "handle_twice"), config="trace = true").launches[0]
    received = cann.words(npu.tasks[0])
    assert [received[slot["offset"] // 8] for slot in launch["args"]] == [1, 2]
    assert [slot["name"] for slot in launch["hidden"]] == ["ffts"] * cross_core + ["overflow"]


def test_a_signature_given_later_lays_out_a_handle_as_one_given_live(npu, tmp_path):
    signature = '[[kernel]]\nmatch = "*"\nsignature = "(uint32_t a, uint32_t b)"\n'
    program = cann.python_program(cann.kernel_file(None, "add_custom"), "small_values")
    assert " a=111 b=222" in npu.preload(program, config=f'[[hook]]\nuse = "print"\n{signature}').stderr
    result, later = npu.preload(program, config=DUMP), write(tmp_path / "later.toml", signature)
    assert " a=111 b=222" in offline("trace", "-c", later, result.folder).stdout
    shown = json.loads(offline("show", "-c", later, result.dumps[0], "--json").stdout)["arguments"]
    assert [(each["name"], each["value"]) for each in shown] == [("a", "111"), ("b", "222")]


@pytest.mark.parametrize(("name", "dtype"), [("Relu", "float16"), ("ViewCopy", None)])
def test_a_kernel_for_every_dtype_of_a_width_has_no_dtype(tmp_path, name, dtype):
    for suffix in (".json", ".o"):
        path = shutil.copy(aclnn.kernel(name, "float16").with_suffix(suffix), tmp_path)
    [binary] = interpose.inspect(path)
    [kernel] = binary.images[0].kernels
    assert [(each.name, each.dtype) for each in kernel.parameters[:2]] == [
        ("x", dtype),
        ("out", dtype),
    ]
