"""Small headers that would take all time or memory."""

import pytest

from interpose.datatypes.declarations import struct_layout
from interpose.errors import InputError


def nested(macro, inner="a", depth=40):
    return f"struct T {{ int {(macro + '(') * depth}{inner}{')' * depth}; }};"


def chain(line, count=40):
    return "".join(line.format(this=number + 1, last=number) + "\n" for number in range(count))


BOMBS = {
    "pasting": "#define P(x) x##x\n#define D(x) P(x)\n" + nested("D"),
    "pasting in a chain": "#define M0(x) x\n" + chain("#define M{this}(x) M{last}(x##x)") + nested("M40", depth=1),
    "repeating": "#define D(x) x x\n" + nested("D"),
    "repeating widely": f"#define D(x) {'x ' * 10_000}\n" + nested("D", depth=3),
    "repeating a macro's name": "#define F(x)\n#define D(x) x x\n" + nested("D", "F"),
    "repeating variadic arguments": "#define D(...) __VA_ARGS__, __VA_ARGS__\n" + nested("D"),
    "quoting": "#define Q(x) #x\n#define D(x) Q(x)\n" + nested("D", '"a"'),
    "plain macros": "#define M0 a\n" + chain("#define M{this} M{last} M{last}") + "struct T { int M40; };",
    "empty macros": "#define M0\n" + chain("#define M{this} M{last} M{last}") + "struct T { int M40; };",
    "a condition": "#define D(x) x+x\n#if " + "D(" * 40 + "1" + ")" * 40 + "\n#endif\n",
    "templates": "template <int N> struct S0 { char c; };\n"
    + chain("template <int N> struct S{this} {{ char c[sizeof(S{last}<2 * N>) / sizeof(S{last}<2 * N + 1>)]; }};")
    + "struct T { S40<1> s; };",
}


@pytest.mark.parametrize("text", BOMBS.values(), ids=BOMBS)
def test_a_header_that_keeps_growing_is_refused(tmp_path, text):
    (tmp_path / "bomb.h").write_text(text)
    with pytest.raises(InputError, match=r"bomb\.h.* the limit of"):
        struct_layout(tmp_path / "bomb.h", "T")


def test_a_huge_shift_in_a_condition_is_refused(tmp_path):
    (tmp_path / "bomb.h").write_text("#if 1 << (2 + 1) == 8\n#if 1 << 40000000000\n#endif\n#endif\n")
    with pytest.raises(InputError, match=r"bomb\.h:2: .*shift"):
        struct_layout(tmp_path / "bomb.h", "T")


@pytest.mark.parametrize(
    "text",
    [
        "template <class A, class B> struct P { char c; }; typedef char T0;\n"
        + chain("typedef P<T{last}, T{last}> T{this};")
        + "struct T { T40 a; };",
        chain("namespace n{last} {{}}", 2)
        + "".join(f"namespace n{n + 2} {{ using namespace n{n + 1}; using namespace n{n}; }}" for n in range(60))
        + "using namespace n61; struct T { char a; };",
    ],
    ids=["aliases", "namespaces"],
)
def test_what_is_used_twice_is_worked_out_once(tmp_path, text):
    (tmp_path / "tiling.h").write_text(text)
    assert struct_layout(tmp_path / "tiling.h", "T").size == 1
