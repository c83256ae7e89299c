"""Tracing and dumping real programs, and loading code in each of its forms."""

import io
import json
import signal
import sys

import numpy
from elftools.elf.elffile import ELFFile

from interpose import binaries
from interpose.binaries.elf import SHT_NOTE
from tests.bed import corpus, hip, product
from tests.bed.cache import check, tool
from tests.integration.hip.bench import BUMP, MIDDLE, NEW, OLD, Bench, assert_same_launches, code, kernels

SAXPY_RESULT = f"sum {2 * sum(range(250)) + 256}"
LOADS = """
@interpose.on_load
def loaded(binary):
    print("on_load", binary.container, binary.path, *(f"{image.target}={image.code_hash}" for image in binary.images))
"""


def loads(outcome):
    return [line.split()[1:] for line in outcome.stderr.splitlines() if line.startswith("on_load")]


def image_in(path):
    ((image,),) = (binary.images for binary in binaries.inspect(path))
    return image


def test_rocrand_is_traced_as_it_is_submitted_and_each_kernel_is_dumped(every_bench):
    outcome = every_bench.run([hip.program(hip.APPS / "rocrand.cpp", "-lrocrand")], "--trace", "--dump", "*")
    trace = product.command("trace", outcome.folder, "--format", "jsonl").stdout
    launches = list(map(json.loads, trace.splitlines()))
    assert len(launches) > 10
    assert any(argument["size"] > 8 for launch in launches for argument in launch["args"])
    assert_same_launches(launches, outcome.packets)

    declared = binaries.inspect(corpus.rocrand())[0].select("gfx90a:sramecc+:xnack-")
    firsts = {launch["kernel"]: launch for launch in reversed(launches)}
    manifests = list(map(product.manifest, outcome.dumps))
    assert sorted(manifest["kernel"] for manifest in manifests) == sorted(firsts)
    for dump, manifest in zip(outcome.dumps, manifests, strict=True):
        launch = firsts[manifest["kernel"]]
        assert len(launch["args"]) == len(declared.kernel(launch["kernel"]).parameters)
        assert [arg["hex"] for arg in manifest["args"]] == [arg["hex"] for arg in launch["args"]]
        assert (dump / manifest["code"]).read_bytes() == declared.data
        assert manifest["buffers"]


def test_an_in_place_kernels_dump_has_its_bytes_from_before_and_after(bench):
    # The second launch's input is still on its way when the launch is made.
    config = '[[hook]]\nuse = "dump"\nkernel = "scale"\ncount = "all"'
    outcome = bench.watched([hip.program(hip.APPS / "scenarios.hip"), "in-place", "earlier-work"], config=config)
    assert len(outcome.dumps) == 2
    for dump in outcome.dumps:
        (buffer,) = (each for each in product.manifest(dump)["buffers"] if each["size_source"] != "variable")
        assert numpy.fromfile(dump / buffer["before"], "f4").tolist() == list(range(256))
        assert numpy.fromfile(dump / buffer["after"], "f4").tolist() == list(range(0, 512, 2))


def test_load_hooks_get_the_images_during_the_load_and_only_for_code_in_use(bench):
    outcome = bench.watched("resources modules", hook=LOADS)
    original, fixed = (f"gfx90a={image_in(path).code_hash}" for path in (code(), code("FIXED")))
    # The program's own library is registered too, but none of its kernels is launched.
    assert loads(outcome) == [
        ["bundle", str(code()), original],
        ["bundle", "None", fixed],
        ["bundle", "None", original],
    ]
    assert f"before the load\non_load bundle None {fixed}\nafter the load\n" in outcome.stderr


def test_only_bundles_whose_kernels_are_launched_are_decoded(new_bench):
    spy = """
        from interpose import binaries
        parse = binaries.parse_pointer
        binaries.parse_pointer = lambda read, path: print("decoding", path) or parse(read, path)
        interpose.on_load(lambda binary: None)
    """
    preloads = f"{hip.standin()} {corpus.rocrand()}"
    outcome = new_bench.watched("resources one-symbol", hook=spy, env={"LD_PRELOAD": preloads})
    assert outcome.stderr == f"decoding {kernels()}\n"
    assert [path.read_bytes() for path in outcome.folder.glob("*/code/*")] == [image_in(kernels()).data]


def test_a_compressed_bundle_from_a_real_bundler(new_bench, tmp_path):
    image = image_in(hip.code_object(hip.APPS / "module_kernels.hip"))
    (tmp_path / "bare").write_bytes(image.data)
    entries = "--targets=host-x86_64-unknown-linux,hipv4-amdgcn-amd-amdhsa--gfx90a"
    files = ["--input=/dev/null", f"--input={tmp_path}/bare", f"--output={tmp_path}/packed"]
    check(tool("clang-offload-bundler-19"), "--type=o", "--compress", entries, *files)
    assert (tmp_path / "packed").read_bytes().startswith(b"CCOB")

    config = '[[hook]]\nuse = "dump"'
    outcome = new_bench.watched(
        [hip.program(hip.APPS / "module.cpp"), "packed", "data", "extra"], hook=LOADS, config=config
    )
    assert outcome.lines == [SAXPY_RESULT]
    assert [load[-1] for load in loads(outcome)] == [f"gfx90a={image.code_hash}"]
    outcome.assert_trace_equals_packets()
    (dump,) = outcome.dumps
    assert (dump / product.manifest(dump)["code"]).read_bytes() == image.data


def test_a_code_object_that_we_cannot_read_is_recorded_by_name_with_the_reason(bench, tmp_path):
    # The compiler's comment now claims to be notes. The runtime never looks at it.
    data = bytearray(image_in(code()).data)
    elf = ELFFile(io.BytesIO(data))
    data[elf["e_shoff"] + elf["e_shentsize"] * elf.get_section_index(".comment") + 4] = SHT_NOTE
    (tmp_path / "odd").write_bytes(data)
    outcome = bench.run("resources one-module", "--print", "bump", env={"BUMP_CODE": "odd"})
    assert [launch["kernel"] for launch in outcome.launches] == [BUMP] == [each["kernel"] for each in outcome.packets]
    (kernel,) = outcome.events("kernel")
    assert "a note's owner needs" in kernel["problem"]
    assert kernel["problem"] in outcome.stderr


def lacking(what):
    return f"interpose: {what} has code for gfx90a, but this device is gfx1030: build it with --offload-arch=gfx1030"


def test_a_launch_without_code_for_the_device_is_explained(every_bench):
    # HIP 5 aborts as soon as it starts, in a call that we do not intercept. HIP 7 crashes in the launch.
    status = {OLD: -signal.SIGABRT, MIDDLE: 0, NEW: -signal.SIGSEGV}[every_bench.version]
    outcome = every_bench.run("resources one-symbol", isa="gfx1030", status=status)
    assert outcome.messages.count(lacking(kernels())) == 1
    assert outcome.lines == (["launch gave 98"] if every_bench.version == MIDDLE else [])


def test_a_load_without_code_for_the_device_is_explained(bench):
    path = hip.code_object(hip.APPS / "module_kernels.hip")
    # HIP 5 and 6 abort on a file, and HIP 7 returns an error. For code in memory, see below.
    status = 1 if bench.version == NEW else -signal.SIGABRT
    outcome = bench.run([hip.program(hip.APPS / "module.cpp"), path, "file"], isa="gfx1030", status=status)
    assert outcome.messages.count(lacking(path)) == 1


def test_a_library_that_hip_5_aborts_on_when_it_is_opened_is_named(tmp_path):
    script = f"import ctypes; ctypes.CDLL('libamdhip64.so').hipInit(0); ctypes.CDLL('{kernels()}')"
    outcome = Bench(tmp_path, OLD).watched([sys.executable, "-c", script], isa="gfx1030", status=-signal.SIGABRT)
    assert outcome.messages == [lacking(kernels())]


def test_explaining_a_failed_load_leaves_its_error_in_place(new_bench, tmp_path):
    (tmp_path / "bare").write_bytes(image_in(code()).data)
    outcome = new_bench.watched("resources one-module", isa="gfx1030", env={"BUMP_CODE": "bare"})
    assert outcome.lines == ["load failed with 209"]
    assert outcome.messages == [lacking("code in memory")]
