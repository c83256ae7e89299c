"""Launch attributes, against what the stand-in was given."""

import sys

from tests.bed import cann, product
from tests.integration.cann.conftest import Machine
from tests.integration.dumps.test_export import assert_equal_outputs, export, make_run
from tests.integration.dumps.tools import offline, on_cann, replays

GIVEN = {"schedule_mode": 1, "ub_size": 4096, "block_offset": 3}
ON_VECTOR_CORES = ("rtVectorCoreKernelLaunchWithHandle", "rtsLaunchKernelWithHostArgs")
CALLS = (
    *("rtKernelLaunchWithFlagV2", "rtKernelLaunchWithHandleV2", "rtLaunchKernelByFuncHandleV2"),
    *("rtLaunchKernelByFuncHandleV3", "aclrtLaunchKernelV2", "aclrtLaunchKernelWithHostArgs"),
    *("aclrtLaunchKernelWithConfig", "aclrtLaunchKernelWithArgsArray", "rtLaunchSIMTKernelWithHostArgs"),
    *ON_VECTOR_CORES,
)
DUMP_ALL = 'trace = true\n[[hook]]\nuse = "dump"\ncount = "all"\n'


def program(*calls, offset=3):
    return [sys.executable, "-S", cann.APPS / "attributes.py", cann.add_kernel(parameters=True), offset, *calls]


def received(tasks):
    return [{name: task[name] for name in (*GIVEN, "engine") if task[name]} for task in tasks]


def test_each_form_is_recorded_dumped_replayed_and_exported(npu, tmp_path):
    hook = "@interpose.on_launch\ndef _(launch): launch.annotate('seen', launch.attributes)"
    result = npu.preload(program(*CALLS), config=DUMP_ALL, hook=hook)
    expected = [GIVEN | ({"engine": 1} if call in ON_VECTOR_CORES else {}) for call in CALLS]
    assert received(npu.tasks) == result.notes["seen"] == expected
    assert [launch["attributes"] for launch in result.launches] == expected
    assert " schedule_mode=1 ub_size=4096 block_offset=3 " in offline("show", result.dumps[0]).stdout
    assert "cannot give launch attributes" in product.manifest(result.dumps[0])["launcher_warnings"][-1]

    assert {outcome.status for outcome in replays(on_cann(tmp_path / "replays"), *result.dumps)} == {0}
    assert received(cann.tasks(tmp_path / "replays")) == expected
    for position in (CALLS.index("rtLaunchSIMTKernelWithHostArgs"), -1):
        export(result.dumps[position], "cpp", folder := tmp_path / f"export{position}")
        assert_equal_outputs(make_run(folder, on_cann(folder / "tasks")))
        assert received(cann.tasks(folder / "tasks")) == [expected[position]]


def test_a_changed_launch_keeps_them(tmp_path):
    npu, calls = Machine("8.5", tmp_path), ("rtLaunchKernelExByFuncHandle", "aclrtLaunchKernelWithConfig")
    hook = "@interpose.on_launch\ndef _(launch): launch.args[3].value = 5"
    result = npu.preload(program(*calls), config="trace = true", hook=hook)
    assert [cann.words(task)[3] for task in npu.tasks] == [5, 5]
    assert received(npu.tasks) == [launch["sent"]["attributes"] for launch in result.launches] == [GIVEN] * 2


def test_diff_names_them(npu):
    one, other = (npu.preload(program(CALLS[0], offset=offset), config=DUMP_ALL) for offset in (0, 3))
    assert "block_offset: default -> 3" in offline("diff", one.folder, other.folder).stdout
    differences = offline("diff", one.dumps[0], other.dumps[0], "--json").report["differences"]
    assert differences == [{"name": "block_offset", "a": None, "b": 3}]
