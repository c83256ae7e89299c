"""Layouts are held against the C++ compiler: it fills each struct, and we must read the same values back."""

import json
import random

from interpose.datatypes.declarations import Layout, struct_layout
from tests.bed.cache import check, tool

COMMON = """
#pragma once
namespace common { constexpr uint32_t MAX_DIM = 1 << 2; using Index = int64_t; struct Pair { char a; double b; }; }
"""
HEADER = r"""
/* Copyright. { unbalanced " */
#ifndef TILING_H
#define TILING_H
#include <array>
#include <cstdint>
#include "common.h"
#include "common.h"
#define CORES (2 * \
               3)
#define ROW(type, name) type name[2];
namespace ops::tiling {
using namespace common;
static const int TWICE = MAX_DIM * 2, ODD = (TWICE > 4 ? 3 : 1);
constexpr size_t WORDS{sizeof(Pair) / sizeof(uint32_t) + static_cast<size_t>(ODD) + (int)01};
enum class Mode : uint8_t { A, B = 2, COUNT };
enum Plain { FIRST [[deprecated]] = 1, SECOND };
inline int helper(int a) { return a < 3 ? 1 : 0; }
template <typename T> T twice(T a) { return a + a; }
struct Everyday {
    uint8_t flag = 0;  // it's a comment; with a semicolon
    uint32_t totalLength{0}, tileNum = MAX_DIM;
    common::Index dims[MAX_DIM] = {1, 2};
    bool on = true;
    float scale = 1.0f;
    Mode mode = Mode::A;
    unsigned short grid[CORES][ODD];
    Plain plain;
    signed char by_enum[static_cast<int>(Mode::COUNT) + SECOND];
    Pair pairs[2];
    long unsigned int words[WORDS];
    const float *__restrict__ x, *y;
    void (*callback)(int);
    ROW(int16_t, row)
    std::array<uint16_t, 3> few;
};
class Methods {
  public:
    Methods() : a{1}, b(2) {}
    explicit Methods(int v) : a(v) {}
    ~Methods() = default;
    Methods &operator=(const Methods &) = default;
    bool operator<(const Methods &other) const { return a < other.a; }
    int get() const { return a; }
    static constexpr int N = 3;
    static int shared;
    using Small = uint16_t;
    static_assert(N > 1, "a ; in text");
    struct Inner { Small s[N]; };
    int a;
    char b;
    Inner inner;
};
}
#pragma pack(push, 2)
struct Packed { char a; uint64_t b; common::Pair c; char d; };
#pragma pack(push)
#pragma pack(1)
struct Tight { char a; uint32_t b; Packed c; };
#pragma pack(pop)
struct StillPacked { char a; uint32_t b; alignas(8) char c; };
#pragma pack(pop)
struct Unpacked { char a; Tight b; uint32_t c; };
struct __attribute__((packed)) Attribute { char a; int b; short c __attribute__((aligned(4))); };
struct alignas(32) Wide { char a; alignas(16) int b; alignas(double) char c; };
struct HoldsWide { char a; Wide wide; char b; } __attribute__((aligned(64)));
extern "C" {
typedef struct { int a; union { int16_t b; struct { char c, d; }; }; struct { char e; long f; } g; } CStyle;
typedef struct Named { uint8_t a; struct Named *next; } Named;
}
struct Bits { uint32_t a : 3; int32_t b : 7; uint32_t : 0; uint8_t c : 2; uint64_t d : 40; char e; };
template <typename T, int N = 2> struct Array { T data[N]; char end; };
struct Templated { Array<char *, 3> a; Array<Array<short>> b; };
struct Empty {};
struct Derived : Empty, public common::Pair { int c; };
#if defined(NEVER) || CORES < 6
struct Chosen { char a; };
#else
struct Chosen { long a; };
#endif
#endif
"""
NAMES = {
    "ops::tiling::Everyday": "flag totalLength tileNum dims on scale mode grid plain by_enum pairs words x y callback "
    "row few",
    "ops::tiling::Methods": "a b inner",
    "Packed": "a b c d",
    "Tight": "a b c",
    "StillPacked": "a b c",
    "Unpacked": "a b c",
    "Attribute": "a b c",
    "Wide": "a b c",
    "HoldsWide": "a wide b",
    "CStyle": "a b c d g",
    "Named": "a next",
    "Bits": "a b c d e",
    "Templated": "a b",
    "Derived": "a b c",
    "Chosen": "a",
}
PATTERN = bytes((index * 37 + 11) % 251 for index in range(1024))


def leaves(value, path=""):
    if isinstance(value, dict | list):
        steps = {f".{key}": item for key, item in value.items()} if isinstance(value, dict) else None
        for step, item in (steps or {f"[{index}]": item for index, item in enumerate(value)}).items():
            yield from leaves(item, path + step)
    elif not isinstance(value, bool):
        yield path, value


def assert_same_as_compiler(folder, header, layouts):
    lines, expected = [], []
    for name, layout in layouts.items():
        lines.append(f'printf("{name} %zu %zu\\n", sizeof({name}), alignof({name}));')
        expected.append(f"{name} {layout.size} {layout.alignment}")
        for path, value in leaves(layout.decode(PATTERN)):
            is_float = isinstance(value, float)
            form, cast = ("%.6e", "double") if is_float else ("%lld", "long long")
            lines.append(f'printf("{name}{path} {form}\\n", ({cast})(({name} *)bytes)->{path[1:]});')
            expected.append(f"{name}{path} " + (f"{value:.6e}" if is_float else str((value + 2**63) % 2**64 - 2**63)))
    source = f"""#include <cstdio>
        #include "{header}"
        alignas(64) unsigned char bytes[] = {{{",".join(map(str, PATTERN))}}};
        int main() {{ {" ".join(lines)} }}"""
    (folder / "main.cpp").write_text(source)
    check(tool("g++"), "-std=c++17", "-w", folder / "main.cpp", "-o", folder / "main")
    assert check(folder / "main").splitlines() == expected


def test_layouts_are_the_compilers(tmp_path):
    header = tmp_path / "tiling.h"
    header.write_text(HEADER)
    (tmp_path / "common.h").write_text(COMMON)
    layouts = {name: struct_layout(header, name) for name in NAMES}
    assert {name: " ".join(field.name for field in layout.fields) for name, layout in layouts.items()} == NAMES
    assert_same_as_compiler(tmp_path, header, layouts)
    assert struct_layout(header, "Everyday").fields == layouts["ops::tiling::Everyday"].fields
    for layout in layouts.values():
        assert Layout.from_json(json.loads(json.dumps(layout.to_json()))) == layout


def test_random_structs_are_the_compilers(tmp_path):
    rng = random.Random(1)
    text = "#include <cstdint>\n"
    for index in range(40):
        types = ["int8_t", "uint16_t", "int32_t", "uint64_t", *(f"S{earlier}" for earlier in range(min(index, 3)))]
        members = [
            f"{rng.choice(types)} m{number}{rng.choice(['', '', '[3]', '[1][2]'])}"
            f"{rng.choice(['', '', '', '', ' __attribute__((aligned(16)))', ' __attribute__((packed))'])};"
            for number in range(rng.randint(1, 4))
        ]
        text += f"#pragma pack({rng.choice(['', '', 1, 2, 4, 8])})\n"
        text += f"{rng.choice(['struct'] * 4 + ['union'])} S{index} {{ {' '.join(members)} }};\n"
    header = tmp_path / "tiling.h"
    header.write_text(text + "#pragma pack()\n")
    assert_same_as_compiler(tmp_path, header, {f"S{index}": struct_layout(header, f"S{index}") for index in range(40)})
