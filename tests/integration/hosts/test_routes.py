"""The ways by which a program reaches its runtime."""

import shutil
import sys

import pytest

from tests.bed import cann, hip, product
from tests.integration.hosts.hosting import CANN, HIP, OLD_CANN, OLD_HIP, PROGRAMS, SUM, SUMMING_HOOK, compare


def wrapper():
    return CANN.program("wrapper", "-shared")


def plugin():
    return CANN.program("plugin", "-shared", f"-Wl,--enable-new-dtags,-rpath,{wrapper().parent}")


def loading(tmp_path, scenarios, machine=CANN, env=None, **options):
    env = {"PLUGIN": machine.program("plugin", "-shared") if machine.is_hip else plugin(), **(env or {})}
    return compare(tmp_path, [CANN.program("loading"), *scenarios.split()], machine, env=env, **options)


@pytest.mark.parametrize(("machine", "opening"), [(OLD_CANN, "open_local"), (CANN, "open_global")])
def test_a_plugin_is_seen_and_every_lookup_answers_as_without_us(tmp_path, machine, opening):
    outcome = loading(tmp_path, f"probe {opening} probe use ask_from_plugin use", machine)
    outcome.assert_complete()
    assert "aclrtMalloc: absent/error absent/error absent/error absent/error" in outcome.run.stdout


@pytest.mark.parametrize("machine", [CANN, HIP])
def test_a_plugin_launches_while_it_is_opened_and_closed(tmp_path, machine):
    """HIP 6.3 deadlocks if it has to start in a constructor, so another plugin launches before, unwatched."""
    env = {"SECOND_PLUGIN": shutil.copy(machine.program("plugin", "-shared"), tmp_path)}
    hook = SUMMING_HOOK.replace('"saxpy"]', '"saxpy"], skip=1')
    outcome = loading(
        tmp_path, "open_local use open_and_close_second use open_and_close_second", machine, env, hook=hook
    )
    assert len(outcome.run.launches) == outcome.launched == 6
    assert outcome.sums == [SUM] * 3, "the device is in reach once a hook has used it from this thread"
    [message] = outcome.messages
    assert "not while the application opens or closes a library" in message


@pytest.mark.parametrize(("scenario", "sums"), [("pin_in_a_new_threads_constructor", 0), ("pin_after_opening", 1)])
def test_host_memory_is_registered_while_and_after_a_plugin_is_opened(tmp_path, scenario, sums):
    env = {"SECOND_PLUGIN": shutil.copy(HIP.program("plugin", "-shared"), tmp_path)}
    hook = SUMMING_HOOK.replace('"saxpy"]', '"saxpy"], skip=1')
    outcome = loading(tmp_path, f"open_local use {scenario}", HIP, env, hook=hook)
    assert (outcome.sums, outcome.run.stderr) == ([SUM] * sums, "")


def test_python_starts_in_the_constructor_of_a_plugin_that_is_then_closed(tmp_path):
    hook = "import numpy; interpose.on_launch(lambda launch: launch.annotate('blocks', int(numpy.prod(launch.grid))))"
    env = {"CONSTRUCTOR_LAUNCHES": 1, "DESTRUCTOR_LAUNCHES": 1}
    outcome = loading(tmp_path, "open_local close_plugin open_local close_plugin", OLD_HIP, env, hook=hook)
    assert (outcome.run.stderr, outcome.launched, outcome.run.notes["blocks"]) == ("", 4, [4] * 4)


def test_launches_before_main_and_during_exit(tmp_path):
    program = CANN.program("state", "-Wl,--no-as-needed", plugin())
    env = {"CONSTRUCTOR_LAUNCHES": 2, "DESTRUCTOR_LAUNCHES": 1}
    hook = SUMMING_HOOK + "interpose.on_exit(lambda: print('the end'))"
    outcome = compare(tmp_path, [program, "add_at_exit", "add"], env=env, hook=hook)
    assert len(outcome.run.launches) == outcome.launched == 5
    assert outcome.sums == [SUM] * 4, "a library's destructor comes after Python's end"
    assert outcome.run.stderr == "the end\n"


def test_a_constructors_registration_starts_no_python(tmp_path):
    env = CANN.environment() | {"LD_PRELOAD": str(cann.stub_library("rt"))}
    run = product.preload(tmp_path, ["cat", "/proc/self/maps"], hook=SUMMING_HOOK, env=env)
    assert "libinterpose" in run.stdout and "libruntime" in run.stdout and "libpython" not in run.stdout
    assert not run.folder.exists()


def test_a_constructor_does_not_deadlock_with_a_hook_that_imports(tmp_path):
    hook = """
    import itertools, os, time

    calls = itertools.count()

    @interpose.on_launch
    def slow(launch):
        if next(calls) == 0:
            open("hooked", "w").close()
            while not os.path.exists("constructing"):
                time.sleep(0.001)
            import numpy
    """
    env = {"SECOND_PLUGIN": shutil.copy(plugin(), tmp_path)}
    outcome = loading(tmp_path, "open_local construct_during_a_hook", env=env, hook=hook)
    [message] = outcome.messages
    assert "constructor" in message
    assert len(outcome.run.launches) == outcome.launched == 41


@pytest.mark.parametrize(("scenarios", "launches"), [("open_deep use", 0), ("open_deep", 1)])
def test_deepbind_is_named_and_the_advice_works(tmp_path, scenarios, launches):
    outcome = loading(tmp_path, scenarios, env={"CONSTRUCTOR_LAUNCHES": launches})
    [message] = outcome.messages
    assert f"{plugin()} was opened with RTLD_DEEPBIND" in message
    assert outcome.launched == 1
    loading(tmp_path, scenarios, env={"CONSTRUCTOR_LAUNCHES": launches, "LD_PRELOAD": plugin()}).assert_complete()


def test_deepbind_on_the_runtime_itself_hides_nothing(tmp_path):
    loading(tmp_path, "open_runtime_deep open_local use").assert_complete()


def test_an_existing_preload_keeps_working(tmp_path):
    outcome = compare(tmp_path, [CANN.program("state"), "add", "add"], env={"LD_PRELOAD": wrapper()}, flags=())
    outcome.assert_complete()
    assert outcome.run.stdout.count("the other tool sees a launch") == 2


def test_ctypes_through_both_of_canns_front_libraries(tmp_path):
    command = [sys.executable, PROGRAMS / "cann_fronts.py"]
    compare(tmp_path, command, status=0).assert_complete()


@pytest.mark.parametrize("machine", [OLD_HIP, HIP])
def test_dlsym_and_dlvsym_on_a_wheels_private_runtime(tmp_path, machine):
    private = shutil.copy(hip.library(machine.version), tmp_path / "libamdhip64-0a1b2c3d.so")
    outcome = compare(tmp_path, [sys.executable, PROGRAMS / "hip_lookups.py", private], machine, status=0)
    outcome.assert_complete()
    assert outcome.launched == 2


def test_a_second_hip_runtime_works_and_is_named(tmp_path):
    copies = [shutil.copy(hip.library("5.2.3"), tmp_path / f"libamdhip64-{name}.so") for name in "ab"]
    outcome = compare(tmp_path, [sys.executable, PROGRAMS / "hip_lookups.py", *copies], OLD_HIP, status=0)
    [message] = outcome.messages
    assert "two copies of a runtime" in message
    assert (outcome.launched, outcome.sums) == (8, [SUM] * 4)
