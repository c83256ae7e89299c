"""Structs of the CANN toolkit as members. The header here has the real one's form and places, with made-up fields."""

import pytest

from interpose.datatypes.declarations import parse_signature, struct_layout
from interpose.errors import InputError

KERNEL_TILING = """
namespace AscendC { namespace tiling {
#pragma pack(push, 8)
struct TCubeTiling { int32_t M = 0; int32_t N = 0; int32_t K = 0; };
struct Mc2InitTiling { uint8_t reserved[64] = {}; };
#pragma pack(pop)
} }
using AscendC::tiling::TCubeTiling;
"""
INCLUDE = '#include "kernel_tiling/kernel_tiling.h"\n'


def install(home, monkeypatch, folder="include"):
    (home / folder / "kernel_tiling").mkdir(parents=True)
    (home / folder / "kernel_tiling/kernel_tiling.h").write_text(KERNEL_TILING)
    monkeypatch.setenv("ASCEND_HOME_PATH", str(home))


def offsets(folder, text, name="T"):
    (folder / "tiling.h").write_text(text)
    return {field.name: field.offset for field in struct_layout(folder / "tiling.h", name).fields}


@pytest.mark.parametrize("folder", ["include", "aarch64-linux/ascendc/include/highlevel_api", "compiler/tikcpp/tikcfw"])
def test_the_header_is_found_in_each_layout_of_the_toolkit(tmp_path, monkeypatch, folder):
    install(tmp_path / "cann [9]", monkeypatch, folder)
    assert offsets(tmp_path, INCLUDE + "struct T { int a; TCubeTiling b; int c; };") == {"a": 0, "b": 4, "c": 16}
    assert parse_signature("(TCubeTiling tiling)")[0].size == 12


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("struct T { AscendC::tiling::TCubeTiling cube; int last; };", 12),
        ("using Cube = optiling::TCubeTiling; struct T { Cube cubes[2]; int last; };", 24),
        ("struct T : TCubeTiling { int last; };", 12),
        ("struct TCubeTiling { int own; }; struct T { TCubeTiling cube; int last; };", 4),
        (
            '#include "tiling/tiling_api.h"\nBEGIN_TILING_DATA_DEF(T) TILING_DATA_FIELD_DEF_STRUCT(TCubeTiling, cube);'
            "TILING_DATA_FIELD_DEF(int, last); END_TILING_DATA_DEF;",
            16,
        ),
    ],
)
def test_ways_to_use_a_struct_of_the_toolkit(tmp_path, monkeypatch, text, last):
    install(tmp_path / "cann", monkeypatch)
    assert offsets(tmp_path, text)["last"] == last


def test_a_name_in_another_namespace_is_not_the_toolkits(tmp_path, monkeypatch):
    install(tmp_path / "cann", monkeypatch)
    with pytest.raises(InputError, match="mine::TCubeTiling is not declared"):
        offsets(tmp_path, "struct T { mine::TCubeTiling cube; };")


@pytest.mark.parametrize(("home", "cause"), [("", "set ASCEND_HOME_PATH"), ("/nowhere", "ASCEND_HOME_PATH .*/nowhere")])
def test_without_the_toolkit_the_message_names_its_header_and_no_similar_name(tmp_path, monkeypatch, home, cause):
    monkeypatch.setenv("ASCEND_HOME_PATH", home)
    text = INCLUDE + "struct CoCTiling { int m; };\nstruct T { Mc2InitTiling init; CoCTiling coc; };"
    with pytest.raises(InputError, match=f"tiling.h:3: Mc2InitTiling .*kernel_tiling.h.*{cause}") as error:
        offsets(tmp_path, text)
    assert "did you mean" not in str(error.value)
    with pytest.raises(InputError, match="did you mean 'CoCTiling'"):
        offsets(tmp_path, text, "CocTiling")
