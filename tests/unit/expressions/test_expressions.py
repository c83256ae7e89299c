from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from interpose.errors import InputError
from interpose.expressions import EvaluationError, Expression


class Arguments:
    def __getitem__(self, key):
        return {0: 2**64 - 1, "n": 100}[key]


SCOPE = {
    "blocks": 8,
    "grid": (4, 2, 1),
    "args": Arguments(),
    "tiling": {"length": 1000, "scale": 0.5, "cube": {"dims": [5, 6, 7]}},
    "tiling_key": None,
    "shapes": [(16, 32), None, (3,)],
    "ARG_out": 2,
    "a": 5,
}


@pytest.mark.parametrize(
    ("source", "value"),
    [
        (4096, 4096),
        (-3, -3),
        (True, 1),
        ("4096 * blocks", 32768),
        ("1 MiB + 2k + 0x1b + 1_000", (1 << 20) + 2048 + 27 + 1000),
        ("grid[0] * grid.y", 8),
        ("2\u00a0* a", 10),
        ("args.n + args[blocks - 8]", 99),
        ("args[0] == 0xffffffffffffffff", 1),
        ("tiling.cube.dims[2]", 7),
        ("-7 // 2", -3),
        ("0x7fffffffffffffff + 1", -(2**63)),
        ("min(3, 1, 2) + max(4)", 5),
        ("align_up(tiling.length) + align_up(33, to=32) + align_up(7, 7)", 1024 + 64 + 7),
        ("args.n & 3 == 0", 1),
        ("not a == 4 and (a > 9 or blocks)", 1),
        ("0 && unknown || a ? 2 : 1 / 0", 2),
        ("(((a+1)*2)-(-a))", 17),
        ("RUNTIME_Max(a, RUNTIME_Max(2, RUNTIME_Min(9, blocks)))", 8),
        ("((a<:min:>3)<:max:>1)", 3),
        ("(RUNTIME_GetInputShapeDim(0,1)*RUNTIME_GetInputShapeDim(ARG_out,0))", 96),
        ("RUNTIME_GetViewValidShapeDim(10,4,8)", 6),
        ("RUNTIME_GetViewValidShapeDim(10,12,8)", 0),
        ("RUNTIME_GetViewValidShapeDim(10,0,8)", 8),
        # PyPTO writes one flat list, with a count for calls, min and max, and negative numbers as unsigned.
        ([2, 5, 2, 3, 1, "a", 0, 2**64 - 1, 0, 3], 12),
        ('[2, 18, 3, 0, 1, 2, 16, 3, 1, "RUNTIME_GetInputShapeDim", 0, 0, 0, 1, 2, 1, 1, "a"]', 32),
        ([2, 19, 0, 1, 0, 0], 0),
        ([2, 17, [0, 9], [2, 4, [1, "a"], [0, 1]], [0, 7]], 4),
    ],
)
def test_values(source, value):
    assert Expression(source).evaluate(SCOPE) == value
    assert type(Expression(source).evaluate(SCOPE)) is int


def test_a_syntax_error_points_at_its_place():
    with pytest.raises(InputError) as error:
        Expression("blocks * * 2")
    assert str(error.value).split("\n") == [
        "expected a number, a name or '(' but found '*' at column 10",
        "  blocks * * 2",
        "           ^",
    ]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "found the end"),
        ("a = 1", "'=='"),
        ("0 < a < 9", "do not chain"),
        ("1.5", "integers only"),
        (1.5, "string or an integer"),
        ("010", "leading zeros"),
        (2**64, "64 bits"),
        ("1 + alignup(3)", "did you mean 'align_up'.* column 5"),
        ("align_up(1, 2, 3)", "takes 1 or 2"),
        ("__import__('os')", "expected"),
        ("(" * 5000 + "1", "nested"),
        ("1+" * 500 + "1", "nested"),
        ("[" * 5000, "nested|JSON"),
        ("1" * 20000, "limit"),
        ([2, 3, 0, 1], "item 5"),
        ([0, 1, 2], "the end"),
        ([2, 99], "opcode"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_wrong_expressions(source, message):
    with pytest.raises(InputError, match=message):
        Expression(source)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a % (blocks - 8)", "division by zero"),
        ("blokcs", "did you mean 'blocks'"),
        ("tiling.lenght", "tiling.lenght is unknown; did you mean 'length'"),
        ("args[9]", r"args\[9\] is unknown"),
        ("a.b", "a.b is unknown"),
        ("tiling_key", "unknown for this launch"),
        ("tiling.scale", "float"),
        ("grid", "several values"),
        ("1 << 64", "shift"),
        ("align_up(1, 0)", "positive"),
        ("RUNTIME_GetInputShapeDim(1, 0)", "tensor 1 is unknown"),
        ("RUNTIME_GetInputShapeDim(0, 2)", "no dimension 2"),
    ],
)
def test_evaluation_errors(source, message):
    expression = Expression(source)
    with pytest.raises(EvaluationError, match=message):
        expression.evaluate(SCOPE)


PIECES = ["a", "grid", "tiling", "min(", "align_up(", "not ", "<<", "&&", "to=", "é", *"01()[].,+-/%!<?: "]
JSON = st.recursive(st.integers(0, 3) | st.integers(15, 21) | st.sampled_from(["a", "min"]), st.lists, max_leaves=10)


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | JSON)
def test_any_input_gives_a_64_bit_value_or_an_input_error(source):
    with suppress(InputError):
        assert -(2**63) <= Expression(source).evaluate(SCOPE) < 2**63


@pytest.mark.parametrize(
    ("source", "args", "hint"),
    [
        ("n", {0: 1, "n": 1}, "did you mean 'args.n'?"),
        ("tileNum", {0: 1}, "did you mean 'tiling.tileNum'?"),
        ("tileNum", {0: 1, "tileNum": 1}, "did you mean 'args.tileNum' or 'tiling.tileNum'?"),
        ("cuont", {0: 1, "count": 1}, "did you mean 'args.count'?"),
        ("blokcs", {0: 1}, "did you mean 'blocks'?"),
        ("arg0", {0: 1}, "did you mean 'args[0]'?"),
        ("args.arg0", {0: 1}, "did you mean 'args[0]'?"),
        ("n", {0: 1}, "args.n needs a signature in [[kernel]]"),
        ("args.n", {0: 1}, "args.n needs a signature in [[kernel]]"),
    ],
)
def test_an_unknown_name_is_looked_for_among_arguments_and_tiling_fields(source, args, hint):
    with pytest.raises(EvaluationError) as caught:
        Expression(source).evaluate({"blocks": 1, "args": args, "tiling": {"tileNum": 4}})
    assert hint in str(caught.value)
