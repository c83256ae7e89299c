"""A framework that cannot be asked costs one message, and nothing else."""

import pytest

from tests.bed import hip, product
from tests.bed.cache import check, tool

HOOK = """
@interpose.on_launch
def note(launch):
    launch.annotate("seen", [launch.operator, launch.args[2].buffers[0].size_source])
"""


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        (product.run, "PyTorch's operators and tensors are unknown: this version lacks a function"),
        (product.preload, "libinterpose_pytorch.so is not in LD_PRELOAD"),
    ],
)
def test_a_pytorch_that_cannot_be_watched(tmp_path, run, cause):
    (tmp_path / "torch.c").write_text("void _ZNK2at14RecordFunction4nameEv() {} void aoti_torch_empty_strided() {}")
    check(tool("gcc"), "-shared", "torch.c", "-o", "libtorch_cpu.so", cwd=tmp_path)
    variables = hip.environment("6.3.3")
    variables["LD_PRELOAD"] += f" {tmp_path}/libtorch_cpu.so"
    result = run(tmp_path, [hip.program(hip.SAXPY)], hook=HOOK, env=variables)
    assert (result.returncode, result.notes) == (0, {"seen": [[None, "allocation"]]}), result.stderr
    assert [cause in warning["message"] for warning in result.events("warning")] == [True]
