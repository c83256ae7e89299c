"""The arithmetic of a dump's excerpts, and of the pieces that a replay sets apart."""

import random
from itertools import pairwise

from interpose.dumps.excerpt import merged, outside, within
from interpose.dumps.reproducer import Original
from interpose.dumps.views import View
from interpose.replay.pieces import _divided
from interpose.replay.trials import culprits


def addresses(ranges):
    return [address for start, end in ranges for address in range(start, end)]


def test_ranges_agree_with_sets_of_addresses():
    chance = random.Random(0)
    for _ in range(300):
        given = [(chance.randrange(40), chance.randrange(40)) for _ in range(chance.randrange(6))]
        start, end = sorted(chance.sample(range(40), 2))
        ranges, wanted = merged(given), set(addresses(given))
        assert addresses(ranges) == sorted(wanted)
        assert addresses(within(ranges, start, end)) == sorted(wanted & set(range(start, end)))
        assert addresses(outside(ranges, start, end)) == sorted(set(range(start, end)) - wanted)


def test_pieces_never_overlap_and_hold_their_tensors():
    chance, whole = random.Random(0), Original("pool", 100, 64, None, False)
    for _ in range(500):
        views = []
        for name in "abcde"[: chance.randint(1, 5)]:
            address = chance.randrange(100, 164, 4)
            size, source = chance.choice(
                [(164 - address, "allocation"), (min(chance.choice([0, 4, 16]), 164 - address), "shape")]
            )
            views.append(View(name, address, size, source))
        pieces = list(_divided(whole, views))
        extents = [(piece.original.address, piece.original.address + piece.original.size) for piece in pieces]
        assert all(one[1] <= other[0] and one[0] < other[0] for one, other in pairwise(extents))
        assert sorted(view for piece in pieces for view in piece.views) == sorted(views)
        for piece, (start, end) in zip(pieces, extents, strict=True):
            assert all(start <= view.address <= end for view in piece.views)
            assert all(view.end <= end for view in piece.views if view.size_source == "shape")


def test_halving_finds_every_culprit():
    assert list(culprits(range(20), lambda some: bool({3, 17} & set(some)))) == [3, 17]
