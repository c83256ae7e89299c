import pytest

from interpose.errors import InputError
from interpose.model.selectors import Selectors, spellings

DEMANGLED = "void at::(anonymous namespace)::fill<float, f()::{lambda(int)#1}>(float (*) [4], int*)"


@pytest.mark.parametrize(("given", "ranks"), [(3, {3}), ([0, "2-3"], {0, 2, 3}), ("0, 2-4", {0, 2, 3, 4})])
def test_ranks(given, ranks):
    selectors = Selectors.parse(rank=given)
    assert {rank for rank in range(9) if selectors.accepts_rank(rank)} == ranks
    assert selectors.accepts_rank(None) == (0 in ranks)


@pytest.mark.parametrize(
    "keywords",
    [
        *({"rank": rank} for rank in ("4-2", -1, True, [], "0-99999999999", "0;1")),
        *({"kernel": kernel} for kernel in ("", [], 3)),
        *({"count": count} for count in (0, "some", 1.0)),
        {"skip": -1},
        {"unique": "true"},
        {"code_hash": "xyz"},
        {"when": "1 +"},
        {"kernal": "a"},
    ],
)
def test_wrong_selectors_are_named(keywords):
    with pytest.raises(InputError, match=next(iter(keywords))):
        Selectors.parse(**keywords)


def test_override_and_round_trip():
    own = Selectors.parse(kernel="a*", skip=3, unique=True, count=None, rank=0, when=0)
    merged = own.override(Selectors.parse(skip=0, unique=False, count="all"))
    assert merged.keywords() == {"rank": [0], "kernel": ["a*"], "when": 0, "unique": False, "skip": 0, "count": "all"}
    assert Selectors.parse(**merged.keywords()) == merged


@pytest.mark.parametrize(
    ("glob", "accepted"),
    [
        ("_ZN2at*", True),
        ("_Z[MN]2at4fill", True),
        (DEMANGLED, True),
        (DEMANGLED.removeprefix("void "), True),
        ("*fill<*(float (*) [4], *", True),
        ("at::*::fil", False),
    ],
)
def test_globs(glob, accepted):
    names = spellings("_ZN2at4fill", "_ZN2at4fill", DEMANGLED)
    assert Selectors.parse(kernel=glob).accepts_kernel(names, "ab") == accepted


def test_spellings():
    name = "a::(anonymous namespace)::k"
    arguments = "<b<int, ((1)<(2))>, f()::{lambda(int)#1}>"
    assert set(spellings("_Z1k", "k", f"void {name}{arguments}(int (*)(int))")) == {
        "_Z1k",
        "k",
        name,
        *(start + name + arguments + end for start in ("", "void ") for end in ("", "(int (*)(int))")),
    }
    assert spellings("Add_1_mix_aic", "Add", None) == ("Add_1_mix_aic", "Add")
    assert spellings("_Z5saxpyf", "_Z5saxpyf", "saxpy(float)") == ("_Z5saxpyf", "saxpy(float)", "saxpy")


def test_code_hash_is_a_prefix():
    selectors = Selectors.parse(code_hash="9F3")
    assert [selectors.accepts_kernel(["k"], found) for found in ("9f3a", "a9f3", None)] == [True, False, False]


@pytest.mark.parametrize(
    ("keywords", "accepted"),
    [
        ({"operator": "aten::add"}, True),
        ({"operator": ["mm", "add"]}, True),
        ({"operator": "ad"}, False),
        ({"module": "*.mlp"}, True),
        ({"module": "layers.3"}, True),
        ({"module": "layers.31"}, False),
        ({"operator": "mm", "module": "layers.3"}, False),
    ],
)
def test_operators_and_modules(keywords, accepted):
    selectors = Selectors.parse(**keywords)
    assert Selectors.parse(**selectors.keywords()) == selectors
    assert selectors.accepts_origin("aten::add", "layers.3.mlp") == accepted
    assert not selectors.accepts_origin(None, None)
