"""Dumps come from other people."""

import copy
import json
import os
import random

import pytest

import interpose
from tests.bed import cann, product
from tests.integration.dumps import tools
from tests.integration.dumps.tools import offline, on_cann

HOSTILE = '../../x"; system("touch pwned"); //\\\n$(shell touch pwned)`touch pwned`${kernel}*/??/%n\x1b[2Jé'
JUNK = [
    None,
    True,
    -1,
    0,
    3,
    4097,
    2**31,
    2**64,
    0.5,
    "",
    "x",
    "0x0",
    "0xffffffffffffffff",
    "\ud800",
    "../x",
    [],
    [[]],
    {},
]


def readers(dump, folder):
    yield offline("show", dump)
    yield offline("diff", dump, dump)
    for form in "cpp", "msprof", "safetensors":
        yield offline("export", dump, "--format", form, "-o", folder / form)


@pytest.fixture
def dump(cann_dumps, tmp_path):
    return tools.editable_copy(cann_dumps["plain"], tmp_path / "dump")


def first_input(dump):
    return product.manifest(dump)["buffers"][0]["before"]


def assert_refused_everywhere(dump, *phrases):
    for outcome in (*readers(dump, dump.parent), offline("replay", dump)):
        assert outcome.refused(*phrases), outcome
    with pytest.raises(interpose.InputError):
        interpose.open(dump).read(0)
    assert not list(dump.parent.glob("*/*.safetensors")), "half an export was left"


@pytest.mark.parametrize("damage", [lambda data: data[:500] + b"\1" + data[501:], lambda data: data[:-1]])
def test_a_damaged_file_is_found_by_its_hash_and_named(dump, damage):
    path = dump / first_input(dump)
    path.write_bytes(damage(path.read_bytes()))
    assert_refused_everywhere(dump, f"{path} is damaged")


def test_a_missing_file_or_a_pipe_is_named(dump):
    name = first_input(dump)
    (dump / name).unlink()
    assert_refused_everywhere(dump, name, "is missing")
    os.mkfifo(dump / name)
    assert_refused_everywhere(dump, name, "is missing")


@pytest.mark.parametrize("route", ["relative", "absolute", "link", "linked folder"])
def test_no_path_is_followed_outside_the_folder(dump, tmp_path, route):
    name, text = first_input(dump), (dump / "manifest.json").read_text()
    outside = (dump / "buffers").rename(tmp_path / "buffers")  # the right bytes, so only the path is wrong
    if route == "linked folder":
        (dump / "buffers").symlink_to(outside)
    elif route == "link":
        (dump / "buffers").mkdir()
        for path in outside.iterdir():
            (dump / "buffers" / path.name).symlink_to(path)
    else:
        prefix = "../" if route == "relative" else f"{tmp_path}/"
        (dump / "manifest.json").write_text(text.replace('"buffers/', f'"{prefix}buffers/'))
    assert_refused_everywhere(dump, name, "leads outside the dump")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('{"format": 2}', "format 2 and this release reads format 1"),
        ('{"name": "app"}', "interpose did not write it"),
        ('{"format": 1, "ind', "cannot read"),
        ("[" * 100_000, "cannot read"),
        (None, "its process died while writing it"),
    ],
    ids=["newer", "foreign", "cut", "deep", "absent"],
)
def test_an_unreadable_manifest_is_named(dump, text, reason):
    (dump / "manifest.json").unlink()
    if text:
        (dump / "manifest.json").write_text(text)
    assert_refused_everywhere(dump, "manifest.json", reason)


def test_an_edited_manifest_with_unknown_keys_still_opens(dump, cann_dumps):
    text = json.dumps(product.manifest(dump) | {"later": {"key": 1}}, indent=4)
    (dump / "manifest.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert offline("diff", dump, cann_dumps["plain"]).status == 0


def test_no_code_in_a_dump_is_run(dump):
    for name in "interpose.toml", "hooks.py", "numpy.py", "xxhash.py", "sitecustomize.py", "libruntime.so":
        (dump / name).write_text("open('pwned', 'w')")
    script = os.path.join(os.path.dirname(product.INTERPOSE[0]), "interpose")
    for command in "show", "replay":
        assert product.call(script, command, ".", cwd=dump, env=on_cann()).returncode == 0
    assert not (dump / "pwned").exists()


def test_a_hostile_kernel_name_stays_text(tmp_path):
    code = cann.kernel_file(None, cann.Kernel(HOSTILE, None, 40))
    program = [cann.scenarios(), code, "rtKernelLaunch", f"symbol={HOSTILE}"]
    result = product.run(tmp_path, program, "--dump", "*", env=on_cann())
    [dump] = result.dumps
    assert dump.name == "0-x_system_touch_pwned_shell_touch_pwned_touch_pwned_kernel_n_2J"
    assert product.manifest(dump)["kernel"] == HOSTILE
    replayed = product.command("replay", dump, env=on_cann())
    outcomes = [*readers(dump, tmp_path), tools.Outcome(replayed.returncode, replayed.stdout, replayed.stderr)]
    assert [outcome.status for outcome in outcomes] == [0] * 6
    assert "\x1b" not in result.stderr + "".join(outcome.stdout + outcome.stderr for outcome in outcomes)

    built = product.call(
        "make", "-s", "run", "CXXFLAGS=-Wall -Werror", cwd=tmp_path / "cpp", env=on_cann(tmp_path / "log")
    )
    assert built.returncode == 0, built.stderr
    assert [task["kernel"] for task in cann.tasks(tmp_path / "log")] == [HOSTILE]
    assert not list(tmp_path.rglob("pwned"))


def test_hostile_names_elsewhere_in_a_manifest_stay_text(hip_dumps, dump, tmp_path):
    for original in tools.editable_copy(hip_dumps["variable"], tmp_path / "hip"), dump:
        manifest = product.manifest(original)
        manifest["parameters"][0]["name"] = manifest["buffers"][0]["variable"] = HOSTILE
        tools.edit_manifest(original, **manifest | dict.fromkeys(["target", "call", "name", "demangled"], HOSTILE))
        out = tmp_path / f"from-{original.name}"
        assert "\x1b" not in "".join(outcome.stdout + outcome.stderr for outcome in readers(original, out))
        checked = product.call("make", "-s", "CXXFLAGS=-fsyntax-only", cwd=out / "cpp")
        assert checked.returncode == 0, checked.stderr
        assert {path.parent.name for path in out.rglob("*.bin")} <= {"data", "msprof"}
    assert not list(tmp_path.rglob("pwned"))


def places(value, path=()):
    """The path of every value in a JSON document."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield (*path, key)
        yield from places(item, (*path, key))


def test_a_manifest_with_any_wrong_value_gives_a_report_or_a_message(hip_dumps, cann_dumps, tmp_path):
    chance = random.Random(1)
    for name, original in ("hip", hip_dumps["variables"]), ("cann", cann_dumps["list"]):
        dump, sound = tools.editable_copy(original, tmp_path / name), product.manifest(original)
        sound["stack"] = sound["stack"][:1]
        for attempt in range(60):
            manifest = parent = copy.deepcopy(sound)
            *path, last = chance.choice(list(places(sound)))
            for key in path:
                parent = parent[key]
            parent[last] = chance.choice(JUNK)
            (dump / "manifest.json").write_text(json.dumps(manifest))
            for outcome in readers(dump, tmp_path / f"{name}-{attempt}"):
                assert outcome.status in (0, 2), (path, last, parent[last], outcome.stderr)
