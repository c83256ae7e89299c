"""Our own calls leave the runtime as the application had it."""

from tests.integration.hip.bench import ELEMENTS, NEW, READER, built_in

BUSY_HOOKS = built_in("meminfo", "MEMINFO", size=8) + '[[hook]]\nuse = "dump"\ncount = "all"\n'
SCENARIOS = "state capture-elsewhere last-error capture-mode per-thread devices reset"


def test_errors_modes_captures_devices_and_a_reset_are_the_same_under_busy_hooks(every_bench):
    bare = every_bench.bare(SCENARIOS, gpus=2)
    assert "after a block that is too large 0" not in bare.lines
    assert f"on another device's stream {400 if every_bench.version == NEW else 0}" in bare.lines
    outcome = every_bench.watched(SCENARIOS, hook=READER, config=BUSY_HOOKS, gpus=2)
    assert outcome.lines == bare.lines
    outcome.assert_trace_equals_packets()
    assert [packet["device"] for packet in outcome.packets] == [packet["device"] for packet in bare.packets]
    assert outcome.messages == []
    # Only the kernels with a stray or stale pointer have no elements.
    assert sorted(outcome.meminfo) == sorted([0, 0] if step == 3 else [step, ELEMENTS] for step in bare.steps)


def test_hooks_see_each_launchs_own_effect_on_any_stream_and_device(bench):
    outcome = bench.watched(SCENARIOS, hook=READER, gpus=2, latency=0.01)
    launches = [launch for launch in outcome.launches if launch["kernel"] and not launch["captured"]]
    notes = {event["launch"]: event["value"] for event in outcome.events("annotation")}
    for launch in launches:
        step, (before, after) = int(launch["args"][0]["hex"], 16), notes[launch["index"]]
        if step == 3:
            assert before == after == []
        else:
            assert after == [before[0] + step * (launch["status"] == 0)]
    assert sum(launch["stream"] == "0x2" for launch in launches) == 8


def test_a_wait_after_a_failed_launch_on_the_per_thread_stream_is_refused(bench):
    hook = """
        @interpose.on_launch
        def wait_afterwards(launch):
            yield
            launch.wait()
    """
    outcome = bench.watched("state last-error", hook=hook)
    assert len({line for line in outcome.lines if "too large" in line}) == 1
    (message,) = outcome.messages
    assert "a wait for the per-thread stream would hide that error" in message


def test_the_device_that_hip_set_valid_devices_chooses_is_followed(new_bench):
    outcome = new_bench.undisturbed("state valid-devices", gpus=2)
    assert [launch["device"] for launch in outcome.launches] == [0, 1]


def test_a_wait_for_an_event_with_flags_clears_the_launches_before_it(new_bench):
    outcome = new_bench.run("state flagged-event", status=1)
    assert outcome.lines == ["the wait gave 700"]
    assert ("#0 bump" in outcome.stderr, "#1 bump" in outcome.stderr) == (False, True)
