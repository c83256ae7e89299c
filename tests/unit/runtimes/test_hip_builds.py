"""Where another build of a HIP kernel has its added pointer."""

import random

import pytest

from interpose.binaries import KernelCode, Parameter
from interpose.errors import Refused
from interpose.runtimes.hip.other_build import moved_arguments, pointer_position, pointer_positions


def parameters(letters, names=None):
    """p is a pointer, and a digit a value of that size."""
    made, end = [], 0
    for position, letter in enumerate(letters):
        size = 8 if letter == "p" else int(letter)
        end += -end % size + size
        made.append(
            Parameter(end - size, size, "global_buffer" if letter == "p" else "by_value", names and names[position])
        )
    return tuple(made)


def place(old, new, *, triton=False, nulls=0, offset=None, names=(None, None)):
    old, new = (
        KernelCode("k", "k", parameters(letters, named), by_triton=triton)
        for letters, named in zip((old, new), names, strict=True)
    )
    size = old.parameters[-1].offset + old.parameters[-1].size
    return pointer_position(old, new, (b"\1" * (size - 8 * nulls)).ljust(size, b"\0"), offset)


def test_the_usual_place_is_last_or_before_tritons_scratch_pointers():
    assert place("pp", "ppp") == 2
    assert place("p4pp", "p4ppp", triton=True, nulls=2) == 2
    assert place("ppp", "pppp", triton=True, nulls=2) == 1
    assert place("p4p", "p4pp", triton=True, nulls=1) == 2
    assert place("p4", "p4p", triton=True) == 2


def test_sizes_names_or_an_offset_tell_another_place():
    assert place("p44", "p4p4") == 2
    assert place("pp4", "ppp4", names=("abn", "aLbn")) == 1
    assert place("p4pp", "p4ppp", triton=True, offset=32) == 4


@pytest.mark.parametrize(
    "arguments", [{"old": "p4", "new": "pp4"}, {"old": "pp", "new": "ppp", "triton": True, "nulls": 1}]
)
def test_a_place_that_is_not_known_is_not_guessed(arguments):
    with pytest.raises(Refused, match="set `offset`"):
        place(**arguments)


def test_every_argument_arrives_wherever_the_pointer_is_put_in():
    chance = random.Random(0)
    for _ in range(300):
        letters = "".join(chance.choices("pp1248", k=chance.randrange(8)))
        at = chance.randint(0, len(letters))
        longer = f"{letters[:at]}p{letters[at:]}"
        old, new = parameters(letters), parameters(longer)
        assert pointer_positions(old, new) == [i for i in range(len(longer)) if longer[:i] + longer[i + 1 :] == letters]
        others, before = new[:at] + new[at + 1 :], chance.randbytes(64)
        after = moved_arguments(before, old, others)
        assert [after[each.offset :][: each.size] for each in others] == [
            before[each.offset :][: each.size] for each in old
        ]
