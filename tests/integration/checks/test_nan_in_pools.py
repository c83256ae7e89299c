"""What lay in a pool before a launch is named, and a neighbour's NaN excuses nothing."""

from tests.bed import hip, product
from tests.integration.checks.planted import HERE


def findings(folder, scenario):
    program = [hip.program(HERE / "stale.hip"), scenario]
    result = product.run(folder, program, "--check", "nan", env=hip.environment("6.3.3", latency=0))
    return [finding["message"] for finding in result.events("finding")]


def test_an_infinity_that_the_kernel_overwrote_is_named(tmp_path):
    [message] = findings(tmp_path, "workspace")
    assert message.endswith("got 1 NaN, the first at index 9; arg1 held -inf at index 9 before the launch")


def test_a_kernel_that_makes_its_own_nan_is_reported_beside_an_earlier_one(tmp_path):
    first, second = findings(tmp_path, "neighbour")
    assert "got 1 NaN, the first at index 0" in first
    assert "got 3 NaN, the first at index 0" in second
