"""--check races on PyTorch's and torch_npu's streams and pools."""

import re

import pytest

from tests.bed import hip, hip_clients, npu_clients, product

SCRIPT = hip_clients.PROGRAMS / "torch_races.py"


def remark_at(stack):
    line = next(frame["line"] for frame in stack if frame["file"] == str(SCRIPT))
    return SCRIPT.read_text().splitlines()[line - 1].partition("  # ")[2]


@pytest.mark.parametrize(("device", "bed"), [("hipdev", hip_clients), ("npu", npu_clients)])
def test_a_missing_wait_and_a_missing_record_stream_are_found_and_their_corrections_pass(tmp_path, device, bed):
    result = product.run(tmp_path, ["python", SCRIPT, device], "--check", "races", env=bed.environment())
    assert result.returncode == 0 and "unknown" not in result.stderr, result.stderr
    early, reused = findings = result.events("finding")
    assert [(remark_at(each["earlier_stack"]), remark_at(each["stack"])) for each in findings] == [
        ("made", "read too early"),
        ("still in use", "reuses the block"),
    ]
    assert re.search(
        r"reads \S+ \(float32\[256\]\), and .*(aten::add|aclnnAdd).* writes \S+ \(float32", early["message"]
    )
    assert ("the pool gave this memory to block" in reused["message"]) == (device == "hipdev")
    assert "record_stream" in reused["message"] and "record_stream" not in early["message"]


@pytest.mark.parametrize(("count", "tensor"), [(3, " (float32[16, 16])"), (1100, "")])
def test_a_repeated_launch_is_never_given_the_shape_of_an_older_tensor(tmp_path, count, tensor):
    library = hip.program(hip_clients.PROGRAMS / "stamp.hip", "-shared")
    command = ["python", hip_clients.PROGRAMS / "torch_repeats.py", count]
    variables = hip_clients.environment() | {"STAMP_LIBRARY": str(library)}
    [finding] = product.run(tmp_path, command, "--check", "races", env=variables).events("finding")
    assert f" may write arg0{tensor}; they meet" in finding["message"]


def test_tritons_ir_tells_a_kernels_inputs_from_its_outputs(tmp_path):
    command = ["python", hip_clients.PROGRAMS / "triton_race.py"]
    result = product.run(tmp_path, command, "--check", "races", env=hip_clients.environment())
    assert result.returncode == 0 and not result.events("warning"), result.stderr
    [finding] = result.events("finding")
    assert finding["launch"] == 2
    assert re.search("reads x_ptr, and launch #0 of add .* may write out_ptr", finding["message"])
