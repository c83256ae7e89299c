"""Tensors inside a pool: neighbours are no difference, and strided views keep their shape."""

import json
import shutil

import numpy
import pytest
import safetensors.numpy

import interpose
from tests.bed import hip, product
from tests.integration.dumps.tools import APPS, RAMP, offline, on_hip, replays


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, program = tmp_path_factory.mktemp("pools"), hip.program(APPS / "pooled.hip")
    cases = {"good": ("7", "2"), "other neighbours": ("9", "2"), "bad": ("9", "nan")}
    flags = ("--dump", "*", "--digest", "*", "--trace")
    return {name: product.run(folder, [program, *words], *flags, env=on_hip()) for name, words in cases.items()}


def without_digests(run, folder):
    shutil.copytree(run.folder, folder)
    for events in folder.glob("*/events.jsonl"):
        events.write_text("".join(line for line in events.open() if '"annotation"' not in line))
    return folder


def test_other_neighbours_are_no_difference(runs, tmp_path):
    a, b = runs["good"], runs["other neighbours"]
    outcome = offline("diff", a.dumps[0], b.dumps[0])
    assert outcome.status == 0
    assert "arg0 differs before the launch from [256] on, but its size is unknown" in outcome.stdout
    assert offline("diff", a.folder, b.folder).status == 0
    assert offline("diff", without_digests(a, tmp_path / "a"), without_digests(b, tmp_path / "b")).status == 0


def test_diff_leads_with_what_the_kernel_wrote(runs):
    lines = offline("diff", runs["good"].dumps[0], runs["bad"].dumps[0]).stdout.splitlines()
    assert lines[2] == "outputs:"
    assert lines[3].startswith("  arg1: 8 of 512 float32 elements differ, the first at [248]")
    assert lines[4] == f"    |{'.' * 31}#{'.' * 32}|  a mark is 8 elements: # all differ, + some"
    assert lines[5] == "inputs:"
    assert lines[6].startswith("  arg2: ")  # its first element is surely its own

    [first] = offline("diff", runs["good"].folder, runs["bad"].folder, "--json").report["first_differences"]
    assert [(each["what"], each["name"]) for each in first["differences"]] == [("output", "arg1")]
    assert (first["inputs_equal"], first["exact_sizes"]) == (None, True)


def test_a_strided_view_keeps_its_shape_everywhere(runs, tmp_path):
    dump = shutil.copytree(runs["bad"].dumps[0], tmp_path / "dump")
    manifest = product.manifest(dump)
    manifest["pointers"][1] |= {"size": 4 * 252, "size_source": "tensor", "shape": [12, 16], "strides": [1, 16]}
    (dump / "manifest.json").write_text(json.dumps(manifest))
    expected = numpy.where(RAMP < 248, 2 * RAMP, numpy.nan).reshape(16, 16)[:, :12].T

    numpy.testing.assert_array_equal(interpose.open(dump).array(1, after=True), expected)
    assert offline("export", dump, "--format", "safetensors", "-o", tmp_path / "out").status == 0
    numpy.testing.assert_array_equal(safetensors.numpy.load_file(tmp_path / "out/after.safetensors")["arg1"], expected)
    shown = offline("show", dump).stdout
    assert "arg1: float32[12, 16] with strides [1, 16]" in shown
    assert "NaN 4 " in shown
    assert f"row 8  |{'.' * 15}#|" in shown
    assert replays(on_hip(), dump)[0].report["equal"]
