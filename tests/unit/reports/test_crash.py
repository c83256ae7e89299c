import pytest

from interpose.config.hook_entries import CHECKS
from interpose.reports import advice, crash_text, summary, summary_text
from interpose.reports.crash import crashes
from interpose.runs.process import read_processes
from tests.bed import run_writer
from tests.bed.run_writer import POINTER, ProcessWriter, words

BASE = 0x7F00_0000_0000
STREAM, OTHER_STREAM, PER_THREAD = 0x1000, 0x2000, 2
CAPTURED, SKIPPED, NO_ARGUMENTS = 1, 64, 16
X = [{**POINTER, "offset": 0, "name": "x"}]


def report_of(process, **options):
    [report] = crashes(read_processes(process.save(exited=False)), **options)
    return report


def unfinished(report):
    return [launch["index"] for launch in report["unfinished"]]


@pytest.mark.parametrize(
    ("launch", "wait", "finished"),
    [
        ({"stream": STREAM}, {"stream": STREAM}, True),
        ({"stream": STREAM}, {"stream": STREAM, "lane": 1}, True),
        ({"stream": STREAM}, {"stream": None}, True),
        ({"stream": STREAM}, {"stream": OTHER_STREAM}, False),
        ({"stream": STREAM}, {"stream": None, "device": 1}, False),
        ({"stream": STREAM}, {"stream": STREAM, "status": 600}, False),
        ({"stream": 0}, {"stream": 0, "device": 1}, False),
        ({"stream": PER_THREAD}, {"stream": PER_THREAD}, True),
        ({"stream": PER_THREAD}, {"stream": PER_THREAD, "lane": 1}, False),
        ({"status": -(1 << 31)}, {"stream": None, "lane": 1}, False),
        ({"flags": CAPTURED}, {"stream": OTHER_STREAM}, True),
        ({"flags": SKIPPED}, {"stream": OTHER_STREAM}, True),
        ({"status": 9}, {"stream": OTHER_STREAM}, True),
    ],
)
def test_which_waits_finish_a_launch(tmp_path, launch, wait, finished):
    process = ProcessWriter(tmp_path)
    kernel = process.kernel("k")
    process.launch(kernel, **launch)
    process.wait(**wait)
    process.launch(kernel)
    assert unfinished(report_of(process)) == ([1] if finished else [1, 0])


def test_work_after_the_failure_is_no_suspect_and_later_waits_clear_nobody(tmp_path):
    process = ProcessWriter(tmp_path, runtime="cann")
    kernel = process.kernel("k")
    process.launch(kernel)
    process.wait(0, status=507015)
    process.launch(kernel)
    process.wait(0)
    [report] = crashes(read_processes(process.save()))
    assert (unfinished(report), report["culprit"], report["launched_after_failure"]) == ([0], None, 1)
    assert "AI Core exception" in report["errors"][0]["explanation"]


def test_a_failed_wait_for_an_unknown_event_still_has_suspects(tmp_path):
    process = ProcessWriter(tmp_path)
    process.launch(process.kernel("k"))
    process.time = -10
    process.wait(0, status=700)
    assert unfinished(report_of(process)) == [0]


def test_a_graph_whose_own_call_fails_on_the_device_is_a_suspect(tmp_path):
    process = ProcessWriter(tmp_path, runtime="cann")
    graph = process.graph(process.launch(process.kernel("k"), flags=CAPTURED))
    process.launch(graph, flags=NO_ARGUMENTS, status=507011)
    assert unfinished(report_of(process)) == [1]


def test_sync_names_a_culprit_only_if_one_launch_was_in_flight(tmp_path):
    for threads, culprit in ((1, {"index": 0, "known_by": "sync", "member": None}), (2, None)):
        process = ProcessWriter(tmp_path / str(threads), sync=True)
        kernel = process.kernel("k")
        for lane in range(threads):
            process.launch(kernel, lane=lane, stream=STREAM + lane)
        process.event("fault", runtime="hip", address="0x0", reason=1)
        assert report_of(process)["culprit"] == culprit


def test_a_timeout_counts_until_the_launch_finishes(tmp_path):
    for recovers in (False, True):
        process = ProcessWriter(tmp_path / str(recovers), sync=True)
        kernel = process.kernel("k")
        for _ in range(2):
            process.launch(kernel)
            process.wait(0, status=-1)
        if recovers:
            process.wait(0)
        culprits = [report["culprit"]["index"] for report in crashes(read_processes(process.save()))]
        assert culprits == ([] if recovers else [0])


@pytest.mark.parametrize(
    ("address", "sentence", "users"),
    [
        (BASE + 4096, "is the first byte past the end of alloc1 (live, 4 KiB", [0]),
        (BASE - 4096, "is 4,096 bytes before the start of alloc1", [0]),
        (BASE + (1 << 20) + 8, "is at offset 8 in alloc2 (freed", [1]),
        (0, "is a null pointer", [2]),
        (0x5500_0000_0000, "no recorded allocation", [3]),
    ],
)
def test_an_address_leads_to_its_allocation_and_launches(tmp_path, address, sentence, users):
    process = ProcessWriter(tmp_path)
    kernel = process.kernel("k", X)
    live, freed = process.allocate(BASE, 4096), process.allocate(BASE + (1 << 20), 4096)
    process.free(freed)
    for pointer in (live + 16, freed, 0, 0x5500_0000_0010):
        process.launch(kernel, words(pointer))
    report = report_of(process, address=address)
    assert [(user["index"], user["argument"]) for user in report["address"]["launches"]] == [(n, "x") for n in users]
    assert sentence in "\n".join(crash_text.render([report]))


def test_a_graph_launch_opens_into_its_kernels(tmp_path):
    process = ProcessWriter(tmp_path)
    first, second = process.kernel("first", X), process.kernel("second", X)
    buffer = process.allocate(BASE, 4096)
    captured = [process.launch(first, words(0), flags=CAPTURED), process.launch(second, words(buffer), flags=CAPTURED)]
    graph = process.graph(*captured)
    process.launch(graph, flags=NO_ARGUMENTS)
    process.wait()
    process.launch(graph, flags=NO_ARGUMENTS)
    process.event("fault", runtime="hip", address=hex(BASE + 4096), reason=1)
    report = report_of(process)
    assert [[member["name"] for member in launch["launches"]] for launch in report["unfinished"]] == [
        ["first", "second"]
    ]
    assert report["rerun"] == "interpose run --sync --dump second --keep-last 3 -- ./app 'an argument'"
    counted = summary.summarize(tmp_path, read_processes(tmp_path))
    assert (counted["launches"], counted["graph_launches"]) == (4, 2)


def test_the_failing_rank_comes_first_and_the_killed_ones_get_a_line(tmp_path):
    for rank in range(3):
        process = ProcessWriter(tmp_path, pid=rank + 1, rank=rank)
        process.launch(process.kernel(f"kernel[{rank}]; rm"))
        if rank == 2:
            process.wait(status=700)
        process.save(exited=False)
    lines = crash_text.render(crashes(read_processes(tmp_path), command=["mpirun", "app"], status=1))
    assert lines[0].startswith("rank 2") and not any("kernel[0]" in line for line in lines)
    assert sum(line.endswith("with 1 unfinished launch") for line in lines) == 2
    assert lines[-1] == "  interpose run --sync --dump 'kernel[[]2]; rm' --keep-last 3 --rank 2 -- mpirun app"


def test_the_rank_that_failed_first_comes_first(tmp_path):
    for rank, delay in enumerate((10**9, 0)):
        process = ProcessWriter(tmp_path, pid=rank + 1, rank=rank)
        process.launch(process.kernel("k"))
        process.time += delay
        process.wait(status=700)
        process.save()
    assert [report["rank"] for report in crashes(read_processes(tmp_path))] == [1, 0]


def test_a_worker_that_left_by_underscore_exit_is_no_crash_in_a_job_that_succeeded(tmp_path):
    process = ProcessWriter(tmp_path)
    process.launch(process.kernel("k"))
    processes = read_processes(process.save(exited=False))
    assert (len(crashes(processes, status=0)), len(crashes(processes, status=1))) == (0, 1)


def test_suspects_that_reach_back_beyond_the_ring_are_a_lower_bound(tmp_path):
    process = ProcessWriter(tmp_path)
    kernel = process.kernel("k")
    for _ in range(500):
        process.launch(kernel)
    assert "suspects: at least" in "\n".join(crash_text.render([report_of(process)]))


def test_the_summary_explains_refused_launches_and_unmatched_patterns(tmp_path):
    process = ProcessWriter(tmp_path, hooks=[{"name": "dump", "kernel": ["sofmax*", "gemm"], "active": True}])
    process.launch(process.kernel("gemm"))
    process.launch(process.kernel("softmax_rows"), status=98)
    text = "\n".join(summary_text.render(summary.summarize(tmp_path, read_processes(process.save()))))
    assert "with 98: the kernel has no code for this device" in text
    assert text.count("matched no kernel") == 1 and "'sofmax*' matched no kernel; nearest: softmax_rows, gemm" in text


def test_each_stream_leads_with_its_oldest_launch(tmp_path):
    process = ProcessWriter(tmp_path)
    process.launch(process.kernel("finished"), stream=STREAM)
    process.wait(STREAM)
    process.launch(process.kernel("hangs"), stream=STREAM)
    process.launch(process.kernel("waits"), stream=OTHER_STREAM)
    queued = process.kernel("queued")
    for _ in range(40):
        process.launch(queued, stream=STREAM)
    lines = crash_text.render([report_of(process)])[2:]
    assert [line.split()[:2] for line in (*lines[:3], *lines[11:15])] == [
        ["stream", "0x1000"],
        ["#1", "hangs"],
        ["#3", "queued"],
        ["...", "30"],
        ["#42", "queued"],
        ["stream", "0x2000"],
        ["#2", "waits"],
    ]


def test_the_oldest_launch_is_listed_however_many_follow(tmp_path, monkeypatch):
    monkeypatch.setattr(run_writer, "CHUNK_SIZE", 1 << 16)
    process = ProcessWriter(tmp_path)
    kernel = process.kernel("k")
    for _ in range(500):
        process.launch(kernel)
    report = report_of(process)
    assert unfinished(report) == [*range(499, 299, -1), *range(19, -1, -1)]
    assert crash_text.render([report])[2].split()[0] == "#0"


def test_text_lists_the_launches_of_only_a_few_stopped_ranks(tmp_path):
    for rank in range(12):
        process = ProcessWriter(tmp_path, pid=rank + 1, rank=rank)
        process.launch(process.kernel("k"))
        process.save(exited=False)
    brief, whole = (crashes(read_processes(tmp_path), for_text=for_text) for for_text in (True, False))
    assert crash_text.render(brief) == crash_text.render(whole)
    assert [sum(len(report["unfinished"]) for report in reports) for reports in (brief, whole)] == [8, 12]


@pytest.mark.parametrize(
    ("runtime", "code", "hooks", "words", "checks"),
    [
        ("hip", 700, [], "illegal address", "bounds,pointers memory"),
        ("cann", 507035, ["bounds"], "vector core exception", "pointers"),
        ("cann", 507036, [], "failed assertion", ""),
        ("cann", 507014, [], "waiting for each other", "launch"),
        ("hip", 719, [], "failed an assert", ""),
        ("hip", 999, [], "too little scratch memory", "launch"),
    ],
)
def test_an_error_is_explained_and_the_advice_fits_it(tmp_path, runtime, code, hooks, words, checks):
    process = ProcessWriter(tmp_path, runtime=runtime, hooks=[{"name": name} for name in hooks])
    process.launch(process.kernel("k"))
    process.wait(status=code)
    lines = crash_text.render([report_of(process)])
    assert words in lines[1]
    advised = [line.split()[3] for line in lines if line.startswith("  interpose run --check")]
    assert advised == checks.split()


def test_a_fault_in_freed_memory_also_suggests_a_race_and_every_advised_check_exists(tmp_path):
    process = ProcessWriter(tmp_path)
    process.launch(process.kernel("k", X), words(process.allocate(BASE, 4096)))
    process.free(BASE)
    process.event("fault", runtime="hip", address=hex(BASE), reason=1)
    assert [step["command"].split()[3] for step in report_of(process)["advice"]] == [
        "bounds,pointers",
        "memory",
        "races",
    ]
    assert {check for _, *checks in advice._CHECKS.values() for check in checks} <= set(CHECKS)
