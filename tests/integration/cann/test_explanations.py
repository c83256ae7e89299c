"""`run` names the two mistakes that CANN itself reports badly."""

import pytest

from tests.bed import cann, product


@pytest.mark.parametrize("call", ["rtKernelLaunchWithHandleV2", "aclrtLaunchKernelWithHostArgs"])
def test_a_missing_tiling_key(either, call):
    result = either.run([cann.scenarios(), cann.add_kernel(), call, "key=7"], "--dump", "*", status=1)
    for text in (result.stderr, product.command("show", result.folder).stdout):
        assert text.count("(add_custom) has no kernel for tiling key 7; its keys are 0, 1, 2\n") == 1
    assert either.tasks == []
    assert "Likely causes" not in result.stderr


def test_a_library_built_for_another_chip(either):
    library = cann.stub_library("acl")
    result = either.run([cann.stub_program("acl")], soc="Ascend310P3", status=1)
    line = f"{library} registered no kernel: it was built for ascend910b1, but this device is Ascend310P3"
    assert line in result.stderr
    assert "no launch was seen; the warning above gives the likely cause" in result.stderr
    assert "registered no kernel" not in either.run([cann.stub_program("acl")]).stderr
