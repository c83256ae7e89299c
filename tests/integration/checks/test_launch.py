"""`--check launch`, and the summary's account of refused launches, beside what the runtimes really refuse."""

import json
import sys

import pytest

from tests.bed import cann, hip, product
from tests.integration.checks.planted import HERE
from tests.standins.cann.device_elf import Kernel

HIP_FINDINGS = {
    "kernel_block": "the block of 16x17x1 has 272 work-items, and the kernel was built for at most 256",
    "device_block": "the block of 32x32x2 has 2,048 work-items, and the device allows 1,024",
    "has_grid": "the grid is 4x0x1, and each size must be at least 1",
    "work_items": "the grid has 4,294,967,296 work-items in x (4,194,304 blocks of 1,024), "
    "and the limit is 4,294,967,295",
    "shared_memory": "a block needs 65,537 bytes of shared memory, and the device has 65,536",
    "short": "the arguments have 8 bytes, and the kernel takes 12",
    "long": "the arguments have 24 bytes, and the kernel takes 16",
    "grid": "the grid has 65,537 blocks in y, and the limit is 65,536",
}
CANN_FINDINGS = [
    ("has_grid", "the grid is 0x1x1, and each size must be at least 1"),
    ("blocks", "the launch has 65,536 blocks, and the limit is 65,535"),
    ("cores", "the launch has 49 blocks that wait for each other, and the device has 48 cores for them"),
    ("batch", "the launch has 25 blocks that wait for each other, and the device has 24 cores for them"),
    ("short", "the arguments have 8 bytes, and the kernel takes 16"),
    ("long", "the arguments have 48 bytes, and the kernel takes 16"),
    ("short tiling", "the tiling data has 8 bytes, and Tiling has 16"),
    ("long tiling", "the tiling data has 512 bytes, and the kernel takes at most 64"),
]


def run_hip(folder, scenario, *flags, version=hip.NEWEST):
    program = [sys.executable, "-B", HERE / "bad_launches.py", "hip", hip.code_object(HERE / "limited.hip"), scenario]
    return product.run(folder, program, *flags, env=hip.environment(version, latency=0))


def statuses(result):
    return [(label, int(status)) for label, status in (line.rsplit(" ", 1) for line in result.stdout.splitlines())]


def findings(result):
    labels = [label for label, _ in statuses(result)]
    return [(labels[finding["launch"]], finding["message"]) for finding in result.events("finding")]


def causes(result):
    refused = json.loads(product.command("show", "--json", result.folder).stdout)["refused"]
    return {statuses(result)[launch["index"]][0]: launch["cause"] for launch in refused}


@pytest.mark.parametrize("version", hip.EVERY_VERSION)
def test_hips_limits_are_those_that_the_runtime_enforces(tmp_path, version):
    result = run_hip(tmp_path, "hip_limits", "--check", "launch", version=version)
    refused = {label for label, status in statuses(result) if status}
    assert refused - {"grid"} == set(HIP_FINDINGS) - {"short", "long", "grid"}
    assert dict(findings(result)) == {
        key: text for key, text in HIP_FINDINGS.items() if key != "grid" or key in refused
    }
    assert causes(result) == {label: HIP_FINDINGS[label] for label in refused}


def test_the_summary_names_the_cause_without_a_flag_and_sees_no_crash(tmp_path):
    result = run_hip(tmp_path, "hip_limits")
    assert f"with 719: {HIP_FINDINGS['kernel_block']}\n" in result.stderr
    assert "suspect" not in result.stderr and "exception" not in result.stderr


def test_static_and_dynamic_shared_memory_count_together(tmp_path):
    result = run_hip(tmp_path, "static_shared_memory", "--check", "launch")
    text = "a block needs 65,537 bytes of shared memory (4,096 static and 61,441 dynamic), and the device has 65,536"
    assert findings(result) == [("shared_memory", text)]
    assert statuses(result) == [("shared_memory", 0)], "HIP 7 looks only at the dynamic part"


def test_a_launch_is_checked_as_it_goes_into_a_graph(tmp_path):
    result = run_hip(tmp_path, "captured", "--check", "launch", "--dump-findings")
    assert [(label, text.split("\n")[0]) for label, text in findings(result)] == [("short", HIP_FINDINGS["short"])]


def test_a_large_tensor_with_narrow_sizes_gets_a_warning(tmp_path):
    result = run_hip(tmp_path, "large_tensors", "--check", "launch")
    [warning] = result.events("warning")
    size = "2,147,483,648 bytes (536,870,912 float32 elements)"
    assert warning["message"].startswith(f"launch: launch #3 of narrow: arg0 is the start of an allocation of {size}")
    assert findings(result) == []


def test_a_crash_report_points_at_a_wrapped_index(tmp_path):
    remark = "is 2^32 elements of 4 bytes before offset 8,589,934,592 in arg0 of #0 wraps"
    assert remark in run_hip(tmp_path, "wrapped_index").stderr


def test_canns_limits(tmp_path):
    kernels = (
        Kernel("plain", None, 16),
        Kernel("mixed", None, 16, core="mix"),
        Kernel("synchronised", None, 16, cross_core=True),
        Kernel("tiled", None, 16, roles=("output", ("tiling", 64))),
    )
    (tmp_path / "tiling.h").write_text("struct Tiling { long rows, columns; };")
    program = [sys.executable, "-B", HERE / "bad_launches.py", "cann", cann.kernel_file(None, *kernels), "cann_limits"]
    config = '[[kernel]]\nmatch = "tiled"\nheader = "../tiling.h"\ntiling = { struct = "Tiling" }'
    result = product.run(tmp_path, program, "--check", "launch", config=config, env=cann.environment("9.2", delay_ms=0))
    assert findings(result) == CANN_FINDINGS
    outside = "an offset into the arguments is 16, and they have 16 bytes"
    assert causes(result) == {"has_grid": CANN_FINDINGS[0][1], "outside": outside}
