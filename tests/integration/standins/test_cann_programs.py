"""The CANN test programs give the right results on the stand-in, with no shim."""

import os
import subprocess
import sys

import pytest

from tests.bed import cann
from tests.bed.cache import check, tool

CORRECT = "256 of 256 sums are correct\n"
TILING = 4 << 32 | 256


@pytest.fixture(params=cann.LAYOUTS)
def layout(request):
    return request.param


@pytest.fixture
def log(tmp_path):
    return tmp_path / "tasks.jsonl"


@pytest.fixture
def run(layout, log):
    def run_program(*command, status=0, variables=None, **options):
        environment = os.environ | cann.environment(layout, log, **options) | (variables or {})
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
        assert result.returncode == status, result.stderr
        return result

    return run_program


def test_plain_python_finds_only_the_functions_of_its_version(run, layout):
    script = """import ctypes
rt, acl = ctypes.CDLL("libruntime.so"), ctypes.CDLL("libascendcl.so")
acl.aclrtGetSocName.restype = ctypes.c_char_p
print(acl.aclrtGetSocName().decode(), hasattr(rt, "aclrtMallocImpl"), hasattr(acl, "aclrtLaunchKernelWithArgsArray"))"""
    new = layout == "9.2"
    assert run(sys.executable, "-c", script, soc="Ascend310P3").stdout == f"Ascend310P3 {new} {new}\n"


@pytest.mark.parametrize(
    ("call", "on_both", "on_8_5"),
    [
        ("aclrtLaunchKernel", ["aclrtLaunchKernel", "aclrtLaunchKernelImpl"], ["rtLaunchKernelByFuncHandleV3"]),
        ("rtLaunch", ["rtLaunch"], ["rtKernelLaunch"]),
    ],
)
def test_what_a_preloaded_library_sees(run, layout, call, on_both, on_8_5):
    spy = {"LD_PRELOAD": str(cann.program(cann.APPS / "spy.c", "-shared"))}
    seen = run(cann.scenarios(), cann.add_kernel(), call, variables=spy).stderr.split()
    assert seen == on_both + (on_8_5 if layout == "8.5" else [])


def test_every_launch_form_adds(run, layout, log):
    calls = cann.launch_calls(layout)
    for call in calls:
        assert run(cann.scenarios(), cann.add_kernel(parameters=True), call, "host-input").stdout == CORRECT, call
        mixed = cann.add_kernel(core="mix", parameters=True)
        assert run(cann.scenarios(), mixed, call, "mix", "device=1").stdout == CORRECT, call
    seen = sorted((task["kernel"], task["blocks"], task["device"]) for task in cann.tasks(log))
    assert seen == [("add_custom_0", 8, device) for device in (0, 1) for _ in calls]


def test_cpu_and_fusion_launches_are_only_logged(run, log):
    for call in cann.CPU_CALLS:
        assert run(cann.scenarios(), cann.add_kernel(), call).stdout != CORRECT
        assert [task["call"] for task in cann.tasks(log)] == [call]
        log.unlink()


@pytest.mark.parametrize("call", ["rtKernelLaunchWithHandleV2", "aclrtLaunchKernelV2", "aclrtLaunchKernelWithConfig"])
def test_every_scenario_option_adds(run, call):
    ring = {"ASCEND_DUMP_SCENE": "aic_err_brief_dump"}
    options = ("device-tiling", "device-args", "overflow", "null-input size-words", "list size-words", "in-place")
    for words in (*options, "dfx-ring", "pool", "capture", "capture update", "default-stream repeat=5000"):
        assert run(cann.scenarios(), cann.add_kernel(), call, *words.split(), variables=ring).stdout == CORRECT, words


def test_a_vendor_kernel_gets_inline_tiling(run, log):
    run(cann.scenarios(), cann.vendor_kernel(), "rtKernelLaunchWithHandleV2", "key=1", "inputs=2", "tiling=16")
    [task] = cann.tasks(log)
    assert cann.words(task)[6:] == [task["address"] + 56, TILING, 0x0F0E0D0C0B0A0908]


def test_a_mixed_kernels_fault_is_an_ai_core_exception(run, log):
    result = run(cann.scenarios(), cann.add_kernel(core="mix"), "rtKernelLaunch", "mix", "fault", status=1)
    [task] = cann.tasks(log)
    assert result.stdout == f"exception 507015 in task {task['task_id']} of stream {task['stream_id']} on device 0\n"
    assert "failed with 507015" in result.stderr


def test_the_twin_follows_the_bytes_of_the_file(run, tmp_path):
    for flags, correct in (((), 256), (("-DSUBTRACT",), 1)):
        (tmp_path / "copy.o").write_bytes(cann.add_kernel(*flags).read_bytes())
        assert run(cann.scenarios(), tmp_path / "copy.o", "aclrtLaunchKernel").stdout.startswith(f"{correct} of 256")


def test_binutils_reads_our_kernel_files():
    listing = check(tool("readelf"), "-hsW", cann.add_kernel(core="mix"))
    assert "0x1029" in listing
    assert "FUNC    GLOBAL DEFAULT    1 add_list_1_mix_aiv" in listing


def test_the_example(run):
    assert run(*cann.example()).stdout == f"add_custom: {CORRECT}"


@pytest.mark.parametrize(
    ("variant", "calls", "tiling_slot"),
    [
        (("rt",), ["rtKernelLaunchWithHandle"], 3),
        (("rt", "paired", "mix"), ["rtKernelLaunchWithHandleV2", "rtVectorCoreKernelLaunchWithHandle"], 4),
        (("acl", "print", "mix"), ["rtsLaunchKernelWithHostArgs"], 5),
    ],
)
def test_generated_stubs(run, log, variant, calls, tiling_slot):
    assert run(cann.stub_program(*variant), soc="Ascend310P3", status=1).stdout.startswith("add_custom was built for")
    assert run(cann.stub_program(*variant)).stdout == CORRECT
    assert [(task["call"], cann.words(task)[tiling_slot]) for task in cann.tasks(log)] == [(c, TILING) for c in calls]


def test_each_runtime_tells_its_version():
    script = """import ctypes
acl, parts = ctypes.CDLL("libascendcl.so"), [ctypes.c_int() for _ in range(3)]
acl.aclrtGetVersion(*map(ctypes.byref, parts))
release = ctypes.create_string_buffer(512)
has_release = hasattr(acl, "aclsysGetCANNVersion") and not acl.aclsysGetCANNVersion(0, release)
print(*(part.value for part in parts), has_release, release.value)"""
    seen = [check(sys.executable, "-c", script, env=os.environ | cann.environment(name)) for name in cann.VERSION_FLAGS]
    assert seen == ["1 10 0 False b''\n", "1 16 0 True b'8.5.0'\n", "1 17 0 True b'9.2.0'\n"]


def test_the_old_runtime_takes_16_bit_offsets(log):
    old = {"env": os.environ | cann.environment(cann.OLD_LAYOUT, log), "timeout": 60}
    for call in cann.launch_calls(cann.OLD_LAYOUT):
        assert check(cann.old_scenarios(), cann.add_kernel(), call, "host-input", **old) == CORRECT, call
    newer = [cann.scenarios(), cann.add_kernel(), "rtKernelLaunchWithHandleV2", "host-input"]
    assert subprocess.run(newer, capture_output=True, text=True, **old).stdout != CORRECT
