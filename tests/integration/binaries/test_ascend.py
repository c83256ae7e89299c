"""Ascend kernel files from vendors' packages. Records that no package has are written into real files."""

import struct

import pytest

from interpose.binaries import FormatError, ascend_socs, inspect, parse
from tests.integration.binaries import samples
from tests.integration.binaries.samples import ascend_file, images_in

MIX, VECTOR = 0x43554245, 0x41415246
UNKNOWN = (1 << 64) - 1


def entry(kind, value):
    return struct.pack("<HH", kind, len(value)) + value


def slot(role, pointer, *words):
    return struct.pack(f">HH{len(words) + 1}Q", 5, len(words) + 1, pointer << 16 | role, *words)


def with_meta(*entries, soc="ascend910b"):
    """LnMul's one kernel, with its .ascend.meta section pointed at these entries."""
    data = bytearray(ascend_file("LnMul", soc).read_bytes())
    start = data.index(entry(1, struct.pack("<I", 3)) + b"\4\0")
    (sections_at,) = struct.unpack_from("<Q", data, 40)
    field = data.index(struct.pack("<Q", start), sections_at)
    struct.pack_into("<QQ", data, field, len(data), sum(map(len, entries)))
    return parse(data + b"".join(entries)).images[0]


def test_mix_halves_are_one_kernel():
    path = ascend_file("DisentangleAttention")
    (image,) = parse(path.read_bytes(), path).images
    assert (image.magic, [kernel.tiling_key for kernel in image.kernels]) == (MIX, [0, 1, 2])
    kernel = image.kernel_for_key(2)
    assert kernel == image.kernel(f"{path.stem}_2_mix_aiv") == image.kernel(f"{path.stem}_2")
    assert (kernel.name, kernel.kernel_type, kernel.task_ratio) == (path.stem, "mix_aic", (1, 2))
    assert [p.kind for p in kernel.parameters] == ["ffts", *["input"] * 7, *["output"] * 3, "workspace", "tiling"]
    assert (kernel.needs_sync_slot, kernel.argument_size, kernel.parameters[-1].buffer_size) == (True, 104, 720)
    assert (kernel.parameters[6].offset, kernel.parameters[6].name, kernel.parameters[6].dtype) == (
        48,
        "relative_pos",
        "int64",
    )
    assert image.kernel_for_key(3) is None


def test_the_950_has_no_sync_slot():
    kernel = images_in(ascend_file("DisentangleAttention", "ascend950"))[0].kernels[0]
    assert (kernel.kernel_type, kernel.needs_sync_slot, kernel.parameters[0].kind) == ("mix_aic", False, "input")


def test_without_records_or_description_only_the_size_is_known():
    (image,) = parse(ascend_file("SubmSparseConv3dV3", package="mx-driving").read_bytes()).images
    (kernel,) = image.kernels
    assert (kernel.parameters, kernel.argument_size, kernel.needs_sync_slot, image.magic) == (None, 88, True, None)


@pytest.mark.parametrize(("soc", "element_size"), [("ascend910b", 2), ("ascend950", 16)])
def test_static_shapes_and_lists(soc, element_size):
    records = (
        slot(2, 1, 48, 2, 3, 4) + struct.pack(">HHQ", 9, 1, 0) + slot(3, 3, UNKNOWN, element_size) + slot(4, 1, 64)
    )
    (kernel,) = with_meta(entry(0, b""), entry(4, records), entry(6, b"\1\0\0\0"), soc=soc).kernels
    assert kernel.is_tik
    assert [(p.offset, p.kind, p.indirection, p.buffer_size, p.shape, p.element_size) for p in kernel.parameters] == [
        (0, "input", "direct", 48, (3, 4), None),
        (8, "output", "list", None, None, 2),
        (16, "workspace", "direct", 64, None, None),
    ]


@pytest.mark.parametrize(("flag", "key"), [(0, 1 << 63), (0x80, 1)])
def test_an_enabled_entry_record_overrides_the_key_in_the_name(flag, key):
    assert with_meta(entry(14, struct.pack("<B3xQ", flag, 1 << 63))).kernel_for_key(key).tiling_key == key


def test_parameter_table():
    rows = [entry(17, struct.pack("<IIII20x", 0, *row)) for row in [(1, 8, 20), (0, 0, 8)]]
    (kernel,) = with_meta(entry(16, struct.pack("<IQ", 2, 28)), *rows, entry(2, b"\1\0\0\0")).kernels
    assert [(p.offset, p.size, p.kind) for p in kernel.parameters] == [(0, 8, "by_value"), (8, 20, "by_value")]
    assert (kernel.argument_size, kernel.needs_sync_slot) == (28, True)


def test_kernel_sections(tmp_path):
    mix, vector = ascend_file("DisentangleAttention").read_bytes(), ascend_file("LnMul").read_bytes() + b"\0"
    section = samples.ascend_container({0: mix, 1: vector, 2: bytes(16)})
    path = samples.host_object(tmp_path, {".ascend.kernel.ascend910_9391.my.kernels": section})
    (binary,) = inspect(path)
    assert [(image.magic, image.data) for image in binary.images] == [(MIX, mix), (VECTOR, vector)]
    assert list(binary.targets) == ascend_socs(path) == ["ascend910_9391"]
    assert [len(binary.matching(soc)) for soc in ("Ascend910B4-1", "Ascend910A", "Ascend310P3", "gfx942")] == [
        2,
        0,
        0,
        0,
    ]


def test_aicore_binary_section(tmp_path):
    files = [ascend_file("LnMul", soc).read_bytes() for soc in ("ascend910b", "ascend950")]
    found = images_in(samples.host_object(tmp_path, {".aicore_binary": b"\0\0\0".join(files)}))
    assert [(image.target, image.data) for image in found] == list(zip(("ascend910b", "ascend950"), files, strict=True))


def test_descriptions_as_editors_save_them(tmp_path):
    original = ascend_file("LnMul")
    (tmp_path / "k.o").write_bytes(original.read_bytes())
    text = original.with_suffix(".json").read_text()
    (tmp_path / "k.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert images_in(tmp_path / "k.o")[0].kernels == images_in(original)[0].kernels
    (tmp_path / "k.json").write_text(text[:40])
    with pytest.raises(FormatError, match=r"k\.json: at offset .*JSON"):
        images_in(tmp_path / "k.o")[0].kernel_for_key(1)


def test_names_that_do_not_line_up_are_not_used(tmp_path):
    (tmp_path / "k.o").write_bytes(ascend_file("LnMul").read_bytes())
    (tmp_path / "k.json").write_bytes(ascend_file("DisentangleAttention").with_suffix(".json").read_bytes())
    assert [parameter.name for parameter in images_in(tmp_path / "k.o")[0].kernels[0].parameters] == [None] * 7
