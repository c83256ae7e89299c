"""Whatever the bytes, reading them ends in a result or in a FormatError."""

import io
import struct
import zipfile
from functools import cache

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from interpose.binaries import FormatError, image_size, inspect, parse
from tests.integration.binaries import samples
from tests.integration.binaries.samples import BARE, ZLIB, ZSTD, ascend_file, compiled, images_in, strict_reader

TARGETS = st.sampled_from(["gfx803", "gfx90a:xnack-", "gfx942:sramecc+:xnack+", "gfx10-3-generic", "amdgcnspirv"])
CONTENTS = st.dictionaries(
    TARGETS, st.binary(min_size=1, max_size=200) | st.integers(1, 200_000).map(bytes), max_size=4
)
DAMAGE = st.sampled_from([b"\0", b"\xff", b"\x80", b"\xc0", b"\xff" * 8, bytes(8)]) | st.binary(min_size=1, max_size=4)


def zipped(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("k.co"), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def ascend_kernel():
    """A kernel file, and the range of its instructions: most of the file, and damage there would prove nothing."""
    data = bytearray(ascend_file("LnMul", "ascend950").read_bytes())
    (sections_at,) = struct.unpack_from("<Q", data, 40)
    start, size = struct.unpack_from("<QQ", data, sections_at + 64 + 24)
    return data, range(start, start + size)


FORMATS = {
    "v2.co": lambda _: compiled(15, "gfx906:sramecc-:xnack+", *BARE, "-mcode-object-version=2").read_bytes(),
    "v6.co": lambda _: samples.code_object(),
    "bundle": lambda _: samples.bundle_of("gfx906"),
    "v1-zlib": lambda _: samples.compressed(samples.bundle_of("gfx906"), 1, ZLIB),
    "v1-zstd": lambda _: samples.compressed(samples.bundle_of("gfx906"), 1, ZSTD),
    "v3-zstd": lambda _: samples.compressed(samples.bundle_of("gfx906"), 3, ZSTD),
    "offload": lambda _: samples.offload_binary_v2({"gfx906": samples.code_object()}),
    "kpack": lambda _: samples.kpack({("a#0", "gfx906"): samples.code_object()}),
    "host.o": lambda _: compiled(19, "gfx908", "--offload-compress").read_bytes(),
    "lib.a": lambda _: b"!<arch>\n" + f"{'k.o':48}{len(samples.code_object()):<10}`\n".encode() + samples.code_object(),
    "a.whl": lambda _: zipped(samples.code_object()),
    "ascend.o": lambda _: ascend_kernel()[0],
    "ascend-section.o": lambda folder: samples.host_object(
        folder, {".ascend.kernel.ascend950.k": samples.ascend_container({1: bytes(ascend_kernel()[0])})}
    ).read_bytes(),
}


def read_everything(path):
    images = images_in(path)
    for image in images:
        assert isinstance(image.target, str)
        assert len(image.data) == image.size
        assert (image.kernel_count or 0) >= len(image.kernels)
        assert all(isinstance(kernel.demangled, str) for kernel in image.kernels)
        assert all(variable.size >= 0 for variable in image.variables)
    return images


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


@cache
def sample(name, folder):
    data = bytes(FORMATS[name](folder))
    (folder / name).write_bytes(data)
    assert read_everything(folder / name)[0].kernels
    code = ascend_kernel()[1][100:] if name.startswith("ascend") else range(0)
    return data, [at for at in range(len(data)) if at not in code]


@pytest.mark.parametrize("name", FORMATS)
@given(edits=st.lists(st.tuples(st.integers(-600, 100) | st.integers(0, 8000), DAMAGE), min_size=1, max_size=3))
def test_damage(name, folder, edits):
    original, places = sample(name, folder)
    data = bytearray(original)
    for place, damage in edits:
        at = places[place % len(places)]
        data[at : at + len(damage)] = damage
    (folder / name).write_bytes(data)
    try:
        read_everything(folder / name)
    except FormatError as error:
        assert str(error).startswith(str(folder / name))


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=20)
@given(place=st.integers(0, 1 << 20))
def test_truncation_is_noticed(name, folder, place):
    data, _ = sample(name, folder)
    (folder / name).write_bytes(data[: 24 + place % (len(data) - 24)])
    with pytest.raises(FormatError, match=f"{name}: at offset 0x"):
        read_everything(folder / name)


VALUES = st.recursive(
    st.none() | st.integers(-1, 1 << 63) | st.text("aé", max_size=3) | st.floats() | st.binary(max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner, max_size=2),
    max_leaves=3,
)


@given(value=VALUES, key=st.sampled_from([".name", ".args", ".offset", ".size", ".value_kind", ".vgpr_count"]))
def test_metadata_of_the_wrong_type(key, value):
    argument = {".offset": 0, ".size": 8, ".value_kind": "by_value", key: value}
    metadata = msgpack.packb({"amdhsa.kernels": [{".name": "k", ".args": [argument], key: value}]})
    data = bytearray(samples.code_object())
    note = data.index(b"AMDGPU\0\0") - 12
    (size,) = struct.unpack_from("<I", data, note + 4)
    struct.pack_into("<I", data, note + 4, len(metadata))
    data[note + 20 : note + 20 + size] = metadata.ljust(size, b"\0")
    try:
        (kernel,) = parse(data).images[0].kernels
    except FormatError as error:
        assert error.offset == note + 20
    else:
        assert isinstance(kernel.symbol, str)
        assert all(isinstance(p.offset + p.size, int) and isinstance(p.kind, str) for p in kernel.parameters)


@given(contents=CONTENTS, version=st.sampled_from([None, 1, 2, 3]), method=st.sampled_from([ZLIB, ZSTD]))
def test_bundles_round_trip(contents, version, method):
    data = samples.bundle({f"hip-amdgcn-amd-amdhsa--{target}": code for target, code in contents.items()})
    data = samples.compressed(data, version, method) if version else data
    assert image_size(strict_reader(data)) == len(data)
    assert {image.target: image.data for image in parse(data).images} == contents


@settings(max_examples=30)
@given(contents=CONTENTS, scheme=st.sampled_from(["none", "zstd-per-kernel"]))
def test_archives_and_offload_binaries_round_trip(folder, contents, scheme):
    packed = samples.kpack({("a#0", target): code for target, code in contents.items()}, scheme)
    for data in (packed, samples.offload_binary_v2(contents)):
        (folder / "packed").write_bytes(data)
        assert {image.target: image.data for image in images_in(folder / "packed")} == contents


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "0x0: not an offload bundle or a code object"),
        (b"__CLANG_OFFLOAD_BUNDLE__" + b"\xff" * 8, "0x18: the bundle's entry count is .* over the limit of 4,096"),
        (samples.compressed(b"x", 3, ZSTD, size=1 << 60), "0x20: the decompressed size is .* over the limit"),
        (samples.compressed(bytes(100), 3, ZSTD, size=1 << 33), "bytes are promised, and it has 100"),
        (samples.compressed(bytes(100), 2, ZLIB, size=50), "50 bytes are promised, and it has more"),
        (
            samples.compressed(samples.compressed(bytes(99), 3, ZSTD), 3, ZSTD),
            "decompressed .* no offload bundle starts",
        ),
        (b"CCOB\4\0\1\0", "0x4: the compressed bundle has version 4"),
        (b"\x7fELF\2\1".ljust(64, b"\0"), "host code"),
    ],
)
def test_refusals_name_offset_and_cause(data, message):
    with pytest.raises(FormatError, match=message):
        parse(data).select("gfx906")


def test_a_wrong_hash_is_an_error_offline_but_not_where_the_runtime_accepts_it(tmp_path):
    data = bytearray(samples.compressed(samples.bundle_of("gfx906"), 3, ZSTD))
    data[24] ^= 1
    (tmp_path / "k").write_bytes(data)
    assert parse(data).targets == ("gfx906",)
    with pytest.raises(FormatError, match="hash"):
        images_in(tmp_path / "k")


def test_a_file_that_shrinks_while_in_use(tmp_path):
    (tmp_path / "k").write_bytes(samples.bundle_of("gfx906"))
    (binary,) = inspect(tmp_path / "k")
    (tmp_path / "k").write_bytes(b"")
    with pytest.raises(FormatError, match="truncated while in use"):
        binary.images[0].kernel("plain")


def test_other_files_are_read_if_the_caller_takes_the_errors(tmp_path):
    (tmp_path / "a").write_bytes(samples.code_object()[:100])
    (tmp_path / "b").write_bytes(samples.code_object())
    errors = []
    assert [binary.path.name for binary in inspect(tmp_path, on_error=errors.append)] == ["b"]
    assert [error.path.name for error in errors] == ["a"]
