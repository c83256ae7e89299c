import pytest

from interpose.compare import run_diff
from interpose.runs.process import read_processes
from tests.bed.run_writer import INTEGER, POINTER, ProcessWriter, words

BASES = (0x7F00_0000_0000, 0x7E12_3400_0000)
PARAMETERS = [{**POINTER, "offset": 0, "name": "x"}, {**INTEGER, "offset": 8, "name": "n"}]


def compare(tmp_path, build, a, b, **description):
    runs = []
    for base, variant in zip(BASES, (a, b), strict=True):
        process = ProcessWriter(tmp_path / hex(base), **description)
        build(process, process.allocate(base, 4096), variant)
        runs.append(read_processes(process.save()))
    return run_diff.compare(*runs)


def named_launches(process, buffer, names):
    kernels = {name: process.kernel(name, PARAMETERS) for name in sorted(set(names.lower()))}
    for name in names:
        process.launch(kernels[name.lower()], words(buffer, name.isupper())[:12])


def differences(report):
    return [tuple(each.values()) for first in report["first_differences"] for each in first["differences"]]


def test_addresses_and_the_order_between_kernels_are_no_difference(tmp_path):
    report = compare(tmp_path, named_launches, "abab", "aabb")
    assert (report["equal"], report["compared"]) == (True, 4)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("abab", "abaB", ("b", 1, 3, 3)),
        ("abca", "abA", ("c", 0, 2, None)),
        ("aba", "abcA", ("c", 0, None, 2)),
        ("ab", "abb", ("b", 1, None, 2)),
        ("a", "", ("a", 0, 0, None)),
    ],
)
def test_the_first_launch_that_differs_or_is_missing(tmp_path, a, b, expected):
    [first] = compare(tmp_path, named_launches, a, b)["first_differences"]
    assert (first["name"], first["occurrence"], *(first[side] and first[side]["index"] for side in "ab")) == expected


def test_rings_that_dropped_different_amounts_still_align(tmp_path):
    def build(process, buffer, waits):
        kernel = process.kernel("k", PARAMETERS)
        for number in range(200):
            process.launch(kernel, words(buffer, number)[:12])
            for _ in range(waits):
                process.wait()

    report = compare(tmp_path, build, 0, 3)
    assert report["equal"] and report["compared"] > 10 and report["compared"] + report["dropped"] == 200
    assert "--trace" in run_diff.render(report)


def test_an_offset_or_a_null_is_a_difference(tmp_path):
    def build(process, buffer, offset):
        process.launch(process.kernel("k", PARAMETERS[:1]), words(0 if offset is None else buffer + offset))

    assert differences(compare(tmp_path / "a", build, 0, 4)) == [("argument", "x", "alloc1+0", "alloc1+4")]
    assert differences(compare(tmp_path / "b", build, 0, None)) == [("argument", "x", "alloc1+0", "null")]


def test_tiling_differs_by_word_but_not_in_its_pointers(tmp_path):
    def build(process, buffer, tiles):
        process.launch(process.kernel("k"), words(buffer + 1, tiles << 32 | 256, buffer), flags=4, patches=[(0, 8)])

    assert differences(compare(tmp_path, build, 16, 4, runtime="cann")) == [("tiling", "tiling[1]", "16", "4")]


@pytest.mark.parametrize(
    ("a", "b", "expected", "inputs_equal"),
    [
        (("p", "q"), ("p", "r"), ["output"], True),
        (("p", "p"), ("q", "q"), ["input"], False),
        (("p", "q"), ("r", "s"), ["input", "output"], False),
        (("junk", "q"), ("other junk", "q"), [], None),
        (("p,masked", "p,masked"), ("q,masked", "q,masked"), [], None),
    ],
)
def test_digests_tell_inputs_from_outputs(tmp_path, a, b, expected, inputs_equal):
    def build(process, buffer, hashes):
        named_launches(process, buffer, "k")
        before, after = (each.split(",") for each in hashes)
        entry = {"name": "x", "kind": "pointer", "size": 4096, "exact": True, "before": before, "after": after}
        process.event("annotation", launch=0, name="digest", value={"buffers": [entry], "tiling": None})

    report = compare(tmp_path, build, a, b)
    assert [what for what, *_ in differences(report)] == expected
    assert [first["inputs_equal"] for first in report["first_differences"]] == [inputs_equal] * bool(expected)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("x[0] x+8 p, x[1] x+16 q", "x[0] x+8 p, x[1] x+16 r", ["x+16"]),
        ("x[0] x+8 p, x[1] x+16 q", "x[0] x+0 stale, x[1] x+8 p, x[2] x+16 q", []),
        ("x[0] - p, x[1] - q", "x[0] x+8 p, x[1] x+16 r", ["x[1]"]),
    ],
)
def test_pointers_in_a_struct_are_paired_by_offset_where_both_runs_have_it(tmp_path, a, b, expected):
    def build(process, buffer, pointers):
        named_launches(process, buffer, "k")
        entries = [
            {"name": name, "kind": "value", "size": 64, "exact": True, "before": ["zeros"], "after": [after]}
            | ({} if label == "-" else {"label": label})
            for name, label, after in map(str.split, pointers.split(","))
        ]
        process.event("annotation", launch=0, name="digest", value={"buffers": entries, "tiling": None})

    assert [name for _, name, *_ in differences(compare(tmp_path, build, a, b))] == expected
