from interpose.frameworks.triton import with_parameters
from interpose.frameworks.triton_cache import CacheIndex, cache_folders, read_signature
from interpose.model.slots import Slot

NAMED = """#loc = loc("/a b/k.py":7:1)
module {
  tt.func public @k(%x: !tt.ptr<bf16> {tt.divisibility = 16 : i32} loc("x"(#loc)), %pair.0: !tt.ptr<f8E4M3FNUZ> \
loc("pair.0"(#loc)), %n: i32 loc("n"(#loc)), %on: i1 loc("on"(#loc))) attributes {noinline = false} {
"""
UNNAMED = """#loc = loc("k.py":3:0)
  tt.func public @k(%arg0: !tt.ptr<i64, 1> loc("k.py":3:0), %arg1: f32 loc("k.py":3:0)) {
"""


def slots(*pointers):
    return tuple(Slot(8 * position, 8, is_pointer=is_pointer) for position, is_pointer in enumerate(pointers))


def test_names_dtypes_and_the_line_are_read_in_the_new_form_and_the_old():
    named = ("x", True, "bfloat16"), ("pair.0", True, "float8_e4m3fnuz"), ("n", False, "int32"), ("on", False, "bool")
    assert read_signature(NAMED) == (named, "/a b/k.py:7")
    assert read_signature(UNNAMED) == (((None, True, "int64"), (None, False, "float32")), "k.py:3")
    assert read_signature("something else") == ((), None)


def test_parameters_that_do_not_line_up_with_the_code_object_are_not_used():
    parameters = read_signature(UNNAMED).parameters
    for fitting in slots(True, False), slots(True, False, True, True):
        assert [slot.dtype for slot in with_parameters(fitting, parameters)][:2] == ["int64", "float32"]
    for other in slots(True), slots(False, True), slots(True, False, False), slots(True, False, True, True, True):
        assert with_parameters(other, parameters) == other


def test_a_pointer_that_is_only_read_points_to_const():
    described = with_parameters(slots(True, True, False, False), read_signature(NAMED).parameters, inputs={0, 2, 3})
    assert [slot.type_name for slot in described] == ["const bfloat16 *", None, None, None]


def test_an_entry_is_found_by_its_bytes_also_if_it_is_finished_later(tmp_path):
    variables = {"TRITON_HOME": str(tmp_path), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor")}
    first, second = tmp_path / ".triton/cache/A", tmp_path / "inductor/triton/1/B"
    first.mkdir(parents=True)
    second.mkdir(parents=True)
    (first / "k.hsaco").write_bytes(b"one")
    index = CacheIndex()
    assert index.find(b"two", cache_folders(variables.get)) is None
    (second / "k.hsaco").write_bytes(b"two")
    assert [index.find(code, []) for code in (b"one", b"two")] == [first / "k.hsaco", second / "k.hsaco"]
