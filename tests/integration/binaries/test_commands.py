"""interpose inspect and interpose extract."""

import json
import os
import pty
import re
import subprocess
import sys
import zipfile

import pytest

from interpose.cli.main import main
from tests.bed import corpus
from tests.bed.cache import REPOSITORY
from tests.integration.binaries import samples
from tests.integration.binaries.samples import MIXED, ascend_file


@pytest.fixture
def command(capsys):
    def run(*words):
        return main(list(map(str, words))), *capsys.readouterr()

    return run


def rows(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_table(command):
    status, out, err = command("inspect", corpus.rocrand())
    assert (status, err) == (0, "")
    assert rows(out)[:3] == [
        f"{corpus.rocrand()}: 1 bundle",
        "target format images kernels size",
        "gfx1030 elf 1 80 1.6 MiB",
    ]


def test_the_manuals_python_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "librocrand.so").symlink_to(corpus.rocrand())
    exec(re.search(r"```python\n(.*?)```", (REPOSITORY / "docs/device-code.md").read_text(), re.DOTALL)[1], {})
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 80
    assert all("[(0, " in line for line in lines)


def test_hip_kernels(command):
    path = samples.compiled(22, "gfx942")
    _, out, _ = command("inspect", path, "--kernel", "mixed")
    assert {"mixed(char, float const*, short, Pair, _Float16, float*)", "3 24 16 by_value Pair"} <= set(rows(out))
    assert "plain" not in out
    (file,) = json.loads(command("inspect", path, "--kernel", "mixed", "--json")[1])["files"]
    (image,) = file["images"]
    assert (file["path"], image["runtime"], image["target"], image["kernel_count"]) == (str(path), "hip", "gfx942", 3)
    assert [kernel["symbol"] for kernel in image["kernels"]] == [MIXED]
    assert image["kernels"][0]["args"][2] == {"offset": 16, "size": 2, "kind": "by_value", "type_name": "short"}
    assert command("inspect", path, "--kernel", "absent")[::2] == (
        1,
        "interpose: no kernel matches absent; --kernel '*' lists them all\n",
    )


def test_ascend_kernels(command):
    path = ascend_file("DisentangleAttention")
    _, out, _ = command("inspect", path, "--kernel", f"{path.stem}_2_mix_aic")
    assert {"ascend910b 2 mix_aic 104", "6 48 8 input relative_pos int64", "12 96 8 tiling 720"} <= set(rows(out))
    report = json.loads(command("inspect", path, "--kernel", path.stem, "--json")[1])
    assert [kernel["tiling_key"] for kernel in report["files"][0]["images"][0]["kernels"]] == ["0x0", "0x1", "0x2"]


def test_target_names_every_file_without_it(command, tmp_path):
    (tmp_path / "all").write_bytes(samples.bundle_of("gfx906", "gfx90a"))
    (tmp_path / "none").write_bytes(samples.bundle_of("gfx906", "gfx90a:xnack+"))
    (tmp_path / "some").write_bytes(samples.bundle_of("gfx90a:xnack-") + samples.bundle_of("gfx908"))
    status, out, err = command("inspect", tmp_path, "--target", "gfx90a:xnack-", "--json")
    assert status == 1
    assert err.splitlines() == [
        f"interpose: {tmp_path}/none has no code for gfx90a:xnack-, only for gfx906, gfx90a:xnack+",
        f"interpose: {tmp_path}/some has no code for gfx90a:xnack- in 1 of its 2 bundles, only for gfx908",
    ]
    assert [len(file["images"]) for file in json.loads(out)["files"]] == [1, 0, 1]
    assert command("inspect", tmp_path / "all", "--target", "GFX90A:xnack-")[::2] == (0, "")
    assert command("inspect", tmp_path, "--target", "gfx90a:xnack")[0] == 2


def test_a_bad_file_gives_one_error_and_the_others_are_listed(command, tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "bad.co").write_bytes(samples.bundle_of("gfx906", "gfx908")[:-1])
    (tmp_path / "deep/good.co").write_bytes(samples.code_object())
    (tmp_path / "notes.txt").write_text("no device code")
    (tmp_path / "link.co").symlink_to("deep/good.co")
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    (tmp_path / "dangling").symlink_to("absent")
    os.mkfifo(tmp_path / "pipe")
    status, out, err = command("inspect", tmp_path, "--json")
    assert (status, [file["path"] for file in json.loads(out)["files"]]) == (2, [f"{tmp_path}/deep/good.co"])
    (line,) = err.splitlines()
    assert line.startswith(f"interpose: {tmp_path}/bad.co: at offset 0x")
    assert "truncated" in line


@pytest.mark.parametrize(
    ("name", "status", "message"),
    [
        ("absent", 2, "No such file"),
        ("pipe", 2, "not a regular file"),
        ("empty", 1, "found no HIP or Ascend device code"),
    ],
)
def test_paths_without_device_code(name, status, message, command, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "empty").touch()
    result = command("inspect", tmp_path / name)
    assert result[:2] == (status, "")
    assert message in result[2]


def test_names_steer_neither_paths_nor_terminals(command, tmp_path):
    code = samples.code_object().replace(b"plain", b"\x1b[2J\n")
    with zipfile.ZipFile(tmp_path / "a.whl", "w") as wheel:
        wheel.writestr("/../../\x1b]0;x\a", samples.bundle({"hip-amdgcn-amd-amdhsa--gfx9/../../../x\x1b[0m": code}))
    for words in (
        ["inspect", "--kernel", "*"],
        ["inspect", "--target", "gfx942"],
        ["extract", "-o", tmp_path / "a/b/c"],
    ):
        _, out, err = command(*words, tmp_path / "a.whl")
        assert "gfx9" in out + err
        assert (out + err).replace("\n", "").isprintable()
    assert [path.parent for path in tmp_path.rglob("*.co")] == [tmp_path / "a/b/c"]


def test_extract(command, tmp_path):
    source = samples.compiled(22, "gfx906 gfx90a:xnack-", samples.DEVICE_ONLY, "--offload-compress")
    words = ["extract", source, "-o", tmp_path / "out", "--target", "gfx90a:sramecc+:xnack-"]
    written = tmp_path / "out/k_o.gfx90a_xnack-.0.co"
    assert command(*words) == command(*words) == (0, f"{written}\n", "")
    assert written.read_bytes() == samples.unbundled(source, "gfx90a:xnack-", tmp_path)
    written.write_text("the user's edit")
    assert (command(*words)[0], written.read_text()) == (2, "the user's edit")


def test_extract_keeps_files_of_the_same_name_apart(command, tmp_path):
    files = json.loads(command("extract", corpus.wheel_file("ops-rec"), "-o", tmp_path, "--json")[1])["files"]
    assert len(files) == len(list(tmp_path.iterdir())) == 18
    assert {path.read_bytes() for path in tmp_path.iterdir()} == {
        p.read_bytes() for p in corpus.files("ops-rec", "*.o")
    }


def test_progress_bar_on_a_terminal(tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes(samples.code_object())
    screen, terminal = pty.openpty()
    at_once = "from interpose import progress; progress.QUIET_SECONDS = 0; import interpose.cli.main as m; m.main()"
    words = [sys.executable, "-c", at_once, "inspect", tmp_path, "--json"]
    out = subprocess.check_output(words, stderr=terminal, env={**os.environ, "TERM": "xterm"})
    os.close(terminal)
    assert b"Reading" in os.read(screen, 4096)
    os.close(screen)
    assert len(json.loads(out)["files"]) == 2
