"""Whatever goes wrong on our side, the application finishes with its own result and gets one message."""

import json
import os
import random
import re
import signal
import struct
import subprocess
import time

import pytest

import interpose
from tests.bed import cann, product
from tests.bed.cache import missing, tool
from tests.integration.hosts.hosting import CANN, HIP, OWN_STATUS, SUM, SUMMING_HOOK, compare

DUMP_ALL = '[[hook]]\nuse = "dump"\ncount = "all"\n'
PRINTING_HOOK = SUMMING_HOOK.replace('launch.annotate("sum", ', 'print("sum", ')


def flood_environment(launches):
    """Its kernel is only logged, so any arguments will do."""
    kernel = cann.kernel_file(None, cann.Kernel("add_custom", 0, 40))
    return CANN.environment() | {"KERNEL": str(kernel), "LAUNCHES": str(launches)}


def on_small_disk(tmp_path, options, script):
    """The script's "$@" is a program under interpose whose run goes to a file system with these mount options."""
    private = [tool("unshare"), "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if product.call(*private, "true").returncode:
        missing("the right to make a mount namespace")
    (tmp_path / "disk").mkdir()
    (tmp_path / "hook.py").write_text(f"import interpose\n{PRINTING_HOOK}")
    (tmp_path / "config.toml").write_text(f'output = "disk/out"\ntrace = true\n{DUMP_ALL}[[hook]]\nuse = "hook.py"\n')
    program = ["env", f"LD_PRELOAD={product.shim()}", "INTERPOSE_CONFIG=config.toml", CANN.program("state")]
    script = f"mount -t tmpfs -o {options} tmpfs disk && {script}"
    return product.call(*private, "sh", "-c", script, "sh", *program, env=CANN.environment(), cwd=tmp_path)


@pytest.mark.parametrize(
    ("options", "scenarios", "cause"),
    [
        ("ro", "add add add", "Read-only"),
        ("size=64k", "add add add", "No space"),
        ("size=4m", "add run_command add add", "No space"),
    ],
)
def test_a_disk_that_is_read_only_small_or_fills_up(tmp_path, options, scenarios, cause):
    fill = "COMMAND='cat /dev/zero >disk/filler 2>&-; true'"
    result = on_small_disk(tmp_path, options, f'{fill} "$@" {scenarios}; echo $?; cp -r disk/out . 2>&-')
    assert result.stdout == "".join(f"{name} is done\n" for name in scenarios.split()) + f"{OWN_STATUS}\n"
    [message] = [line for line in result.stderr.splitlines() if line != f"sum {SUM}"]
    assert "cannot write in" in message and cause in message
    assert result.stderr.count(f"sum {SUM}") == 3
    if options != "ro":
        shown = product.command("show", tmp_path / "out")
        assert shown.returncode == 0, shown.stderr


@pytest.mark.parametrize(("limit", "cause"), [(4096, "cannot start"), (100_000, "cannot write in")])
def test_a_file_size_limit(tmp_path, limit, cause):
    hook = """
    import contextlib, numpy

    @interpose.on_launch
    def save(launch):
        with contextlib.suppress(OSError):
            numpy.save("large", numpy.ones(100_000))
    """
    command = [CANN.program("state"), "limit_file_size", "add", "add", "show_state"]
    [message] = compare(tmp_path, command, hook=hook, config=DUMP_ALL, env={"FILE_SIZE_LIMIT": limit}).messages
    assert cause in message and "File too large" in message


def test_a_deleted_run_folder(tmp_path):
    command = [CANN.program("state"), "add", "run_command", "add", "add"]
    outcome = compare(tmp_path, command, hook=PRINTING_HOOK, config=DUMP_ALL, env={"COMMAND": "rm -rf run-*/out"})
    [message] = outcome.messages
    assert "cannot write in" in message
    assert outcome.run.stderr.count(f"sum {SUM}") == 3


def test_hooks_that_exit_or_recurse(tmp_path):
    hook = f"""{SUMMING_HOOK}
import ctypes, multiprocessing, sys
from os import _exit

@interpose.on_launch
def leave(launch):
    sys.exit(1)

@interpose.on_launch
def leave_at_once(launch):
    yield
    _exit(1)

@interpose.on_launch
def recurse(launch):
    recurse(launch)

@interpose.on_launch
def call_the_runtime(launch):
    runtime, buffer = ctypes.CDLL(None), ctypes.c_void_p()
    launch.annotate("status", [runtime.aclrtMalloc(ctypes.byref(buffer), 8, 0), runtime.aclrtFree(buffer)])

interpose.on_allocate(lambda event: event.count("allocations"))

@interpose.on_launch(count=1)
def start_a_child(launch):
    child = multiprocessing.get_context("fork").Process(target=sys.exit, args=[5])
    child.start()
    child.join()
    launch.annotate("child", child.exitcode)
"""
    outcome = compare(tmp_path, [CANN.program("state"), "add", "add", "add"], hook=hook)
    assert re.findall(r"hook hook.py:(\w+) raised", outcome.run.stderr) == ["leave", "recurse", "leave_at_once"]
    assert outcome.sums == [SUM] * 3
    assert (outcome.run.notes["status"], outcome.run.notes["child"]) == ([[0, 0]] * 3, [5])
    assert outcome.run.events("counts")[-1]["counts"]["allocations"] == 6


@pytest.mark.parametrize("machine", [CANN, HIP])
def test_a_wait_for_the_device_that_never_ends(tmp_path, machine):
    outcome = compare(tmp_path, [machine.program("threads"), "stall"], machine, config="wait_timeout = 0.3")
    [message] = outcome.messages
    assert "wait_timeout" in message
    assert len(outcome.run.launches) == outcome.launched


def counters_by_thread(folder):
    counters = {}
    for launch in product.Result(0, "", "", folder).launches:
        thread, counter = (int.from_bytes(bytes.fromhex(word["hex"]), "little") for word in launch["args"][0:3:2])
        counters.setdefault(thread, []).append(counter)
    return counters


def test_eight_threads_lose_no_launch_and_memory_stays_flat(tmp_path):
    count = 50_000
    run = product.preload(
        tmp_path, [CANN.program("flood"), "flood"], config="trace = true", env=flood_environment(count)
    )
    assert (run.returncode, run.stderr) == (OWN_STATUS, "")
    first, *_, last = map(int, (tmp_path / "memory").read_text().split())
    assert last - first < 1000, "KiB, while the log grew by over 30 MB"
    assert json.loads(product.command("show", run.folder, "--json").stdout)["launches"] == 8 * count
    run = product.preload(
        tmp_path, [CANN.program("flood"), "flood"], config="trace = true", env=flood_environment(5000)
    )
    assert counters_by_thread(run.folder) == {thread: list(range(5000)) for thread in range(8)}


def kill_when(tmp_path, command, config, env, is_ready, delay):
    (tmp_path / "config.toml").write_text(f'output = "out"\ntrace = true\n{config}')
    env = os.environ | env | {"LD_PRELOAD": product.shim(), "INTERPOSE_CONFIG": "config.toml"}
    with subprocess.Popen(command, env=env, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        while not is_ready() and process.poll() is None:
            time.sleep(0.0005)
        time.sleep(delay)
        process.kill()
    assert process.returncode == -signal.SIGKILL


@pytest.mark.parametrize("seed", range(3))
def test_after_kill_the_log_reads_up_to_the_last_launch(tmp_path, seed):
    command, delay = [CANN.program("flood"), "flood"], random.Random(seed).uniform(0, 0.005)
    pattern = ("*/process.json", "*/lane-0.ring", "*/lane-*.older")[seed]
    kill_when(tmp_path, command, "", flood_environment(10**9), lambda: any(tmp_path.glob(f"out/{pattern}")), delay)
    counters = counters_by_thread(tmp_path / "out")
    for thread, returned in enumerate(struct.unpack("8Q", (tmp_path / "progress").read_bytes())):
        assert counters.get(thread, []) in (list(range(returned)), list(range(returned + 1)))


@pytest.mark.parametrize("seed", range(3))
def test_after_kill_no_dump_pretends_to_be_whole(tmp_path, seed):
    command, delay = [CANN.program("threads"), *["crowd"] * 1000], random.Random(seed).uniform(0, 0.03)
    kill_when(
        tmp_path, command, DUMP_ALL, CANN.environment(), lambda: len([*tmp_path.glob("out/*/dumps/*")]) > 8, delay
    )
    shown = product.command("show", tmp_path / "out", "--json")
    assert shown.returncode == 0, shown.stderr
    dumps = product.Result(0, "", "", tmp_path / "out").dumps
    assert len(json.loads(shown.stdout)["dumps"]) == len(dumps) > 0
    for dump in dumps:
        x, y = product.manifest(dump)["buffers"][:2]
        expected = [(x["before"], 3), (y["before"], 0), (x["after"], 3), (y["after"], 3)]
        assert x["before"] and y["before"]
        assert all((dump / name).read_bytes() == struct.pack("f", value) * 256 for name, value in expected if name)
        assert interpose.open(dump)
