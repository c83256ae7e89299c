"""Runs of many ranks and many launches are read with few open files and little memory, and lose nothing by it."""

import json
import os
import random
import struct
import tracemalloc

import pytest

from interpose.cli.main import main
from interpose.runs import lines
from interpose.runs.process import merged_launches, read_processes
from tests.bed.run_writer import CALLS, INTEGER, POINTER, ProcessWriter, words

BASE = 0x7F00_0000_0000
PARAMETERS = [{**POINTER, "offset": 0, "name": "x"}, {**INTEGER, "offset": 8, "name": "n"}]


def job(folder, ranks, launches=3, kernels=1, **description):
    for rank in range(ranks):
        process = ProcessWriter(folder, pid=rank + 1, rank=rank, **description)
        process.time = rank  # so that no two ranks have the same line in their events
        ids = [process.kernel(f"kernel{number}", PARAMETERS) for number in range(kernels)]
        process.allocate(BASE, 4096)
        for number in range(launches):
            process.launch(ids[0], words(BASE, number)[:12])
        process.save()
    return folder


def test_no_file_stays_open_while_ranks_are_merged(tmp_path):
    launches = merged_launches(read_processes(job(tmp_path, 5, launches=100, trace=True)))
    before = len(os.listdir("/proc/self/fd"))
    assert max(len(os.listdir("/proc/self/fd")) for _ in launches) <= before


def test_ranks_share_what_they_have_in_common(tmp_path):
    job(tmp_path, 20, kernels=50, calls=CALLS + [[f"call{number}", "hip"] for number in range(250)])
    assert len(read_processes(tmp_path)[0].kernels) == 50
    tracemalloc.start()
    processes = read_processes(tmp_path)
    assert sum(len(process.kernels) for process in processes) == 1000
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert size < 20 * 15_000


@pytest.mark.parametrize("read_size", [0, 33, 96, 500])
def test_a_log_reads_the_same_in_small_pieces(tmp_path, read_size):
    [process] = read_processes(job(tmp_path, 1, launches=100, trace=True))
    assert [launch.record.launch_index for launch in process.launches(read_size=read_size)] == list(range(100))
    assert not process.damage() and not process.lanes[0].dropped


@pytest.mark.parametrize("trace", [False, True])
def test_a_chunk_that_the_writer_reuses_meanwhile_is_never_misread(tmp_path, trace):
    [process] = read_processes(job(tmp_path / "early", 1, launches=20, trace=trace))
    launches = process.launches(read_size=200)
    first = next(launches)
    [later] = read_processes(job(tmp_path / "late", 1, launches=100, trace=trace))
    for file in later.path.glob("lane-*"):
        (process.path / file.name).write_bytes(file.read_bytes())
    indexes = [launch.record.launch_index for launch in (first, *launches)]
    assert (indexes, process.lanes[0].dropped) == ((list(range(20)), False) if trace else ([0, 1, 10, 11], True))


def test_trace_selects_ranks(tmp_path, capsys):
    job(tmp_path, 4, launches=1)
    assert main(["trace", str(tmp_path), "--rank", "1,3"]) == 0
    assert [line[:11] for line in capsys.readouterr().out.splitlines()] == ["[rank 1] #0", "[rank 3] #0"]
    assert main(["trace", str(tmp_path), "--json", "--rank", "2"]) == 0
    assert json.loads(capsys.readouterr().out)["rank"] == 2
    assert main(["trace", str(tmp_path), "--rank", "9"]) == main(["trace", str(tmp_path), "--rank", "x"]) == 2
    assert "has rank 9" in capsys.readouterr().err


@pytest.mark.parametrize("kept", [3, 10_000])
@pytest.mark.parametrize("runtime", ["hip", "cann"])
def test_remembered_text_gives_the_same_lines(tmp_path, monkeypatch, runtime, kept):
    monkeypatch.setattr(lines, "_FORMS_KEPT", kept)
    monkeypatch.setattr(lines, "_VALUE_BYTES_KEPT", 300 * kept)
    pick = random.Random(1).choice
    values = [0, 7, (1 << 32) - 1, BASE, BASE + 8]
    for pid in (1, 2):
        process = ProcessWriter(tmp_path, pid, runtime, trace=True)
        hidden = {"offset": 16, "size": 8, "kind": "word", "hidden": True}
        kernels = [process.kernel("typed", [*PARAMETERS, hidden]), process.kernel("bare")]
        process.allocate(BASE, 64)
        for _ in range(300):
            flags, patches = pick([(0, []), (0, []), (1, []), (4, [(8, 16)]), (128, [(0, 16), (8, 24)])])
            data = words(*(pick(values) for _ in range(4)))[: 32 if patches else pick([0, 12, 24])]
            settings = {"stream": pick([0, 0, 64]), "grid": pick([1, 1, 2]), "status": pick([0, 0, 0, 9])}
            process.launch(pick(kernels), data, flags=flags, patches=patches, **settings)
            if (change := pick(range(30))) < 2:
                process.allocate(BASE, 64) if change else process.free(BASE)
        process.save()
    launches = list(merged_launches(read_processes(tmp_path)))
    assert list(map(lines.Lines(2).line, launches)) == [launch.line() for launch in launches]


def test_a_tiling_struct_that_is_too_long_is_not_cut_in_silence(tmp_path, capsys):
    process = ProcessWriter(tmp_path / "run", runtime="cann")
    kernel = process.kernel("add")
    for _ in range(2):
        process.launch(kernel, words(0) + struct.pack("<II", 16, 2), flags=4, patches=[(0, 8)])
    (tmp_path / "t.h").write_text("struct T { uint32_t length; uint32_t tiles; uint64_t more[4]; };")
    (tmp_path / "c.toml").write_text('[[kernel]]\nmatch = "add"\ntiling = { header = "t.h", struct = "T" }')
    assert main(["trace", str(process.save()), "-c", str(tmp_path / "c.toml")]) == 0
    output, messages = capsys.readouterr()
    assert output.count("tiling={length=16, tiles=2}(only 8 of 40 bytes)\n") == 2
    assert messages.count("add: T has 40 bytes, but the launch has 8 bytes of tiling data") == 1
