"""What a hook sees and can do, whichever the vendor."""

import json

import pytest

RAMP = sum(range(256))


def test_a_hook_sees_the_launch_and_memory_on_both_sides_of_the_yield(on_hip):
    result = on_hip(
        "in-place",
        hook="""
        @interpose.on_launch("scale")
        def watch(launch):
            data, factor, count = launch.args
            buffer = data.buffers[0]
            launch.annotate("before", {
                "names": [launch.runtime, launch.call, launch.kernel.symbol, launch.kernel.demangled],
                "where": [launch.index, launch.grid, launch.block, launch.shared_memory, launch.stream, launch.device],
                "state": [launch.status, launch.captured, launch.rank, launch.tiling, launch.tiling_key],
                "factor": [factor.offset, factor.size, factor.raw.hex(), factor.value, factor.typed, count.typed],
                "buffer": [buffer.address == data.value, buffer.size, buffer.size_source, buffer.dtype],
                "last": float(data.array()[-1]),
                "spellings": [float(data.array(dtype)[1]) for dtype in ("fp32", "f4", "<f4")],
            })
            yield
            launch.annotate("after", [launch.status, float(data.array("float32")[-1])])
        """,
    )
    assert result.notes == {
        "before": [
            {
                "names": ["hip", "hipLaunchKernel", "_Z5scalePffi", "scale(float*, float, int)"],
                "where": [0, [4, 1, 1], [64, 1, 1], 0, 0, 0],
                "state": [None, False, None, None, None],
                "factor": [8, 4, "00000040", 0x40000000, 2.0, 256],
                "buffer": [True, 1024, "allocation", "float32"],
                "last": 255.0,
                "spellings": [1.0, 1.0, 1.0],
            }
        ],
        "after": [[0, 510.0]],
    }
    assert (result.stdout, result.stderr) == (f"sum {2 * RAMP}\n", "")


def test_hooks_enter_in_order_resume_in_reverse_and_see_earlier_edits(on_hip):
    result = on_hip(
        "in-place",
        hook="""
        @interpose.on_launch
        def first(launch):
            launch.args[1].typed = 3.0
            yield
            print("first resumes")

        @interpose.on_launch
        def fails(launch):
            launch.args[1].typed = 100.0
            launch.skip()
            raise KeyError("mine")

        @interpose.on_launch
        def last(launch):
            print("last sees", launch.args[1].typed)
            yield
            print("last resumes")
        """,
    )
    assert result.stdout == f"sum {3 * RAMP}\n"
    assert result.stderr.splitlines()[-3:] == ["last sees 3.0", "last resumes", "first resumes"]
    [launch] = result.launches
    assert (launch["args"][1]["hex"], launch["sent"]["args"][1]["hex"]) == ("00000040", "00004040")


def test_writing_a_buffer_and_skipping(on_hip):
    result = on_hip(
        "repeated",
        hook="""
        import numpy

        @interpose.on_launch(count=1)
        def ones(launch):
            launch.args[0].write(numpy.ones(256, "float32"))

        @interpose.on_launch(skip=3)
        def stop(launch):
            launch.skip()
            yield
            launch.annotate("status", launch.status)
        """,
    )
    assert result.stdout == f"sum {256 * 2**3}\n"
    assert result.notes == {"status": [None] * 7}
    assert [launch["skipped"] for launch in result.launches] == [False] * 3 + [True] * 7


def test_tiling_can_be_changed(on_cann):
    result = on_cann(
        hook="""
        @interpose.on_launch
        def halve(launch):
            launch.args[4].host_data = (128).to_bytes(4, "little")
            launch.annotate("tiling", launch.tiling)
        """
    )
    assert result.notes == {"tiling": [[128, 4]]}
    assert result.stdout == "128 of 256 sums are correct\n"


def test_a_hook_that_raises_gets_one_traceback_and_every_launch_goes_through(on_hip):
    result = on_hip("repeated", hook="@interpose.on_launch\ndef broken(launch):\n    launch.args[7]")
    assert (result.returncode, result.stdout) == (0, f"sum {RAMP * 2**10}\n")
    assert result.stderr.count("Traceback") == 1
    assert 'hook.py", line 4, in broken' in result.stderr
    assert "there is no argument 7: this launch has 3" in result.stderr
    assert "/agent/" not in result.stderr
    assert result.events("counts")[-1]["counts"] == {"failures of hook hook.py:broken": 10}


MISUSES = {
    "launch.args[1].raw = b'x'": ("InputError", "takes 4 bytes, not 1"),
    "launch.args[2].value = 1 << 40": ("InputError", "does not fit"),
    "launch.args[2].value = 1.5": ("InputError", "assign to typed"),
    "launch.args[2].array('int32')": ("Unavailable", "points to no device memory"),
    "launch.args[0].write(bytes(1025))": ("InputError", "do not fit in a buffer of 1024 bytes"),
    "launch.memory.read(0x1000, 8)": ("InputError", "live allocation"),
    "launch.memory.write(launch.args[0].value + 1020, bytes(1 << 22))": ("InputError", "live allocation"),
    "launch.allocate(0)": ("InputError", "cannot allocate 0 bytes"),
    "launch.append_pointer(0)": ("Refused", "null"),
    "launch.swap('absent.hsaco')": ("Refused", "No such file"),
    "launch.swap(b'junk')": ("Refused", "not an offload bundle"),
    "launch.annotate('x', object())": ("InputError", "JSON"),
    "launch.evaluate('1 / (blocks - 4)')": ("EvaluationError", "division by zero"),
}


def test_misuse_is_refused_with_its_cause_and_changes_nothing(on_hip):
    result = on_hip(
        "in-place",
        hook=f"""
        @interpose.on_launch
        def misuse(launch):
            for statement in {list(MISUSES)!r}:
                try:
                    exec(statement)
                except interpose.Error as error:
                    launch.annotate(statement, [type(error).__name__, str(error)])
        """,
    )
    assert result.stdout == f"sum {2 * RAMP}\n"
    for statement, (kind, cause) in MISUSES.items():
        [[raised, message]] = result.notes[statement]
        assert raised == kind and cause in message, statement


def test_late_changes_second_yields_and_expired_launches_are_refused(on_hip):
    result = on_hip(
        "repeated",
        hook="""
        kept = []

        @interpose.on_launch(count=1)
        def late(launch):
            kept.append(launch.args[0].buffers[0])
            yield
            launch.args[1].typed = 0.0

        @interpose.on_launch(count=1)
        def twice(launch):
            yield
            yield

        @interpose.on_launch(skip=9)
        def stale(launch):
            kept[0].read()
        """,
    )
    assert result.stdout == f"sum {RAMP * 2**10}\n"
    twice, late, stale = result.stderr.splitlines()
    assert "may yield only once" in twice and "before the yield" in late and "has expired" in stale


def test_prints_are_whole_lines_on_stderr_with_the_rank(on_hip):
    result = on_hip(
        "threads",
        env={"RANK": "3"},
        hook="""
        @interpose.on_launch
        def talk(launch):
            print("one", end=" ")
            launch.wait()
            print("line")

        @interpose.on_exit
        def goodbye():
            print("unfinished", end="")
        """,
    )
    assert result.stderr.splitlines() == ["[rank 3] one line"] * 200 + ["[rank 3] unfinished"]


def test_exit_hooks_run_and_open_files_are_flushed(on_cann, tmp_path):
    result = on_cann(
        "repeat=3",
        hook="""
        import atexit
        log = open("log.txt", "w")
        atexit.register(log.write, "atexit\\n")
        interpose.on_launch(lambda launch: log.write(f"{launch.index} "))
        interpose.on_exit(lambda: log.write("on_exit "))
        """,
    )
    assert (tmp_path / "log.txt").read_text() == "0 1 2 on_exit atexit\n"
    assert result.stderr == ""


def test_allocation_hooks_pair_up(tmp_path, run_example):
    result = run_example(
        "--quiet",
        hook="""
        @interpose.on_allocate
        def allocate(call):
            assert call.allocation is None
            yield
            print("allocate", call.call, call.size, call.kind, call.status, call.allocation.serial)

        @interpose.on_free
        def free(call):
            print("free", call.allocation.serial, call.memory.read(call.allocation.address + 4, 4).hex())
        """,
    )
    allocations = [f"allocate aclrtMalloc 1024 device 0 {serial}" for serial in (1, 2, 3)]
    assert result.stderr.splitlines() == [*allocations, "free 1 0000803f", "free 2 00000040", "free 3 00004040"]


def test_one_file_serves_two_entries_with_their_own_options(on_cann, tmp_path):
    (tmp_path / "tag.py").write_text(
        "import interpose\n"
        "def setup(options):\n    global tag\n    tag = options['tag']\n"
        "interpose.on_launch(lambda launch: print(tag))"
    )
    entry = f"[[hook]]\nuse = {json.dumps(str(tmp_path / 'tag.py'))}\noptions.tag = "
    assert on_cann(config=f"{entry}'a'\n{entry}'b'").stderr == "a\nb\n"


@pytest.mark.parametrize(
    ("hook", "config", "cause"),
    [
        ("def f(:", None, "hook.py:2: SyntaxError"),
        ("\nimport absent", None, "hook.py:3: ModuleNotFoundError"),
        ("raise SystemExit(0)", None, "hook.py:2: SystemExit"),
        ("def watch(launch): pass", None, "defines no hook"),
        ("@interpose.on_launch\nasync def watch(launch): pass", None, "cannot be async"),
        ("@interpose.on_launch('*')\ndef watch(): pass", None, "write def watch(launch)"),
        ("@interpose.on_load\ndef watch(binary): yield", None, "cannot yield"),
        ("interpose.on_launch(cont=1)", None, "hook.py:2: unknown selector 'cont'"),
        (None, "[[hook]]\nuse = 'dumb'", "did you mean 'dump'"),
        (None, "[[hook]]\nuse = 'swap'", "name the new build"),
        (None, "[[hook]]\nuse = 'meminfo'\noptions.size = '4 *'", "4 *"),
        (None, "[[hook]]\nuse = 'meminfo'\noptions.sise = 4", "unknown option 'sise'"),
    ],
)
def test_a_wrong_hook_stops_run_before_the_application_starts(run_example, hook, config, cause):
    result = run_example(hook=hook, config=config)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


@pytest.mark.parametrize("mistake", [{"config": "trase = true"}, {"hook": "import absent"}])
def test_a_mistake_under_a_bare_preload_gets_one_line_and_the_application_runs(on_cann, mistake):
    result = on_cann("repeat=3", **mistake)
    assert (result.returncode, result.stdout) == (0, "256 of 256 sums are correct\n")
    [line] = result.stderr.splitlines()
    assert line.endswith("every call is forwarded unseen") and ("trase" in line or "absent" in line)


def test_a_kernels_label_is_the_name_that_reports_print(on_hip):
    result = on_hip(
        "in-place", hook="interpose.on_launch(lambda launch: launch.annotate('label', launch.kernel.label))"
    )
    assert result.notes["label"] == [launch["name"] for launch in result.launches] == ["scale"]
