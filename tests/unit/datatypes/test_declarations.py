import struct
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from interpose.datatypes.declarations import Layout, parse_signature, struct_layout
from interpose.datatypes.layouts import pointee_at, points_to_const
from interpose.errors import InputError


def write(folder, text, name="tiling.h"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


TILING_MACROS = """
#include "register/tilingdata_base.h"
#pragma pack(1)
namespace optiling {
BEGIN_TILING_DATA_DEF(Inner)
  TILING_DATA_FIELD_DEF(uint16_t, a);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(InnerOp, Inner)

BEGIN_TILING_DATA_DEF(TilingData)
  TILING_DATA_FIELD_DEF(uint8_t, flag);       // 中文注释
  TILING_DATA_FIELD_DEF(uint32_t, totalLength);
  TILING_DATA_FIELD_DEF_ARR(uint16_t, 5, sizes)
  TILING_DATA_FIELD_DEF_STRUCT(Inner, inner);
  TILING_DATA_FIELD_DEF(float, scale);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(AddCustom, TilingData)
}
"""


@pytest.mark.parametrize(
    "saved",
    [
        TILING_MACROS.encode(),
        TILING_MACROS.replace("\n", "\r\n").encode("utf-8-sig"),
        TILING_MACROS.encode("gbk").rstrip(),
        b"#define END_TILING_DATA_DEF int extra; }\n" + TILING_MACROS.encode(),
    ],
)
def test_tiling_macros_pad_nested_structs_and_the_total_to_8(tmp_path, saved):
    layout = struct_layout(write(tmp_path, saved), "TilingData")
    assert layout.size == 40
    data = struct.pack("<B3xI5H6xH6xf4x", 1, 4096, 1, 2, 3, 4, 5, 7, 0.5)
    whole = {"flag": 1, "totalLength": 4096, "sizes": [1, 2, 3, 4, 5], "inner": {"a": 7}, "scale": 0.5}
    assert layout.decode(data) == whole
    assert layout.decode(data[:13]) == {"flag": 1, "totalLength": 4096, "sizes": [1, 2]}
    assert layout.decode(b"") == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("struct Tiling1 { int a; };", "did you mean 'Tiling1'"),
        (
            '#include "sdk.h"\nstruct Tiling {\n TCubeTiling a;\n};',
            r"tiling.h:3: TCubeTiling is not decl.*found: sdk.h",
        ),
        ("struct Tiling {\n\n int a[N]; };", "tiling.h:3: N is not declared"),
        ("struct Tiling { int a\n int b; };", "tiling.h:2: cannot read"),
        ("struct Tiling { int a;\n FIELDS(b); };", "tiling.h:2: the macro FIELDS"),
        ("struct Tiling { int a;\n fields(b); };", "tiling.h:2: the macro fields"),
        ("struct Tiling { int a; MORE_FIELDS; };", "MORE_FIELDS"),
        ("struct Tiling { int a ALIGN(8); };", "ALIGN"),
        ("struct ALIGN(8) Tiling { int a; };", "not declared"),
        ("struct Tiling { int a; } PACKED;", "PACKED"),
        ("struct Tiling { int a };", "semicolon"),
        ("struct Tiling { virtual void f(); int a; };", "virtual"),
        ("struct Tiling { std::vector<int> a; };", "std::vector<int> is not declared"),
        ("struct Tiling { Tiling a; };", "refers to itself"),
        ("struct Tiling { char a[1 << 30]; };", "limit"),
        ("struct Tiling { char a[1 / 0]; };", "division by zero"),
        ("struct Tiling { int a;", "never closed"),
        ("struct B { long a; int b; }; struct Tiling : B { int c; };", "padding at the end of B"),
        ("namespace a { struct Tiling {}; } namespace b { struct Tiling {}; }", "a::Tiling or b::Tiling"),
        ("typedef int V __attribute__((vector_size(16))); struct Tiling { V a; };", "vector_size"),
        ("typedef int Tiling;", "not a struct"),
        ('#include "tiling.h"\n', "include itself"),
        ("\n#error wrong chip\n", "tiling.h:2: #error wrong chip"),
        ("struct Tiling { int a; };".encode("utf-16"), "UTF-16"),
    ],
)
def test_what_cannot_be_laid_out_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        struct_layout(write(tmp_path, text), "Tiling")


@pytest.mark.parametrize(
    "text",
    [
        'extern "C" __global__ __aicore__ void add(GM_ADDR x, __gm__ half *y, uint8_t a, bool b, Tiling tiling);',
        "void (GM_ADDR x, __gm__ DTYPE* y, uint8_t a, const bool b, struct Tiling tiling)",
        "__gm__ uint8_t *x, Element y[], unsigned char a, bool b = true, ns::Tiling tiling",
    ],
)
def test_signatures(tmp_path, text):
    header = "#define DTYPE half\ntypedef half Element;\nnamespace ns { struct Tiling { uint16_t n; }; }"
    declared = parse_signature(text, write(tmp_path, header), minimum_alignment=4)
    assert [(item.name, item.offset, item.size, item.is_pointer, item.dtype) for item in declared] == [
        ("x", 0, 8, True, None),
        ("y", 8, 8, True, "float16"),
        ("a", 16, 1, False, "uint8"),
        ("b", 20, 1, False, "bool"),
        ("tiling", 24, 2, False, None),
    ]
    assert declared[4].layout.decode(b"\x07\x00") == {"n": 7}
    assert [item.offset for item in parse_signature(text, tmp_path / "tiling.h")] == [0, 8, 16, 17, 18]


def test_signatures_as_demanglers_print_them():
    text = "void k<float, 2>(float const*, Opaque*, int**, unsigned long, __half, HIP_vector_type<float, 4u>, dim3)"
    assert [(item.name, item.offset, item.type_name, item.dtype) for item in parse_signature(text, None)] == [
        (None, 0, "float const*", "float32"),
        (None, 8, "Opaque*", None),
        (None, 16, "int**", None),
        (None, 24, "unsigned long", "uint64"),
        (None, 32, "__half", "float16"),
        (None, 48, "HIP_vector_type<float, 4u>", None),
        (None, 64, "dim3", None),
    ]
    assert parse_signature("void k(void)", None) == ()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(Tiling t)", "give a header"),
        ("(int a", "never closed"),
        ("(int a int b)", "comma"),
        ("(int a,)", "comma"),
        ("(int &a)", "cannot take"),
        ("(int a, int a)", "two parameters"),
    ],
)
def test_wrong_signatures(text, message):
    with pytest.raises(InputError, match=message):
        parse_signature(text, None)


WORDS = (
    "struct union enum class template typename using namespace typedef const alignas sizeof int char T U a :: : ; ; , "
    "= * & < > 1 0 (T) (1) () {} {int\ta;} [2] [] [a] \n#if \n#define \n#include \n#endif\n \n"
)


@given(st.lists(st.sampled_from(WORDS.split(" ")), max_size=10), st.sampled_from(["%s", "struct T { %s; };"]))
def test_any_header_gives_a_layout_or_an_input_error(tmp_path_factory, words, frame):
    header = write(tmp_path_factory.getbasetemp(), frame % " ".join(words), "fuzzed.h")
    with suppress(InputError):
        assert struct_layout(header, "T").size > 0
    with suppress(InputError):
        assert all(item.size > 0 for item in parse_signature(" ".join(words), None))


@pytest.mark.parametrize(
    "change",
    [
        {"offset": -1},
        {"offset": 6},
        {"offset": True},
        {"type": "object"},
        {"type": {}},
        {"shape": [0]},
        {"shape": [1 << 20, 1 << 20]},
        {"shape": [1] * 2000},
        {"bits": [0]},
        {"bits": [60, 9]},
        {"name": "\x1b[2J"},
    ],
)
def test_stored_layouts_are_checked(change):
    field = {"name": "a", "offset": 0, "type": "int32"}
    stored = {"name": "T", "size": 8, "alignment": 4}
    assert Layout.from_json({**stored, "fields": [field]}).decode(bytes(8)) == {"a": 0}
    with pytest.raises(InputError, match="stored struct layout"):
        Layout.from_json({**stored, "fields": [field | change]})


def test_pointer_fields_know_their_elements(tmp_path):
    text = """
    typedef const half *Halves;
    template <class T> struct Span { T *data; long n; };
    struct Job { Halves in; Span<double> spans[2]; float *rows[2], **table; void *any; union { int *a; float *b; }; };
    """
    layout = struct_layout(write(tmp_path, text), "Job")
    assert Layout.from_json(layout.to_json()) == layout
    offsets = range(0, layout.size, 8)
    expected = ["float16", "float64", None, "float64", None, "float32", "float32", None, None, None]
    assert [pointee_at(layout, offset) for offset in offsets] == expected
    assert [offset for offset in offsets if points_to_const(layout, offset)] == [0]
