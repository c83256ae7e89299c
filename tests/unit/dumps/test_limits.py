"""Files of dumps and runs that would take all memory."""

import json
import os
import shutil

import pytest

from interpose import Dump, InputError
from interpose.dumps.regions import MOST_POINTERS
from interpose.files import MAX_JSON_SIZE, MAX_JSON_VALUES
from interpose.runs import events
from tests.bed.cache import REPOSITORY

FIXTURES = REPOSITORY / "tests/fixtures/format-1"


@pytest.fixture
def dump(tmp_path):
    return shutil.copytree(FIXTURES / "cann-dump", tmp_path / "dump")


def test_a_manifest_past_a_limit(dump):
    os.truncate(dump / "manifest.json", 1 << 36)
    with pytest.raises(InputError, match=r"manifest\.json: it is larger than the limit of 128 MiB"):
        Dump(dump)
    for text, message in ("[" + "{}," * 3_000_000, "limit of 4,000,000 values"), ("[" * 200_000, "nested too deeply"):
        (dump / "manifest.json").write_text(text)
        with pytest.raises(InputError, match=message):
            Dump(dump)


def test_the_largest_manifest_of_the_first_release_is_within_the_limits():
    manifest = json.loads((FIXTURES / "hip-dump/manifest.json").read_text())
    entry = json.dumps([manifest["pointers"][0], manifest["buffers"][0], [f"buffers/{'0' * 32}.bin", "0" * 32] * 2])
    assert len(entry) * MOST_POINTERS < MAX_JSON_SIZE / 2
    assert sum(map(entry.count, ",[{")) * MOST_POINTERS < MAX_JSON_VALUES / 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kernel_name": "k" * (1 << 20)}, "limit of 1 MiB"),
        ({"output_size": "1;" * 100_000}, "limit of 4,096 tensors"),
        ({"tiling_data_path": f"input_tiling.bin;{1 << 36}"}, "limit of 16 MiB"),
    ],
)
def test_mindstudios_files_past_a_limit(dump, change, message):
    (dump / "manifest.json").unlink()
    shutil.rmtree(dump / "buffers")
    os.truncate(dump / "input_tiling.bin", 1 << 36)
    assert len(Dump(dump).manifest["tiling"]["hex"]) < 1000  # only the stated size is read
    config = json.loads((dump / "kernel_config.bin").read_text())
    (dump / "kernel_config.bin").write_text(json.dumps(config | change))
    with pytest.raises(InputError, match=message):
        Dump(dump)


def test_an_endless_line_of_a_run_is_one_damaged_event(tmp_path, monkeypatch):
    monkeypatch.setattr(events, "MAX_JSON_SIZE", 100)
    warning = {"event": "warning", "time": 1, "message": "m"}
    lines = [warning, warning | {"message": "m" * (3 << 20)}, warning]
    (tmp_path / "events").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    assert list(events.read_events(tmp_path / "events")) == [warning, None, warning]
    os.truncate(tmp_path / "events", 1 << 36)
    assert events.read_description(tmp_path / "events") is None
