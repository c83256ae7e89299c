"""Vendors' binaries. The counts were taken with LLVM's tools."""

import json
import re
from collections import Counter

import pytest
from elftools.elf.elffile import ELFFile

from interpose.binaries import demangle, find_description, image_size, inspect, parse
from tests.bed import corpus
from tests.bed.cache import check, tool
from tests.integration.binaries.samples import ascend_file, images_in, strict_reader, unbundled

JAX, PENNYLANE = "jax-rocm7-plugin", "pennylane-lightning-amdgpu"


def library(package, pattern):
    return corpus.files(package, pattern)[0] if package else corpus.rocrand()


@pytest.mark.parametrize(
    ("package", "pattern", "counts"),
    [
        (JAX, "_prng.so", (1, 27, 27, 1)),
        (JAX, "_solver.so", (2, 54, 351, 13)),
        (JAX, "_linalg.so", (1, 27, 189, 7)),
        (PENNYLANE, "lightning_amdgpu_ops*.so", (15, 15, 352, 344)),
        (PENNYLANE, "liblightning_kokkos_catalyst.so", (15, 15, 174, 166)),
        (None, "rocRAND", (1, 7, 560, 80)),
    ],
)
def test_counts_of_bundles_images_kernels_and_names(package, pattern, counts):
    binaries = inspect(library(package, pattern))
    images = [image for binary in binaries for image in binary.images]
    kernels = [kernel for image in images for kernel in image.kernels]
    assert (len(binaries), len(images), len(kernels), len({kernel.symbol for kernel in kernels})) == counts
    assert sum(image.kernel_count for image in images) == len(kernels)
    assert all(parameter.type_name for kernel in kernels for parameter in kernel.parameters)


@pytest.mark.parametrize(
    ("package", "pattern", "target", "clang"),
    [(JAX, "_linalg.so", "gfx942", 22), (None, "rocRAND", "gfx90a:xnack-", 15)],
)
def test_bytes_equal_the_bundlers(package, pattern, target, clang, tmp_path):
    path = library(package, pattern)
    with path.open("rb") as file:
        (tmp_path / "section").write_bytes(ELFFile(file).get_section_by_name(".hip_fatbin").data())
    assert inspect(path)[0].select(target).data == unbundled(tmp_path / "section", target, tmp_path, clang)


def test_layouts_and_registers_equal_readelfs(tmp_path):
    image = inspect(corpus.rocrand())[0].select("gfx1030")
    (tmp_path / "code").write_bytes(image.data)
    notes = check(tool("llvm-readelf-22"), "--notes", tmp_path / "code")

    def column(key):
        return [int(value) for value in re.findall(rf" \.{key}: +(\d+)", notes)]

    parameters = [parameter for kernel in image.kernels for parameter in kernel.parameters + kernel.hidden]
    assert [parameter.offset for parameter in parameters] == column("offset")
    assert [parameter.size for parameter in parameters] == column("size")
    assert [kernel.vector_registers for kernel in image.kernels] == column("vgpr_count")
    assert [kernel.shared_memory for kernel in image.kernels] == column("group_segment_fixed_size")


def test_demangled_names_equal_cxxfilts():
    symbols = [symbol for image in images_in(corpus.package(PENNYLANE)) for symbol in image.symbols]
    expected = check(tool("c++filt"), "--no-verbose", input="\n".join(symbols)).splitlines()
    assert [demangle(symbol) for symbol in symbols] == expected


def test_target_in_the_flags_is_the_target_of_the_entry():
    for image in images_in(library(JAX, "_prng.so")) + images_in(corpus.rocrand()):
        unnamed = image.data.replace(b"amdhsa.target", b"amdhsa.xxxxxx")
        assert parse(unnamed).targets == (image.target,)


def test_mx_driving_agrees_with_its_descriptions():
    binaries = inspect(corpus.package("mx-driving"))
    assert Counter(binary.targets[0] for binary in binaries) == {
        "ascend910b": 130,
        "ascend910_93": 130,
        "ascend310p": 5,
    }
    functions = 0
    for binary in binaries:
        description = json.loads(binary.path.with_suffix(".json").read_text())
        tensors = description["supportInfo"]["inputs"] + description["supportInfo"]["outputs"]
        (image,) = binary.images
        assert set(image.symbols) == {entry["kernelName"] for entry in description["kernelList"]}
        assert image_size(strict_reader(image.data)) == binary.path.stat().st_size
        functions += len(set(re.findall(rb"\0(\w+_[0-9a-f]{32}_\d+(?:_mix_ai[cv])?)(?=\0)", image.data)))
        for kernel in image.kernels:
            assert kernel.name == description["kernelName"]
            assert [(p.name, p.dtype) for p in kernel.parameters if p.name] == [
                (t["name"], t["dtype"]) for t in tensors
            ]
            assert kernel.argument_size == (None if image.target == "ascend310p" else 8 * len(kernel.parameters))
            assert kernel.needs_sync_slot == (kernel.parameters[0].kind == "ffts")
    assert functions == 490
    assert sum(binary.images[0].kernel_count for binary in binaries) == 446  # mix halves count once


def test_ops_rec_libraries_embed_the_kernel_files_and_their_descriptions():
    kernel_files = {image.code_hash: image for path in corpus.files("ops-rec", "*.o") for image in images_in(path)}
    libraries = corpus.files("ops-rec", "libcust_opapi.so")
    assert [len(inspect(path)) for path in libraries] == [2] * 6
    for image in (image for path in libraries for image in images_in(path)):
        assert image.kernels == kernel_files[image.code_hash].kernels
        assert image.magic == kernel_files[image.code_hash].magic


def test_a_wheel_reads_as_its_folder_does():
    def summary(path):
        return sorted((image.target, image.code_hash, repr(image.kernels)) for image in images_in(path))

    assert summary(corpus.wheel_file("ops-rec")) == summary(corpus.package("ops-rec"))
    assert len(summary(corpus.wheel_file("ops-rec"))) == 18


def test_an_image_from_memory_finds_its_description(monkeypatch):
    path = ascend_file("LnMul")
    (image,) = parse(path.read_bytes()).images
    assert image.kernels[0].parameters[0].name is None
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", f"/absent:{path.parents[6]}")
    assert find_description(image).kernels[0].parameters[0].name == "inputXGm"
    assert find_description(image, [path.parents[8]]).magic == 0x41415246
    (rebuilt,) = parse(path.read_bytes() + b"\0").images
    assert find_description(rebuilt) is rebuilt
