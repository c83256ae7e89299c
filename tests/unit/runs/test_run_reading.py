import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

import interpose
from interpose.cli.main import main
from interpose.compare import run_diff
from interpose.reports import crash_text, summary, summary_text
from interpose.reports.crash import crashes
from interpose.runs.process import merged_launches, read_processes
from interpose.runs.writer import start_ticks
from tests.bed.run_writer import INTEGER, POINTER, ProcessWriter, words

BASE = 0x7F00_0000_0000
PARAMETERS = [{**POINTER, "offset": 0, "name": "x"}, {**INTEGER, "offset": 8, "name": "n"}]


def counting_run(folder, launches, lanes=1, **description):
    process = ProcessWriter(folder, **description)
    kernel = process.kernel("scale", PARAMETERS)
    process.allocate(BASE, 4096)
    for number in range(launches):
        process.launch(kernel, words(BASE + 16, number)[:12], lane=number % lanes)
    return process.save()


def eventful_run(folder):
    process = ProcessWriter(folder, trace=True, hooks=[{"name": "dump", "kernel": ["x*"], "active": True}])
    kernel = process.kernel("scale", PARAMETERS, tiling_key="0x1")
    process.allocate(BASE, 4096)
    graph = process.graph(process.launch(kernel, words(BASE, 1, 0, 5), flags=1 | 4, patches=[(16, 24)]))
    process.launch(graph, flags=16)
    process.wait(0, status=700)
    process.event("fault", runtime="hip", address=hex(BASE + 4096), reason=1)
    process.event("finding", launch=1, kernel="scale", hook="nan", message="m", stack=[{"file": "a.py", "line": 1}])
    process.event("counts", counts={"unchecked": 1})
    process.event("annotation", launch=0, name="digest", value={"buffers": [], "tiling": "00"})
    process.save(exited=False)
    return process.path


def read_everything(folder):
    processes = read_processes(folder)
    lines = [launch.line() for launch in merged_launches(processes) if json.dumps(launch.to_json())]
    reports = crash_text.render(crashes(processes)) + summary_text.render(summary.summarize(folder, processes))
    reports += run_diff.render(run_diff.compare(processes, read_processes(folder))).split("\n")
    assert all(line.isprintable() for line in lines + reports)
    return lines


def indexes(folder):
    return [launch["index"] for launch in interpose.open(folder).launches()]


def test_lanes_merge_by_time_and_no_chunk_is_read_twice(tmp_path):
    assert indexes(counting_run(tmp_path, 500, lanes=3, trace=True)) == list(range(500))


def test_ranks_merge_by_their_hosts_clocks(tmp_path):
    counting_run(tmp_path, 2, pid=1, rank=0, clock_offset=15)
    counting_run(tmp_path, 2, pid=2, rank=1, clock_offset=0)
    order = [(launch["rank"], launch["index"]) for launch in interpose.open(tmp_path).launches()]
    assert order == [(1, 0), (1, 1), (0, 0), (0, 1)]


def test_a_ring_keeps_the_latest_and_the_exact_total(tmp_path, capsys):
    kept = indexes(counting_run(tmp_path, 500))
    assert 30 <= len(kept) <= 40 and kept == list(range(500 - len(kept), 500))
    assert main(["trace", str(tmp_path)]) == 0
    output, messages = capsys.readouterr()
    assert output.endswith("#499 scale grid=1x1x1 block=64x1x1 x=alloc1+16 n=499\n")
    assert "made 500 launches" in messages and "--trace" in messages
    assert summary.summarize(tmp_path, read_processes(tmp_path))["launches"] == 500


def test_a_reused_address_resolves_to_its_owner_at_the_time(tmp_path):
    process = ProcessWriter(tmp_path)
    kernel = process.kernel("scale", PARAMETERS[:1])
    process.launch(kernel, words(BASE + 8))
    process.allocate(BASE, 4096)
    process.launch(kernel, words(BASE + 8))
    process.free(BASE)
    process.launch(kernel, words(BASE + 8))
    process.allocate(BASE - 8, 64)
    process.launch(kernel, words(BASE + 8))
    pointers = [line.partition("x=")[2] for line in read_everything(process.save())]
    assert pointers == [hex(BASE + 8), "alloc1+8", "alloc1+8(freed)", "alloc2+16"]


def test_a_cann_kernel_may_get_more_slots_than_at_its_first_launch(tmp_path):
    process = ProcessWriter(tmp_path, runtime="cann")
    kernel = process.kernel("add", [{"offset": 0, "size": 8, "kind": "word"}])
    process.launch(kernel, words(1, 2, 0, 3 << 32 | 7), flags=4, patches=[(16, 24)])
    assert read_everything(process.save()) == ["#0 add blocks=1 arg0=1 arg1=2 tiling=[7, 3]"]


def test_a_name_recorded_without_python_is_not_taken_for_arguments(tmp_path):
    process = ProcessWriter(tmp_path)
    process.launch(0, b"late_kernel", flags=32)
    [launch] = interpose.open(process.save()).launches("late*")
    assert (launch["kernel"], launch["args"]) == ("late_kernel", [])


@pytest.mark.parametrize("name", ["process.json", "events.jsonl", "allocations.bin", "lane-0.ring"])
def test_a_file_cut_at_any_byte_still_reads(tmp_path, name):
    file = eventful_run(tmp_path) / name
    size = file.stat().st_size
    lengths = range(size, -1, -11 if "json" in name else -1)  # within a line of JSON, one cut is like another
    if name.endswith("ring"):
        lengths = [size - 1, *range(4500, 4090, -1), *range(30, -1, -1)]
    counts = []
    for length in lengths:
        os.truncate(file, length)
        counts.append(len(read_everything(tmp_path)))
    assert counts[0] == 2 and counts == sorted(counts, reverse=True)


def test_a_cut_log_gives_a_prefix_and_says_so(tmp_path, capsys):
    counting_run(tmp_path, 100, trace=True)
    os.truncate(next(tmp_path.glob("*/lane-0.ring")), 10 + 4096)
    assert main(["trace", str(tmp_path), "--json"]) == 0
    output, messages = capsys.readouterr()
    assert [json.loads(line)["index"] for line in output.splitlines()] == list(range(70))
    assert "lane-0.ring is cut short" in messages


def test_damaged_bytes_never_crash_a_reader(tmp_path):
    ring = eventful_run(tmp_path) / "lane-0.ring"
    original = ring.read_bytes()

    @given(st.dictionaries(st.integers(12, 23) | st.integers(4096, 4500), st.integers(0, 255), max_size=12))
    def check(changes):
        damaged = bytearray(original)
        for position, byte in changes.items():
            damaged[position] = byte
        ring.write_bytes(damaged)
        assert len(read_everything(tmp_path)) <= 4

    check()


@pytest.mark.parametrize("name", ["process.json", "events.jsonl"])
def test_a_value_of_any_type_or_with_terminal_codes_is_harmless(tmp_path, name):
    file = eventful_run(tmp_path) / name
    original = file.read_text().splitlines()
    for position, stored in enumerate(map(json.loads, original)):
        for key in stored.keys() - {"format"}:
            for value in (None, -1, 1.5, "\x1b[2J\ud800\n", [], [{}], ["\x1b"], {"\x1b": 1}):
                changed = json.dumps({**stored, key: value})
                file.write_text("\n".join([*original[:position], changed, *original[position + 1 :]]))
                assert len(read_everything(tmp_path)) == 2


def test_a_newer_format_is_refused_by_naming_both(tmp_path):
    counting_run(tmp_path, 1, format=7)
    with pytest.raises(interpose.InputError, match=r"has format 7.* format 1"):
        interpose.open(tmp_path)


def test_unknown_events_and_keys_are_ignored(tmp_path):
    process = ProcessWriter(tmp_path, novelty=1)
    process.event("novelty", message=3)
    process.launch(process.kernel("scale", novelty=[1]))
    report = summary.summarize(tmp_path, read_processes(process.save()))
    assert (report["launches"], report["warnings"]) == (1, [])


def test_a_process_is_told_from_a_later_one_with_its_id(tmp_path):
    ticks = start_ticks(os.getpid())
    cases = {"running": {"start_ticks": ticks}, "died": {"start_ticks": ticks - 1}, "unknown": {"host": "elsewhere"}}
    for state, description in cases.items():
        [process] = read_processes(ProcessWriter(tmp_path / state, os.getpid(), **description).save(exited=False))
        assert process.state == state


def test_what_is_no_run_is_named(tmp_path, capsys):
    assert main(["show", str(tmp_path / "absent")]) == main(["trace", str(tmp_path)]) == 2
    assert "there is no" in (messages := capsys.readouterr().err) and "is not a run" in messages


def test_perfetto_has_a_track_for_each_thread_and_stream(tmp_path, capsys):
    process = ProcessWriter(tmp_path, rank=3)
    kernel = process.kernel("scale", PARAMETERS)
    for lane, stream in ((0, 0), (0, 64), (1, 0), (0, 0)):
        process.launch(kernel, words(0, 5)[:12], lane=lane, stream=stream)
    assert main(["trace", str(process.save()), "--format", "perfetto"]) == 0
    events = json.loads(capsys.readouterr().out)["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    launches = [event for event in events if event["ph"] != "M"]
    assert [(tracks[event["tid"]], event["ts"]) for event in launches] == [
        ("thread 100, device 0, stream 0x0", 0),
        ("thread 100, device 0, stream 0x40", 0.01),
        ("thread 101, device 0, stream 0x0", 0.02),
        ("thread 100, device 0, stream 0x0", 0.03),
    ]
    assert launches[0]["args"]["arguments"] == {"x": "null", "n": "5"}
    assert events[0]["args"]["name"].startswith("rank 3")
