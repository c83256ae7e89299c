import math

import pytest

from benchmarks import figures, running
from benchmarks.figures import UNMEASURED, Failed, Figure, Target


def test_each_target_gets_its_verdict():
    targets = (Target(3e-8, "a peer"), Target(1e-8), Target(1e-8, is_least=True))
    assert list(figures.lines("row", [Figure("Ours", 2e-8, "ns", targets)])) == [
        "| row | Ours | 20.0 ns | ≤ 30.0 ns (a peer); ≤ 10.0 ns; ≥ 10.0 ns | met, **missed**, met |"
    ]
    assert Figure("Ours", 2e-8, "ns", (Target(UNMEASURED),)).result == "not measured"


@pytest.mark.parametrize(("value", "limit"), [(1e-6, 9e194), (9e194, 1e-6), (-1e-9, 1e-6), (0, 1e-6), (1e-6, math.inf)])
def test_an_implausible_figure_or_target_gets_no_verdict(value, limit):
    with pytest.raises(Failed, match="ns is implausible"):
        list(figures.lines("row", [Figure("Ours", value, "ns", (Target(limit),))]))


@pytest.mark.parametrize("printed", ["9e+203", "nan", "-5", "0", "", "2000000001"])
def test_a_printed_time_must_fit_in_the_time_that_passed(printed):
    assert running.parse_seconds("1500000000\n", at_most=2) == 1.5
    with pytest.raises(Failed, match="printed the time"):
        running.parse_seconds(printed, at_most=2)
