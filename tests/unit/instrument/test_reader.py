"""The reader of LLVM's text, and what the rewriter makes of each kind of instruction. No compiler is needed."""

import random
import re

import pytest

from interpose.checks.memory_log import Build
from interpose.errors import InputError
from interpose.instrument.module import Module
from interpose.instrument.rewriter import instrument
from interpose.instrument.syntax import Typed, items, typed, unescaped, words

NAMES = ["%0", "%a.b-c", '%"a, b"', '%"(;"', "%to", "%atomic", '@"x y\\22"', "@load"]
TYPES = ["i32", "<4 x float>", "[2 x { i8, ptr }]", "<{ i8, i32 }>", "ptr addrspace(1)", "ptr", '%"struct.A<B, C>"']
ATTRIBUTES = ["noundef", "align 4", "captures(none)", "range(i32 0, 9)", "byref(%struct.P)", "initializes((0, 4))"]
CONSTANTS = [
    "getelementptr inbounds nuw (i8, ptr addrspace(3) @s, i32 12)",
    "addrspacecast (ptr addrspace(3) getelementptr ([4 x i8], ptr addrspace(3) @s, i32 0, i32 1) to ptr)",
    "<i32 1, i32 2>",
    "splat (i32 1)",
    "-7",
]
FLAGS_AND_ORDERINGS = [("", ""), ("volatile ", ""), ("atomic volatile ", ' syncscope("agent-one-as") acquire')]
G = "ptr addrspace(1)"


def kernel(body, rest=""):
    lines = "".join(f"  {line}\n" for line in body.split("\n"))
    return f"define amdgpu_kernel void @k({G} %p, i32 %i) {{\n{lines}  ret void\n}}\n{rest}"


def random_operand(choose):
    attributes = " ".join(choose.sample(ATTRIBUTES, choose.randrange(3)))
    return Typed(choose.choice(TYPES), choose.choice(NAMES + CONSTANTS), tuple(words(attributes)))


def test_a_list_of_operands_comes_back_as_it_was_written():
    choose = random.Random(1)
    for _ in range(500):
        operands = [random_operand(choose) for _ in range(choose.randrange(5))]
        text = ", ".join(map(str, operands)) + choose.choice(["", " ; a comment, with ( in it"])
        assert [typed(words(each)) for each in items(text)] == operands


def test_replacing_an_operand_changes_nothing_else():
    choose = random.Random(2)
    for _ in range(300):
        value, pointer = random_operand(choose)._replace(attributes=()), choose.choice(NAMES + CONSTANTS[:2])
        flags, ordering = choose.choice(FLAGS_AND_ORDERINGS)
        form, position = choose.choice(
            [
                (f"%r = load {flags}{value.type}, {G} HERE{ordering}, align 4, !dbg !3", 1),
                (f"store {flags}{value}, {G} HERE{ordering}, align 4", 1),
                (f"%r = atomicrmw volatile add {G} HERE, {value} monotonic, align 4", 0),
                (f"%r = cmpxchg weak {G} HERE, {value}, {value} acquire monotonic", 0),
                (f'%r = tail call fast noundef {value.type} @"f(x)"({random_operand(choose)}, {G} align 4 HERE) #1', 1),
            ]
        )
        module = Module(kernel(form.replace("HERE", pointer)))
        instruction = module.functions["@k"].body[0]
        assert instruction.operand(position).value == pointer
        instruction.replace(position, "%new")
        assert str(module) == kernel(form.replace("HERE", "%new"))


SAMPLE = kernel(
    f"%q = getelementptr inbounds float, {G} %p, i32 %i\n"
    f"%s = select i1 true, {G} %q, {G} @v\n"
    f"%x = load <2 x float>, {G} %s, align 4, !dbg !0\n"
    "switch i32 %i, label %end [\n  i32 1, label %end\n]\nend: ; preds = %0\n"
    f'%r = phi {G} [ %s, %0 ], [ null, %"a b" ]\n'
    f"call void @llvm.memset.p1.i32({G} %r, i8 0, i32 %i, i1 false)",
    '@v = addrspace(1) global [2 x i32] zeroinitializer\nattributes #0 = { nounwind memory(none) "a"="b" }\n'
    "!0 = !DILocation(line: 3, column: 7, scope: !1, inlinedAt: !3)\n!1 = distinct !DISubprogram(file: !2)\n"
    '!2 = !DIFile(filename: "a, \\22b\\22.hip", directory: "/d\\C3\\A9")\n!3 = !DILocation(line: 9, scope: !1)\n',
)


def test_a_module_is_written_back_unchanged():
    assert str(Module(SAMPLE)) == SAMPLE


def test_damaged_text_is_instrumented_or_refused_and_nothing_else():
    choose, refusals = random.Random(3), 0
    for _ in range(600):
        at = choose.randrange(len(SAMPLE))
        damaged = SAMPLE[:at] + choose.choice(["", *'"([<,; \n%']) + SAMPLE[at + choose.randrange(12) :]
        try:
            instrument(damaged)
        except InputError:
            refusals += 1
    assert 50 < refusals < 550


def test_the_check_reads_what_the_rewriter_says_of_a_build():
    build = Build.read(instrument(SAMPLE, "1234").ir.encode())
    assert build.sites[0] == ("read", "k", ['/dé/a, "b".hip:3:7', '/dé/a, "b".hip:9'], True)
    assert (build.variables, build.code_hash, build.unchecked) == ([("v", 8, "global")], "1234", {"k": []})


def test_escapes():
    assert unescaped('"a\\\\b\\0A\\FF"') == "a\\b\n\\xff"


RESOURCE = f"%b = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1({G} %p, i16 0, i64 SIZE, i32 0)\n"
TRITONS = RESOURCE.replace("SIZE", "2147483646")
BUFFER = "ptr addrspace(8) %b, i32 %i, i32 0, i32 0"
LDS = "ptr addrspace(3) null"


@pytest.mark.parametrize(
    ("body", "kinds", "size"),
    [
        (f"%x = load <3 x half>, {G} %p", ["read"], 6),
        (f"store {{ i8, i32 }} zeroinitializer, {G} %p", ["write"], 8),
        (f"%x = cmpxchg {G} %p, i64 0, i64 1 monotonic monotonic", ["atomic"], 8),
        (f"call void @llvm.memmove.p1.p1.i64({G} %p, {G} %p, i64 4000, i1 false)", ["read", "write"], 4000),
        (f"%x = call i32 @llvm.amdgcn.atomic.inc.i32.p1({G} %p, i32 1, i32 2, i32 0, i1 false)", ["atomic"], 4),
        (f"%x = call <2 x i32> @llvm.amdgcn.global.load.tr.b64.v2i32({G} %p)", ["read"], 8),
        (f"call void @llvm.amdgcn.global.load.lds({G} %p, {LDS}, i32 16, i32 0, i32 0)", ["read"], 16),
        (f"{TRITONS}%x = call <4 x i32> @llvm.amdgcn.raw.ptr.buffer.load.v4i32({BUFFER})", ["read"], 16),
        (f"{TRITONS}call void @llvm.amdgcn.raw.ptr.buffer.store.i16(i16 1, {BUFFER})", ["write"], 2),
        (
            f"{TRITONS}%x = call i64 @llvm.amdgcn.raw.ptr.buffer.atomic.cmpswap.i64(i64 1, i64 2, {BUFFER})",
            ["atomic"],
            8,
        ),
        (
            f"{TRITONS}call void @llvm.amdgcn.raw.ptr.buffer.load.lds(ptr addrspace(8) %b, {LDS}, i32 4, i32 %i, "
            "i32 0, i32 0, i32 0)",
            ["read"],
            4,
        ),
    ],
)
def test_each_kind_of_access_is_checked_with_its_size(body, kinds, size):
    result = instrument(kernel(body))
    assert [site.kind for site in result.contents.sites] == kinds
    assert re.search(rf"(@interpose\.check\(.*|select i1 \S+, i64 0), i64 {size}\b", result.ir.partition("void @k")[2])
    assert result.contents.unchecked == {"k": []}


@pytest.mark.parametrize(
    ("body", "what"),
    [
        (f'%x = call i32 asm "global_load_dword $0, $1, off", "=v,v"({G} %p)', "inline assembly"),
        ("call void %p()", "a call through a pointer"),
        (f"call void @elsewhere({G} %p)", "elsewhere"),
        ("%x = call i32 @llvm.amdgcn.raw.buffer.load.i32(<4 x i32> undef, i32 0, i32 0, i32 0)", "raw.buffer.load"),
        (
            f"%x = call <2 x i8> @llvm.masked.gather.v2i8.v2p1(<2 x {G}> undef, <2 x i1> undef, <2 x i8> undef)",
            "gather",
        ),
        (f"{RESOURCE.replace('SIZE', '64')}%x = call i8 @llvm.amdgcn.raw.ptr.buffer.load.i8({BUFFER})", "not Triton's"),
        ("%x = load i32, ptr addrspace(7) null", "through ptr addrspace(7)"),
    ],
)
def test_what_cannot_be_checked_is_named(body, what):
    [named] = instrument(kernel(body)).contents.unchecked["k"]
    assert what in named


def test_refusals_name_the_line_and_the_cause():
    with pytest.raises(InputError, match=r"line 2 of the IR: i32\* is a typed pointer; use clang 15 or later"):
        instrument(kernel("%x = load i32, i32* null"))
    with pytest.raises(InputError, match="instrumented already"):
        instrument(instrument(SAMPLE).ir)
