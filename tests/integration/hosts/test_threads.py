"""Threads, stacks, forks and exit."""

import textwrap

import pytest

from tests.bed import cann, platforms
from tests.bed.cache import REPOSITORY, check
from tests.integration.hosts.hosting import CANN, HIP, PROGRAMS, SUM, SUMMING_HOOK, compare


def threads(tmp_path, scenarios, machine=CANN, extra_hook="", **options):
    options.setdefault("hook", SUMMING_HOOK + textwrap.dedent(extra_hook))
    return compare(tmp_path, [machine.program("threads"), *scenarios.split()], machine, **options)


def test_the_smallest_stacks_have_room_even_for_a_runaway_hook(tmp_path):
    hook = """
    import json

    @interpose.on_launch
    def deep(launch):
        try:
            json.loads("[" * 1_000_000)
        except RecursionError:
            launch.annotate("stopped", True)
    """
    outcome = threads(tmp_path, "small_stack coroutine", extra_hook=hook, flags=())
    outcome.assert_complete()
    assert outcome.run.notes["stopped"] == [True] * 3


def test_threads_that_are_cancelled_launch_while_ending_or_outlive_main(tmp_path):
    threads(tmp_path, "cancelled key_destructor crowd").assert_complete()
    threads(tmp_path, "end_main_thread").assert_complete()


@pytest.mark.parametrize("machine", [CANN, HIP])
def test_threads_wait_and_copy_side_by_side_and_on_two_devices(tmp_path, machine):
    hook = "interpose.on_launch(lambda launch: launch.annotate('device', launch.device))"
    outcome = threads(tmp_path, "crowd two_devices", machine, hook, env={"HSA_STANDIN_GPUS": 2})
    outcome.assert_complete()
    assert sorted(outcome.run.notes["device"]) == [0] * 64 + [1] * 4


def test_a_thousand_short_threads_leave_little_behind(tmp_path):
    outcome = threads(tmp_path, "short_threads")
    outcome.assert_complete()
    assert len(list(outcome.run.folder.glob("*/lane-*.ring"))) <= 5
    before, after = map(int, (outcome.folder / "memory").read_text().split())
    assert after - before < 2000, "KiB for 500 threads"


def test_fork_under_load(tmp_path):
    hook = """
    import threading

    def spin():
        while True:
            sum(range(1000))
            threading.Event().wait(0.001)

    threading.Thread(target=spin, daemon=True).start()

    @interpose.on_launch
    def multiply(launch):
        import decimal, email.message, xml.dom.minidom

        numpy.ones((200, 200)) @ numpy.ones((200, 200))
    """
    outcome = threads(tmp_path, "fork_under_load", extra_hook=hook)
    outcome.assert_complete()
    assert len({launch["pid"] for launch in outcome.run.launches}) == 9


def test_children_that_never_call_the_runtime_leave_nothing(tmp_path):
    outcome = threads(tmp_path, "idle_children add idle_children")
    outcome.assert_complete()
    assert len(list(outcome.run.folder.iterdir())) == 1


def test_a_hook_that_never_returns_holds_up_neither_fork_nor_exit(tmp_path):
    hook = """
    @interpose.on_launch(count=1)
    def stay(launch):
        open("hooked", "w").close()
        while True:
            try:
                launch.args[3].array("float32")
            except interpose.Unavailable:
                pass
    """
    outcome = threads(tmp_path, "leave_a_thread_in_its_hook", HIP, hook=hook)
    assert outcome.run.stderr == ""
    hook = """
    import time

    @interpose.on_launch(count=1)
    def stay(launch):
        open("hooked", "w").close()
        time.sleep(1000)
    """
    [message] = threads(tmp_path, "leave_a_thread_in_its_hook fork_and_add", hook=hook).messages
    assert "forked while a hook was busy" in message


@pytest.mark.parametrize("machine", [CANN, HIP])
def test_exit_waits_for_hooks_in_flight(tmp_path, machine):
    hook = """
    import threading

    together = threading.Barrier(6, lambda: open("all hooked", "w").close())

    @interpose.on_launch
    def linger(launch):
        yield
        together.wait()
        for _ in range(20):
            launch.args[2].array("float32")
    """
    outcome = threads(tmp_path, "exit_during_hooks", machine, hook)
    assert (outcome.run.stderr, outcome.sums) == ("", [SUM] * 6)


def test_a_step_of_the_wall_clock_cuts_no_wait_short(tmp_path):
    compare(tmp_path, [CANN.program("clock_step"), "add", "add"]).assert_complete()


def leaving(tmp_path, scenario):
    library = cann.program(PROGRAMS / "interrupting.cpp", "-shared")
    return compare(tmp_path, [CANN.program("leaving", library), scenario])


@pytest.mark.parametrize("scenario", ["jump_then_add_above", "jump_then_add_below", "exception", "cancellation"])
def test_a_thread_is_still_followed_after_a_call_that_never_returned(tmp_path, scenario):
    outcome = leaving(tmp_path, scenario)
    assert (outcome.launched, len(outcome.run.launches), outcome.sums, outcome.messages) == (1, 2, [SUM], [])


def test_an_exception_that_stays_inside_a_call_does_not_end_it(tmp_path):
    leaving(tmp_path, "exception_inside").assert_complete()


def test_a_second_libpthread_leaves_an_old_glibcs_threads_intact(tmp_path):
    root = platforms.old_glibc()
    compiler = ["gcc", f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", "-D_GNU_SOURCE", "-fPIC"]
    sources = [PROGRAMS / "second_libc.c", REPOSITORY / "native/python/namespace.c"]
    check(*compiler, "-iquote", REPOSITORY / "native", *sources, "-pthread", "-ldl", "-o", tmp_path / "program")
    check(*compiler, PROGRAMS / "static_tls.c", "-shared", "-DSIZE=8", "-o", tmp_path / "library.so")
    loader = [root / "lib64/ld-linux-x86-64.so.2", "--library-path", root / "lib64"]
    assert check(*loader, tmp_path / "program", tmp_path / "library.so") == "intact\n" * 2
