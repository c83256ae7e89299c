import random

import pytest

from interpose.reports.crash import crashes
from interpose.reports.fault_address import PAGE, overflow
from interpose.runs.process import read_processes
from tests.bed.run_writer import POINTER, ProcessWriter, words

BASE = 0x7F00_0000_0000
GIBIBYTE = 1 << 30


def test_a_wrapped_index_leads_back_to_its_element():
    rng = random.Random(1)
    for _ in range(500):
        element, index = rng.choice((1, 2, 4, 8)), rng.randrange(1 << 31, 1 << 32)
        fault = (index - (1 << 32)) * element // PAGE * PAGE
        assert overflow(fault, (index + 1) * element, element) == (-1 << 32, element, index * element // PAGE * PAGE)


def test_an_unsigned_index_of_minus_one_leads_back_to_the_start():
    assert overflow((4 << 32) - PAGE, 1024, 4) == (1 << 32, 4, 0)


@pytest.mark.parametrize(
    ("size", "fault", "remarks"),
    [(3 * GIBIBYTE, -2 * GIBIBYTE, 1), (3 * GIBIBYTE, 3 * GIBIBYTE, 0), (PAGE, -GIBIBYTE, 0), (PAGE, 2 * GIBIBYTE, 1)],
    ids=["wrapped", "small overrun", "wild", "2^31 bytes on"],
)
def test_only_a_fault_at_such_a_distance_gets_the_remark(tmp_path, size, fault, remarks):
    process = ProcessWriter(tmp_path)
    process.launch(process.kernel("k", [{**POINTER, "offset": 0}]), words(process.allocate(BASE, size)))
    process.event("fault", runtime="hip", address=hex(BASE + fault), reason=1)
    [report] = crashes(read_processes(process.save(exited=False)))
    assert len(report["address"]["overflows"]) == remarks
