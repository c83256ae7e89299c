import random

from interpose import Allocation
from interpose.checks.memory_objects import extent_around, merged


def test_only_mappings_that_touch_become_one_extent():
    choose = random.Random(0)
    for _ in range(200):
        allocations, end = [], 100
        for serial in range(choose.randrange(8)):
            kind, start = choose.choice(["mapped", "device"]), end + choose.choice([0, 0, 3])
            allocations.append(Allocation(serial, start, choose.randint(1, 4), kind, 0))
            end = allocations[-1].end
        owners = {address: each for each in allocations for address in range(each.address, each.end)}
        extents = merged(choose.sample(allocations, len(allocations)))
        for address in range(98, end + 2):
            here, before = owners.get(address), owners.get(address - 1)
            assert (extent_around(extents, address) is None) == (here is None)
            if here and before:
                is_one = here is before or here.kind == before.kind == "mapped"
                assert (extent_around(extents, address) == extent_around(extents, address - 1)) == is_one
