"""Python's copies of the shim's structs and constants, against the C headers as cffi lays them out."""

import ctypes
import re
import struct
from enum import IntEnum

import cffi
import pytest

from interpose.errors import Error
from interpose.model import record
from interpose.model.memory import MEMORY_KINDS
from interpose.runs import allocations, graph_log, lanes, writer
from interpose.runtimes import shim
from tests.bed.cache import REPOSITORY

STRUCTS = {
    "agent": shim.Agent,
    "allocation_record": shim.AllocationRecord,
    "binary": shim.NativeBinary,
    "call": shim.Call,
    "callers": shim.Callers,
    "entry_point": shim._EntryPoint,
    "graph_reference": shim.GraphReference,
    "graph_step": shim.GraphStep,
    "plan": shim.Plan,
    "source": shim.NativeSource,
    "tensor_description": shim.TensorDescription,
    "upcall": shim.Upcall,
    "worker_call": shim.WorkerCall,
}
HEAD = "words type flags call device time stream status task"
LAUNCH = "index kernel shared_memory grid block argument_size patch_count task_stream"
# The members that each format's readers take it to have, in order.
WHOLE_FORMATS = [
    (record.HEAD, "record", HEAD),
    (record.LAUNCH, "launch_record", f"{HEAD} {LAUNCH}"),
    (
        lanes._HEADER,
        "lane_header",
        "magic format counter_count chunk_size chunk_count has_notes call_failed holds_launch hook",
    ),
    (lanes._CHUNK, "chunk_header", "sequence used thread"),
    (allocations._RECORD, "allocation_record", "serial address size allocated_at freed_at guard device kind runtime"),
    (graph_log._HEADER, "graph_log_header", "magic format size written"),
    (graph_log._ENTRY, "graph_entry", "graph position"),
    (graph_log._REFERENCE, "graph_reference", "start end graph count running"),
    # Written in place, as a format or an array, wherever one is needed.
    (struct.Struct("<II"), "patch", "address_offset data_offset"),
    (struct.Struct("<II"), "attribute", "id value"),
    (struct.Struct("<II"), "parameter", "offset size"),
    (struct.Struct("<III"), "dim3", "x y z"),
]
PARTIAL_FORMATS = [
    (lanes._START, "record", "words type"),
    (record._SHAPE, "launch_record", "flags call argument_size patch_count"),
    (record.read_grid.__self__, "launch_record", "grid"),
    (struct.Struct(f"<{record.FLAGS_AT}xB"), "record", "flags"),
]
# Python never reads these. A new struct or constant in a header belongs either here or in a mirror.
C_ONLY_STRUCTS = """
    graph graph_kernel listing node
    arguments bootstrap bytes extent floating_point frame_record installation ipc_handle lane launch map map_slot
    object outermost_call pitched_pointer python_call stack thread
"""
C_ONLY_CONSTANTS = """
    GRAPH_LOG_SIZE
    ALLOCATIONS_REMEMBERED DEVICE_UNKNOWN LARGEST_REMEMBERED_UPLOAD LOG_CHUNK_COUNT LOG_CHUNK_SIZE LOG_COUNTER_COUNT
    SIZE_3D SIZE_EXTERNAL SIZE_FROM_RUNTIME SIZE_PITCHED IPC_HANDLE POOL_HANDLE NO_ACCESS
    STRUCTS_16_BIT STRUCTS_CURRENT STRUCTS_UNKNOWN FOR_HOOKS
"""

ENUM_PREFIXES = {shim.Passing: "ARGS_", shim.Source: "FROM_", shim.GraphChange: "GRAPH_", shim.Task: "TASK_"}
C_NAMES = {
    "FROM_FAT_BINARY": "FAT_BINARY",
    "LAUNCH_LAUNCHED": "RECORD_LAUNCH",
    "LAUNCH_SENT": "RECORD_SENT",
    "LAUNCH_WAIT": "RECORD_WAIT",
    "LAUNCH_THREAD": "RECORD_THREAD",
    "LAUNCH_ARGUMENT_LIMIT": "LOG_ARGUMENT_LIMIT",
    "LAUNCH_PATCH_LIMIT": "LOG_PATCH_LIMIT",
    "LAUNCH_ARGUMENTS_ON_DEVICE": "LAUNCH_ARGUMENTS_DEVICE",
    "LAUNCH_NOT_RETURNED": "STATUS_NOT_RETURNED",
}
PYTHON_ONLY_CONSTANTS = {"PER_THREAD_STREAM", "FLAGS_AT", "ABOUT_ARGUMENTS"}

PRELUDE = """
    typedef uintptr_t word;
    typedef struct python_object python_object;
    typedef word handler(struct thread *, struct call *);
    typedef unsigned atomic_uint;
    #define PATH_MAX 4096
"""
LIMITS = {"UINT64_MAX": (1 << 64) - 1, "INT32_MIN": -(1 << 31)}
# The library for PyTorch is no part of the shim, and has a mirror and a test of its own.
SHIM_HEADERS = [path for path in sorted((REPOSITORY / "native").rglob("*.h")) if path.parent.name != "pytorch"]
HEADERS = "\n".join(re.sub(r"//.*", "", path.read_text()) for path in SHIM_HEADERS)


def definitions(keyword):
    """(tag, text) of each struct or enum. clang-format ends one on its first line, or on a line without indent."""
    found = re.finditer(rf"^(?:typedef )?{keyword} (\w*) ?\{{(?:[^\n]*\}};|.*?^\}}.*?;)", HEADERS, re.M | re.S)
    return [(match[1], match[0]) for match in found]


@pytest.fixture(scope="module")
def ffi():
    structs = dict(definitions("struct"))
    # These come first since others hold them by value.
    inner = ["dim3", "extent", "ipc_handle", "pitched_pointer", "record", "allocation_record"]
    shared = [structs[tag] for tag in inner + sorted(set(structs) - {*inner, *C_ONLY_STRUCTS.split()})]
    enums = [text for tag, text in definitions("enum") if tag != "entry_id"]  # Python gets those from the shim
    ffi = cffi.FFI()
    ffi.cdef(PRELUDE + "\n".join(enums + shared).replace("_Atomic ", ""))
    return ffi


def c_members(ffi, tag):
    return dict(ffi.typeof(f"struct {tag}").fields)


def python_members(mirror):
    """(name, type) of each member, those of anonymous structs and unions included."""
    for name, kind in mirror._fields_:
        yield from python_members(kind) if name in getattr(mirror, "_anonymous_", ()) else [(name, kind)]


def c_shape(ffi, kind):
    """The size and whether it is signed."""
    is_number = kind.kind == "primitive"
    return ffi.sizeof(kind), is_number and int(ffi.cast(kind, -1)) < 0


def python_shape(kind):
    return ctypes.sizeof(kind), getattr(kind, "_type_", None) in tuple("bhilq")


def c_numbers(ffi, tag, start=0):
    """(member, offset, size, signed) of each number in a struct, through nested structs and arrays."""
    for name, member in c_members(ffi, tag).items():
        kind, offset = member.type, start + member.offset
        if kind.kind == "struct":
            yield from c_numbers(ffi, kind.cname.removeprefix("struct "), offset)
        elif kind.kind == "array" and kind.item.cname != "char":
            yield from (
                (name, offset + n * ffi.sizeof(kind.item), *c_shape(ffi, kind.item)) for n in range(kind.length)
            )
        else:
            yield name, offset, *c_shape(ffi, kind)


def format_numbers(layout):
    offset = 0
    for count, code in re.findall(r"(\d*)(\w)", layout.format):
        for item in [count + code] if code in "sx" else [code] * int(count or 1):
            size = struct.calcsize(f"<{item}")
            if code != "x":
                yield offset, size, code in "bhiq"
            offset += size


def defined_in(module, kind):
    return {value for value in vars(module).values() if isinstance(value, type) and issubclass(value, kind)} - {kind}


def test_every_struct_is_accounted_for_on_both_sides():
    mirrored = {*STRUCTS, *(tag for _, tag, _ in WHOLE_FORMATS)}
    assert set(re.findall(r"\b(?:struct|union) (\w+) \{", HEADERS)) == mirrored | set(C_ONLY_STRUCTS.split())
    assert {each for each in defined_in(shim, ctypes.Structure) if each is not shim._LAUNCH} == set(STRUCTS.values())
    formats = [value for module in (record, lanes, allocations, graph_log) for value in vars(module).values()]
    listed = [layout for layout, _, _ in WHOLE_FORMATS + PARTIAL_FORMATS]
    assert [value.format for value in formats if isinstance(value, struct.Struct) and value not in listed] == []


@pytest.mark.parametrize(("tag", "mirror"), STRUCTS.items())
def test_a_ctypes_struct_has_the_layout_of_its_c_struct(ffi, tag, mirror):
    in_c = {name: (member.offset, *c_shape(ffi, member.type)) for name, member in c_members(ffi, tag).items()}
    assert {name: (getattr(mirror, name).offset, *python_shape(kind)) for name, kind in python_members(mirror)} == in_c
    assert ctypes.sizeof(mirror) == ffi.sizeof(f"struct {tag}")


def test_the_agents_functions_have_their_c_signatures(ffi):
    in_c = {
        name: [None if each.kind == "void" else c_shape(ffi, each) for each in (member.type.result, *member.type.args)]
        for name, member in c_members(ffi, "agent").items()
        if member.type.kind == "function"
    }
    assert in_c == {
        name: [each and python_shape(each) for each in (kind._restype_, *kind._argtypes_)]
        for name, kind in shim.Agent._fields_
        if hasattr(kind, "_argtypes_")
    }


@pytest.mark.parametrize(("layout", "tag", "names"), WHOLE_FORMATS + PARTIAL_FORMATS)
def test_a_format_of_the_log_reads_the_members_that_it_means(ffi, layout, tag, names):
    numbers = list(c_numbers(ffi, tag))
    assert list(format_numbers(layout)) == [each[1:] for name in names.split() for each in numbers if each[0] == name]
    if (layout, tag, names) in WHOLE_FORMATS:
        assert (layout.size, len(list(format_numbers(layout)))) == (ffi.sizeof(f"struct {tag}"), len(numbers))


def constants_of(module):
    found = {name: value for name, value in vars(module).items() if name.isupper() and type(value) is int}
    return {name: value for name, value in found.items() if name not in PYTHON_ONLY_CONSTANTS}


def test_every_constant_has_the_same_value_on_both_sides(ffi):
    assert defined_in(shim, IntEnum) == set(ENUM_PREFIXES)
    in_python = {
        **constants_of(shim),
        **{f"LAUNCH_{name}": value for name, value in constants_of(record).items()},
        **{prefix + member.name: member.value for enum, prefix in ENUM_PREFIXES.items() for member in enum},
        **{f"ATTRIBUTE_{name.upper()}": value for value, name in record.ATTRIBUTE_NAMES.items()},
        **{f"MEMORY_{name.upper()}": value for value, name in MEMORY_KINDS.items()},
        **{name.upper(): value for value, name in enumerate(shim.RUNTIMES)},
        "RUNTIME_COUNT": len(shim.RUNTIMES),
        "VARIETY": shim.Entry("", "", -1, 0).variety,
        "LOG_FORMAT": writer.FORMAT,
        "LOG_HEADER_SIZE": lanes._HEADER_SIZE,
        "WAIT_WHOLE_DEVICE": lanes._WHOLE_DEVICE,
    }
    library = ffi.dlopen(None)
    in_c = {name: getattr(library, name) for name in dir(library) if name != "PATH_MAX"}
    in_c |= {name: LIMITS[limit] for name, limit in re.findall(r"#define (\w+) (U?INT\d+_M\w+)", HEADERS)}
    assert set(C_ONLY_CONSTANTS.split()) <= set(in_c)
    shared = {name: value for name, value in in_c.items() if name not in C_ONLY_CONSTANTS.split()}
    assert {C_NAMES.get(name, name): value for name, value in in_python.items()} == shared


def test_no_two_flags_of_a_call_share_a_bit():
    bits = re.findall(r"= 1 << (\d+)", dict(definitions("enum"))["form"])
    assert len(set(bits)) == len(bits) > 10


def test_a_shim_of_another_version_is_refused():
    sizes = [ctypes.sizeof(each) for each in (shim.Agent, shim.Upcall, shim.Call)]
    current, stale = shim.Agent(*sizes), shim.Agent(*sizes[:2], sizes[2] - 8)
    assert shim.Shim(ctypes.addressof(current)).entries == []
    with pytest.raises(Error, match="another version of interpose: install it again"):
        shim.Shim(ctypes.addressof(stale))
