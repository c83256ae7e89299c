import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from interpose.datatypes.declarations import struct_layout
from interpose.model import formatting
from interpose.model.description import Conventions, LaunchDescription
from interpose.model.kernel import Kernel, short_name
from interpose.model.memory import Allocation
from interpose.model.record import HAS_TILING, ArgumentBlock, Geometry
from interpose.model.selectors import matches, spellings
from interpose.model.slots import Slot, fit

OWNER = Allocation(3, 0x7F00_0000_0000, 4096, "device", 0)


def locate(address):
    return OWNER if OWNER.address <= address < OWNER.end else None


def arguments(slots, block, layout=None):
    geometry = Geometry((1, 1, 1), (1, 1, 1))
    launch = LaunchDescription("cann", "rtKernelLaunch", Conventions(), Kernel("k", "k", "k"), geometry, block, slots)
    return formatting.arguments(launch.with_tiling(layout), locate)


def test_scalars_pointers_and_unknown_structs():
    slots = [
        Slot(0, 4, "value", False, name="a", dtype="float32"),
        Slot(4, 4, "value", False, dtype="int32"),
        Slot(8, 8, "ffts", True, hidden=True),
        Slot(16, 8, "pointer", True),
        Slot(24, 16, "value", False),
        Slot(40, 4, "value", False),
    ]
    data = struct.pack("<fiQQQQf", 0.1, -2, 0, OWNER.address + 64, OWNER.address, 7, 2.0)
    assert dict(arguments(slots, ArgumentBlock(data))) == {
        "a": "0.1",
        "arg1": "-2",
        "arg2": "alloc3+64",
        "arg3": "{alloc3+0, 7}",
        "arg4": "0x40000000(float:2)",
    }


def test_vectors_show_their_components():
    types = ("HIP_vector_type<unsigned int, 3u>", "dim3", "HIP_vector_type<float, 3u>")
    slots = [Slot(12 * position, 12, "value", False, type_name=name) for position, name in enumerate(types)]
    block = ArgumentBlock(struct.pack("<6I3f", 1, 2, 3, 4, 5, 6, 0.1, -2, 0))
    assert [value for _, value in arguments(slots, block)] == ["[1, 2, 3]", "[4, 5, 6]", "[0.1, -2.0, 0.0]"]


def test_tiling_by_name_or_as_words(tmp_path):
    (tmp_path / "tiling.h").write_text("struct T { uint32_t length; int16_t steps[2]; float *table; };")
    block = ArgumentBlock(struct.pack("<QIhhQ", 0, 256, 1, 0, OWNER.address), ((0, 8),), HAS_TILING)
    slots = fit((), 8)
    named = arguments(slots, block, struct_layout(tmp_path / "tiling.h", "T"))
    assert named == [("tiling", "{length=256, steps=[1, 0], table=alloc3+0}")]
    assert arguments(slots, block) == [("tiling", "[256, 1, 0, 32512]")]


@pytest.mark.parametrize(
    ("demangled", "short"),
    [
        ("saxpy(int, float*)", "saxpy"),
        ("void ns::gemm<float, 4>(float*) [clone .kd]", "ns::gemm<float, 4>"),
        ("void (anonymous namespace)::fill(int)", "(anonymous namespace)::fill"),
        (f"void at::apply<{'Functor, ' * 30}int>(int)", "at::apply"),
    ],
)
def test_a_short_name_still_selects_its_kernel(demangled, short):
    assert short_name("_Z1k", "_Z1k", demangled) == short
    assert matches([short], spellings("_Z1k", "_Z1k", demangled))


def test_a_generated_name_is_abridged_to_a_glob_that_selects_it():
    name = "Cijk_Ailk_Bljk_SB_MT64x64x16" + "_SETTING0" * 60 + "_WG16_16_1_WGM8"
    short = short_name(name, name, name)
    assert len(short) < 100 and short.startswith("Cijk_Ailk_Bljk_SB_MT64x64x16") and short.endswith("WG16_16_1_WGM8")
    assert matches([short], [name])


@given(st.binary(max_size=300), st.lists(st.tuples(st.integers(0, 300), st.integers(0, 300)), max_size=3))
def test_any_block_gives_one_entry_for_each_word(data, patches):
    block = ArgumentBlock(data, tuple(patches), HAS_TILING if patches else 0)
    slots = fit((), min(block.parameters_end, len(data)))
    assert len(arguments(slots, block)) == len(slots)
