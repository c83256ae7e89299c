"""What interpose learns from unmodified PyTorch, on the pooled device "hipdev" and in the oldest supported version."""

import json
import re

import numpy
import pytest

import interpose
from tests.bed import hip, hip_clients, product, pythons
from tests.bed.cache import check, tool
from tests.bed.hip_clients import PROGRAMS

CHECKS = ("--check", "races,nan,bounds,pointers")
NOTE = """
@interpose.on_launch
def note(launch):
    fields = ("dtype", "shape", "strides", "size", "size_source", "role")
    buffers = [buffer for argument in launch.args for buffer in argument.buffers]
    facts = {name: getattr(launch, name) for name in ("operator", "module", "backward")}
    facts["buffers"] = [{name: getattr(buffer, name) for name in fields} for buffer in buffers]
    if launch.kernel.label == "stamp":
        launch.report(str(int(launch.args[2].typed)))
    launch.annotate("launch", facts)
"""


def run(folder, script, *flags, arguments=(), python="python", **options):
    variables = hip_clients.environment() | {"STAMP_LIBRARY": str(hip.program(PROGRAMS / "stamp.hip", "-shared"))}
    result = product.run(folder, [python, PROGRAMS / script, *arguments], *flags, env=variables, **options)
    assert result.returncode == 0, result.stderr
    return result


def warnings(result):
    return [event["message"] for event in result.events("warning")]


@pytest.fixture(scope="module", params=["newest", "oldest"])
def places(request, tmp_path_factory):
    """By scene: pairs of what the program says of a launch, and what interpose does."""
    python, device = ("python", "hipdev") if request.param == "newest" else (pythons.with_old_torch(), "cpu")
    result = run(tmp_path_factory.mktemp("places"), "torch_places.py", arguments=[device], python=python, hook=NOTE)
    assert warnings(result) == []
    truth, notes = json.loads(result.stdout), {note["launch"]: note["value"] for note in result.events("annotation")}
    scenes = {}
    for wanted, finding in zip(truth, result.events("finding"), strict=True):
        found = finding | notes[finding["launch"]]["buffers"][0]
        scenes.setdefault(wanted.pop("scene"), []).append((wanted, {name: found[name] for name in wanted}))
    return scenes


@pytest.mark.parametrize("scene", ["modules", "no_grad", "checkpoint", "outside", "threads", "tensors"])
def test_a_launch_is_described_as_pytorch_describes_it(places, scene):
    wanted, found = zip(*places[scene], strict=True)
    assert found == wanted


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    config = '[[hook]]\nuse = "dump"\noperator = "mm"\nmodule = "layers.0"\ncount = "all"'
    return run(tmp_path_factory.mktemp("training"), "torch_training.py", *CHECKS, "--poison", hook=NOTE, config=config)


def tensor(shape, role, strides=None):
    size = 4 * int(numpy.prod(shape))
    return {"dtype": "float32", "shape": shape, "strides": strides, "size": size, "size_source": "tensor", "role": role}


def test_operators_have_their_inputs_and_outputs(training):
    launches = training.notes["launch"]
    buffers = [
        tensor([8, 40], "output"),
        tensor([8, 24], "input"),
        tensor([24, 40], "input", [1, 24]),
        tensor([40], "input"),
    ]
    assert {"operator": "aten::addmm", "module": "layers.0", "backward": False, "buffers": buffers} in launches
    buffers = [tensor([5, 40], "output"), tensor([5, 8], "input", [1, 5]), tensor([8, 40], "input")]
    assert {"operator": "aten::mm", "module": "layers.1", "backward": True, "buffers": buffers} in launches
    assert {buffer["size_source"] for launch in launches for buffer in launch["buffers"]} == {"tensor"}
    # The engine itself adds up the gradients of a tensor that is used three times.
    assert ("Model", True) in {(each["module"], each["backward"]) for each in launches if "add" in each["operator"]}


def test_a_dump_holds_the_tensors_and_replays(training):
    first, _ = training.dumps
    manifest = product.manifest(first)
    assert (manifest["operator"], manifest["module"], manifest["backward"]) == ("aten::mm", "layers.0", True)
    file, line = manifest["forward_line"].split(":")
    assert (
        file.endswith("torch_training.py")
        and "layers[0](x)" in (PROGRAMS / file).read_text().splitlines()[int(line) - 1]
    )
    assert sum(buffer["size"] for buffer in manifest["buffers"]) == 4 * (40 * 24 + 40 * 8 + 8 * 24)
    dump = interpose.open(first)
    numpy.testing.assert_allclose(dump.array(0, after=True), dump.array(1) @ dump.array(2), atol=1e-6)
    replay = product.command("replay", first, env=hip_clients.environment())
    assert replay.returncode == 0, replay.stdout + replay.stderr


def test_training_gets_no_finding(training):
    assert training.stdout.startswith("weights") and (training.events("finding"), warnings(training)) == ([], [])


def test_correct_programs_are_undisturbed_and_get_no_finding(tmp_path):
    """They share one process, since importing PyTorch takes longer than any of them."""
    scripts = [str(PROGRAMS / f"torch_{name}.py") for name in ("operators", "compiled", "triton")]
    text = f"import runpy, sys\nsys.path.append({str(PROGRAMS)!r})\nfor each in {scripts}: runpy.run_path(each)"
    (tmp_path / "all.py").write_text(text)
    result = run(tmp_path, tmp_path / "all.py", *CHECKS, "--poison")
    assert "fallback\n1 [[[40], [8, 24], [24, 40]]]\nsoftmax" in result.stdout
    assert (result.events("finding"), warnings(result)) == ([], [])


def test_an_operator_does_not_wait_for_a_gil_whose_holder_waits_for_it(tmp_path):
    check(tool("gcc"), "-shared", "-fPIC", PROGRAMS / "locking.c", "-o", tmp_path / "locking.so")
    result = run(tmp_path, "torch_locking.py", arguments=[tmp_path / "locking.so"], hook=NOTE)
    assert (result.stdout, result.notes["launch"][-1]["module"]) == ("0\n", "Later")


def test_the_pool_behaves_as_pytorchs_own_and_no_frameworks_asks_nothing(tmp_path):
    hook = """
    interpose.on_launch(print)

    @interpose.on_allocate
    def note(call):
        call.count(f"loaded: {'libinterpose_pytorch' in open('/proc/self/maps').read()}")
    """
    result = run(tmp_path, "torch_pool.py", "--no-frameworks", hook=hook)
    assert list(result.events("counts")[-1]["counts"]) == ["loaded: False"]
    assert json.loads(result.stdout) == {
        "offsets": [4096, 4608],
        "offset after merging": 0,
        "another stream has its own segment": True,
        "offset after record_stream": 0,
        "reserved MiB": 24,
        "reserved MiB after empty_cache": 2,
        "allocated": 512,
    }


def test_faults_inside_the_pool(tmp_path):
    result = run(tmp_path, "torch_faults.py", *CHECKS, "--poison")
    *findings, backward = result.events("finding")
    scenes = [next(frame["function"] for frame in each["stack"] if frame["line"]) for each in findings]
    assert list(zip(scenes, (each["hook"] for each in findings), strict=True)) == [
        ("into_padding", "bounds"),
        ("into_a_neighbour", "bounds"),
        *[("after_a_free", "pointers")] * 2,
        ("unwritten", "nan"),
        ("in_a_graph", "nan"),
        ("in_a_stale_graph", "pointers"),
    ]
    padding, neighbour, freed, _, unwritten, graph, stale = (each["message"] for each in findings)
    assert re.search(r"freed at \S+ in in_a_stale_graph, after the capture at \S+ in in_a_stale_graph", stale)
    assert "up to 16 bytes past the end of its float32[240] tensor" in padding and "it hit" not in padding
    assert re.search(
        r"up to 12 bytes past .* float32\[128\] .* it hit block\d+ \(float32\[4, 32\], 512 bytes\)", neighbour
    )
    assert re.search(r"offset 0 of block\d+ \(float32\[5, 7\], 140 bytes\), which went back to the pool$", freed)
    assert "never-written" in unwritten
    assert "float32[3, 4] got 12 NaN" in graph and "(aten::log, in Logarithm): in graph launch #" in result.stderr
    assert (backward["operator"], backward["backward"]) == ("aten::div", True)
    assert re.search(
        r"\(aten::div, backward\): .* got 6 NaN(.*\n)+.*forward from .*torch_faults.py:\d+\n", result.stderr
    )
    assert ["may only mark that end" in warning for warning in warnings(result)] == [True]
    assert "bounds: launch #3 of hipdev::elementwise_kernel<hipdev::Add> (aten::add): " in result.stderr
