"""Crash reports of real runs on both vendors."""

import json
import os
import re
import shlex
import signal
import subprocess
import time

import pytest

import interpose
from tests.bed import product
from tests.integration.checks import planted


def crash_of(folder, *flags):
    [crash] = json.loads(product.command("show", folder, "--json", *flags, check=True).stdout)["crashes"]
    return crash


def follow_advice(folder, vendor, result):
    words = shlex.split(result.stderr.splitlines()[-1])
    assert words[:3] == ["interpose:", "interpose", "run"]
    again = product.command("run", "-o", folder / "again", *words[3:], env=planted.environment(vendor), cwd=folder)
    [saved] = re.findall(r"saved in (.*)", again.stderr)
    return again, interpose.open(folder / saved)


@pytest.mark.parametrize("vendor", planted.VENDORS)
def test_a_fault_names_its_launch_and_the_advice_catches_the_inputs(tmp_path, vendor):
    result = planted.run(tmp_path, vendor, "fault")
    crash = crash_of(result.folder)
    assert re.search(r"#1 copy .* a=alloc1\+0 out=alloc2\+8192\(freed\) n=256\b", result.stderr)
    if vendor == "hip":
        assert (result.returncode, crash["culprit"]) == (-signal.SIGABRT, None)
        assert "suspects: " in result.stderr
        assert f"on address {crash['fault']['address']}." in result.stderr
        place = crash["address"]
    else:
        assert (result.returncode, result.stdout) == (1, "exception 507035\n")
        assert (crash["culprit"]["index"], crash["culprit"]["known_by"]) == (1, "task")
        assert "failed with 507035: a vector core exception" in result.stderr
        assert "aclrtSynchronizeStream returned 507035" in result.stderr
        pointer = int.from_bytes(bytes.fromhex(result.launches[1]["args"][1]["hex"]), "little")
        place = crash_of(result.folder, "--address", f"{pointer:x}")["address"]
    assert (place["relation"], place["distance"], place["allocation"]["freed"]) == ("inside", 8192, True)
    assert [(user["index"], user["argument"]) for user in place["launches"]] == [(1, "out")]

    again, dump = follow_advice(tmp_path, vendor, result)
    assert (dump.manifest["index"], set(dump.array(0, "float32"))) == (1, {2})
    assert re.search(r"culprit .*\n.* #1 copy .*\n(.* from .*\n){2}.* from .*faults.py:\d+ in fault\n", again.stderr)
    assert "next time" not in again.stderr


@pytest.mark.parametrize("vendor", planted.VENDORS)
def test_sync_leaves_one_culprit_and_no_suspect(tmp_path, vendor):
    crash = crash_of(planted.run(tmp_path, vendor, "fault", "--sync").folder)
    assert (crash["culprit"]["index"], [launch["name"] for launch in crash["unfinished"]]) == (1, ["copy"])
    assert [error["call"] for error in crash["errors"]] == ["aclrtSynchronizeStream"] * (vendor == "cann")


@pytest.mark.parametrize("vendor", planted.VENDORS)
def test_a_fault_in_a_graph_leads_to_its_kernel(tmp_path, vendor):
    result = planted.run(tmp_path, vendor, "graph_fault")
    assert re.search(r"#2 graph of 2 kernels .*\n.* #1 store .* out=alloc2\+8192\(freed\) index=1\n", result.stderr)
    if vendor == "cann":
        assert crash_of(result.folder)["culprit"] == {"index": 2, "known_by": "task", "member": 1}
    assert " --dump store --keep-last 3 " in result.stderr and "--dump accumulate" not in result.stderr
    _, dump = follow_advice(tmp_path, vendor, result)
    assert "store" in dump.manifest["kernel"] and not dump.manifest["captured"]


@pytest.mark.parametrize("vendor", planted.VENDORS)
def test_show_lists_what_a_hanging_process_waits_for(tmp_path, vendor):
    words = [*product.INTERPOSE, "run", "-o", tmp_path, *planted.command(vendor, "hang")]
    with subprocess.Popen(words, env=os.environ | planted.environment(vendor), stderr=subprocess.PIPE) as process:
        try:
            while process.poll() is None and not has_launched(tmp_path, "spin"):
                time.sleep(0.05)
            shown = product.command("show", tmp_path).stdout
        finally:
            process.terminate()
        assert b"ended by signal 15" in process.stderr.read()
    assert re.search(r"is still running\n.*1 launch not known to have finished.*\n +#1 spin .*\n$", shown)
    assert process.returncode == -signal.SIGTERM


def has_launched(folder, kernel):
    return any(folder.glob("*/process.json")) and any(interpose.open(folder).launches(kernel))


def test_sync_names_the_launch_that_never_ends(tmp_path):
    script = "import os, sys; sys.argv[1:] = sys.argv[2:]; import faults; faults.hang(); os._exit(3)"
    python, _, _, *arguments = planted.command("cann")
    variables = planted.environment("cann") | {"PYTHONPATH": str(planted.HERE)}
    program = [python, "-Bc", script, "-", *arguments]
    result = product.run(tmp_path, program, "--sync", "--wait-timeout", "1", env=variables)
    assert re.search(r"within wait_timeout\n.*the culprit .*\n.* #1 spin ", result.stderr), result.stderr
