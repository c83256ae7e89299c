"""HIP containers and code objects, as clang 15, 19 and 22 write them."""

import subprocess
import sys

import msgpack
import pytest
import xxhash

from interpose.binaries import FormatError, Variable, image_size, inspect, parse, parse_kpack
from tests.bed.cache import check, tool
from tests.integration.binaries import samples
from tests.integration.binaries.samples import (
    BARE,
    DEVICE_ONLY,
    MIXED,
    SYMBOLS,
    ZLIB,
    ZSTD,
    compiled,
    images_in,
    strict_reader,
)

TWO_TARGETS = "gfx906 gfx90a:xnack-"


@pytest.mark.parametrize(("clang", "version"), [(15, 2), (15, 3), (15, 4), (22, 5), (22, 6)])
def test_every_code_object_version(clang, version):
    data = compiled(clang, "gfx906:sramecc-:xnack+", *BARE, f"-mcode-object-version={version}").read_bytes()
    assert data[8] == version - 2
    (image,) = parse(data).images
    assert (image.target, image.kernel_count, set(image.symbols)) == ("gfx906:sramecc-:xnack+", 3, SYMBOLS)
    assert [(p.offset, p.size, p.kind, p.type_name) for p in image.kernel(MIXED).parameters] == [
        (0, 1, "by_value", "char"),
        (8, 8, "global_buffer", "float const*"),
        (16, 2, "by_value", "short"),
        (24, 16, "by_value", "Pair"),
        (40, 2, "by_value", "_Float16"),
        (48, 8, "global_buffer", "float*"),
    ]
    plain = image.kernel("plain")
    assert (plain.shared_memory, len(plain.parameters), plain.hidden[0].offset) == (256, 1, 8)
    assert "hidden_global_offset_x" in [parameter.kind for parameter in plain.hidden]
    assert image.kernel("_Z7nothingv").parameters == ()
    assert image.kernel("absent") is None
    assert image.code_hash == xxhash.xxh3_64_hexdigest(data)
    assert image_size(strict_reader(data)) == len(data)


def test_what_the_compiler_knows_of_reads_and_writes(tmp_path):
    source = (
        'extern "C" __attribute__((global)) void k(int *__restrict a, int *__restrict b, int *c) { *c += *b = *a; }'
    )
    (tmp_path / "k.hip").write_text(source)
    options = "-O1", "-nogpuinc", "-nogpulib", "--offload-arch=gfx906", *BARE
    check(tool("clang-22"), *options, tmp_path / "k.hip", "-o", tmp_path / "k")
    (image,) = images_in(tmp_path / "k")
    assert [parameter.access for parameter in image.kernel("k").parameters] == ["read_only", "write_only", None]


def test_variables():
    (image,) = parse(samples.code_object()).images
    assert set(image.variables) == {Variable("counter", 4, constant=False), Variable("table", 16, constant=True)}


def test_several_metadata_notes(tmp_path):
    check(
        tool("ld.lld-22"),
        "-shared",
        "--lto-partitions=3",
        compiled(22, "gfx906", *BARE, "-emit-llvm"),
        "-o",
        tmp_path / "k",
    )
    assert (tmp_path / "k").read_bytes().count(b"amdhsa.kernels") == 3
    (image,) = images_in(tmp_path / "k")
    assert (image.kernel_count, set(image.symbols)) == (3, SYMBOLS)


def test_code_object_without_sections(tmp_path):
    check(tool("llvm-objcopy-22"), "--strip-sections", compiled(22, "gfx906", *BARE), tmp_path / "k")
    data = (tmp_path / "k").read_bytes()
    assert set(parse(data).images[0].symbols) == SYMBOLS
    assert image_size(strict_reader(data)) == len(data)


@pytest.mark.parametrize(
    ("clang", "flags", "environment", "start"),
    [
        (15, [], [], b"__CLANG"),
        (19, [], [], b"__CLANG"),
        (22, [], [], b"__CLANG"),
        (19, ["--offload-compress"], [], b"CCOB\2\0\1"),
        (22, ["--offload-compress"], ["COMPRESSED_BUNDLE_FORMAT_VERSION=2"], b"CCOB\2\0\1"),
        (22, ["--offload-compress"], [], b"CCOB\3\0\1"),
    ],
)
def test_bundles_equal_the_bundlers(clang, flags, environment, start, tmp_path):
    path = compiled(clang, TWO_TARGETS, DEVICE_ONLY, *flags, environment=environment)
    data = path.read_bytes()
    assert data.startswith(start)
    assert image_size(strict_reader(data)) == len(data)
    expected = {target: samples.unbundled(path, target, tmp_path, clang) for target in TWO_TARGETS.split()}
    assert {image.target: image.data for image in parse(memoryview(data)).images} == expected


@pytest.mark.parametrize("method", [ZLIB, ZSTD])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_compressed_bundles_that_no_compiler_writes(version, method, tmp_path):
    data = samples.compressed(compiled(22, TWO_TARGETS, DEVICE_ONLY).read_bytes(), version, method)
    (tmp_path / "bundle").write_bytes(data)
    assert parse(data).select("gfx906").data == samples.unbundled(tmp_path / "bundle", "gfx906", tmp_path)
    assert image_size(strict_reader(data)) == len(data)


@pytest.mark.parametrize("method", [ZLIB, ZSTD])
def test_large_compressed_bundles_are_read_in_any_order(method, monkeypatch):
    monkeypatch.setattr("interpose.binaries.compression._CHUNK_SIZE", 1000)
    binary = parse(samples.compressed(samples.bundle_of("gfx900", "gfx906", "gfx908", "gfx90a"), 3, method))
    assert [image.data for image in reversed(binary.images)] == [samples.code_object()] * 4


@pytest.mark.parametrize(
    "link", [["gcc", "-shared"], ["gcc", "-nostdlib", "-Wl,--unresolved-symbols=ignore-all"], ["ar"]]
)
def test_host_files_with_a_bundle_from_each_compiler(link, tmp_path):
    objects = [compiled(15, "gfx906"), compiled(19, "gfx908", "--offload-compress"), compiled(22, "gfx942")]
    output = tmp_path / "linked"
    if link == ["ar"]:
        check(tool("ar"), "q", output, samples.SOURCE, *objects)
    else:
        check(*link, "-Wl,--allow-multiple-definition", *objects, "-o", output)
    binaries = inspect(output)
    assert [binary.targets for binary in binaries] == [("gfx906",), ("gfx908",), ("gfx942",)]
    assert [set(binary.images[0].symbols) for binary in binaries] == [SYMBOLS] * 3
    assert [output.read_bytes()[binary.offset :][:4] for binary in binaries] == [b"__CL", b"CCOB", b"__CL"]


@pytest.mark.parametrize("padding", [3, (4 << 20) - 2])  # the second lies across two reads
def test_code_object_in_an_array_of_bytes(padding, tmp_path):
    array = bytes(padding) + samples.code_object() + b"\x7fELF\2\1"
    found = images_in(samples.host_object(tmp_path, {".rodata.code": array}))
    assert [(image.target, image.data) for image in found] == [("gfx906", samples.code_object())]


def test_a_magic_inside_an_entry_starts_no_bundle(tmp_path):
    outer = samples.bundle({"hip-amdgcn-amd-amdhsa--gfx906": samples.code_object() + samples.bundle_of("gfx908")})
    assert [binary.targets for binary in inspect(samples.host_object(tmp_path, {".hip_fatbin": outer}))] == [
        ("gfx906",)
    ]


@pytest.mark.parametrize(
    ("clang", "target", "flags", "container", "kind"),
    [
        (19, "gfx906", ["-fgpu-rdc"], "bundle", "bitcode"),
        (22, "gfx906", ["-fgpu-rdc", "--offload-new-driver"], "offload binary", "bitcode"),
        (22, "amdgcnspirv", ["-use-spirv-backend"], "bundle", "spirv"),
    ],
)
def test_code_that_is_not_yet_compiled_is_listed_as_such(clang, target, flags, container, kind):
    (binary,) = inspect(compiled(clang, target, *flags))
    (image,) = binary.images
    assert (binary.container, image.target, image.format) == (container, target, kind)
    assert (image.kernel_count, image.kernels, image.variables) == (None, (), ())


def test_offload_binaries(tmp_path):
    code = compiled(22, "gfx906", *BARE)
    entries = [("amdgcn-amd-amdhsa", "gfx906"), ("nvptx64-nvidia-cuda", "sm_80"), ("amdgcn-amd-amdhsa", "gfx908")]
    options = [f"--image=file={code},triple={triple},arch={arch},kind=hip" for triple, arch in entries]
    check(tool("llvm-offload-binary-22"), *options, "-o", tmp_path / "v1")
    (tmp_path / "v2").write_bytes(samples.offload_binary_v2({"gfx906": code.read_bytes(), "gfx908": code.read_bytes()}))
    for name in ("v1", "v2"):
        found = [(image.target, image.data) for image in images_in(tmp_path / name)]
        assert found == [("gfx906", code.read_bytes()), ("gfx908", code.read_bytes())]


@pytest.mark.parametrize(
    ("identifier", "targets"),
    [
        ("hipv4-amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-", ("gfx90a:sramecc+:xnack-",)),
        ("hipv4-amdgcn-amd-amdhsa-unknown-gfx1100", ("gfx1100",)),
        ("hip-amdgcn-amd-amdhsa-gfx906", ("gfx906",)),
        ("hcc-amdgcn-amd-amdhsa--gfx803\0", ("gfx803",)),
        ("hipv4-amdgcn-amd-amdhsa--gfx10-3-generic", ("gfx10-3-generic",)),
        ("hip-spirv64-amd-amdhsa-unknown-amdgcnspirv", ("amdgcnspirv",)),
        ("host-x86_64-unknown-linux-gnu-", ()),
        ("openmp-amdgcn-amd-amdhsa--gfx906", ()),
    ],
)
def test_entry_ids(identifier, targets):
    assert parse(samples.bundle({identifier: samples.code_object()})).targets == targets


@pytest.mark.parametrize(
    ("targets", "device", "chosen"),
    [
        ("gfx90a:xnack+ gfx90a:xnack-", "gfx90a:sramecc+:xnack-", "gfx90a:xnack-"),
        ("gfx90a:sramecc-:xnack-", "gfx90a:sramecc+:xnack-", None),
        ("gfx90a gfx90a:xnack-", "amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-", "gfx90a"),
        ("amdgcnspirv gfx11-generic gfx1100", "gfx1100", "gfx1100"),
        ("amdgcnspirv gfx11-generic gfx1100", "gfx1151", "gfx11-generic"),
        ("amdgcnspirv gfx11-generic gfx1100", "gfx1200", "amdgcnspirv"),
        ("gfx9-generic gfx9-4-generic", "gfx90a", None),
        ("gfx9-4-generic:xnack+", "gfx942:sramecc+:xnack-", None),
        ("gfx1030", "gfx103", None),
        ("amdgcnspirv", "Ascend910B1", None),
    ],
)
def test_choice_of_entry(targets, device, chosen):
    image = parse(samples.bundle_of(*targets.split())).select(device)
    assert (image and image.target) == chosen


@pytest.mark.parametrize("scheme", ["none", "zstd-per-kernel"])
def test_kpack(scheme, tmp_path, monkeypatch):
    old, new = samples.code_object("gfx906"), samples.code_object("gfx942")
    reference = msgpack.packb({"kernel_name": "lib/a.so", "kpack_search_paths": ["../.kpack/a_@GFXARCH@.kpack"]})
    for folder in ("lib", ".kpack"):
        (tmp_path / folder).mkdir()
    library = samples.host_object(tmp_path / "lib", {".rocm_kpack_ref": reference})
    with pytest.raises(FormatError, match=r"none is at .*/\.kpack/a_@GFXARCH@\.kpack; install"):
        inspect(library)

    archives = {
        "gfx906": {("lib/a.so#0", "gfx906"): old, ("lib/a.so#1", "gfx906"): old, ("lib/b.so#0", "gfx906"): old},
        "gfx942": {("lib/a.so#1", "gfx942"): old},
        "gfx942:xnack-": {("lib/a.so#1", "gfx942:xnack-"): new},
    }
    for target, contents in archives.items():
        (tmp_path / f".kpack/a_{target}.kpack").write_bytes(samples.kpack(contents, scheme))
    assert [len(binary.targets) for binary in inspect(library)] == [1, 3]
    assert [image.data for image in images_in(tmp_path / ".kpack/a_gfx906.kpack")] == [old] * 3
    assert parse_kpack(strict_reader(reference), library, 1).select("gfx942:sramecc+:xnack-").data == new
    monkeypatch.setenv("ROCM_KPACK_PATH", str(tmp_path / ".kpack/a_gfx906.kpack"))
    assert parse_kpack(strict_reader(reference), library, 1).targets == ("gfx906",)


def test_nothing_is_decoded_before_it_is_asked_for():
    broken = b"\x7fELF" + b"\xff" * 100
    entries = {"hip-amdgcn-amd-amdhsa--gfx900": broken, "hip-amdgcn-amd-amdhsa--gfx906": samples.code_object()}
    assert parse(samples.bundle(entries)).select("gfx906").kernel("plain").shared_memory == 256
    binary = parse(samples.compressed(samples.bundle(entries), 3, ZSTD)[:32].ljust(9000, b"x"))
    with pytest.raises(FormatError, match="corrupt zstd data"):
        binary.select("gfx906")


def test_a_first_launch_imports_no_heavy_package():
    script = (
        "import sys; from interpose.binaries import parse\n"
        "parse(open(sys.argv[1], 'rb').read()).select('gfx906').kernel('plain'); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script, compiled(22, TWO_TARGETS, DEVICE_ONLY)], text=True)
    assert set(modules.split()) & {"msgpack", "numpy", "elftools", "rich", "zstandard"} == {"msgpack"}
