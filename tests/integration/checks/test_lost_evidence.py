"""Reports say what really went wrong: a trap, a full disk, or a hook that hangs."""

import json
import re
import signal

import pytest

from tests.bed import hip, product
from tests.integration.checks import planted
from tests.integration.hosts.test_faults import on_small_disk


@pytest.mark.parametrize("version", hip.EVERY_VERSION)
def test_a_trap_is_explained(tmp_path, version):
    result = product.run(tmp_path, [hip.program(hip.APPS / "trap.hip")], "--sync", env=hip.environment(version))
    assert result.returncode == (1 if version == hip.NEWEST else -signal.SIGABRT)
    assert re.search(r"a kernel failed an assert.*\n(.*719.*\n)?.*the culprit .*\n.* #1 check_index ", result.stderr)


def test_a_run_on_a_disk_that_filled_up_says_what_it_lacks(tmp_path):
    fill = "COMMAND='cat /dev/zero >disk/filler 2>&-; true'"
    more = '[[hook]]\\nuse = "meminfo"\\noptions = { offset = 40 }\\n[[hook]]\\nuse = "more.py"'
    (tmp_path / "more.py").write_text("import interpose\ninterpose.on_launch(lambda launch: launch.report('x' * 5000))")
    script = f"""printf '{more}' >>config.toml; {fill} "$@" add run_command add add; cp -r disk/out ."""
    result = on_small_disk(tmp_path, "size=8m", script)
    assert "Traceback" not in result.stderr and result.stderr.count("cannot write in") == 1
    report = json.loads(product.command("show", tmp_path / "out", "--json").stdout)
    assert {what: report["lost"][what] for what in ("dumps", "findings", "saved files")} == dict.fromkeys(
        ("dumps", "findings", "saved files"), 2
    )
    assert (len(report["dumps"]), report["processes"][0]["state"], report["crashes"]) == (1, "exited", [])
    assert "dumps that could not be written whole: 2" in product.command("show", tmp_path / "out").stdout
    for command in ["show"], ["trace"], ["diff", tmp_path / "out"]:
        shown = product.command(*command, tmp_path / "out")
        assert "is incomplete: it could not be written (No space left on device)" in shown.stdout + shown.stderr


STOPPING = """
import os, signal

def stop(*_):
    os.kill(os.getpid(), signal.SIGKILL)  # as a watchdog does to a hook that hangs

def harmless(launch):
    pass

def after(launch):
    yield
    stop()

"""


@pytest.mark.parametrize(
    ("vendor", "hooks", "name", "held", "suspects"),
    [
        ("hip", "interpose.on_launch(stop)", "stop", "hold", 0),
        ("cann", "[interpose.on_launch(hook) for hook in (harmless, stop, after)]", "stop", "hold", 0),
        ("cann", "interpose.on_launch(after)", "after", None, 1),
        ("cann", "interpose.on_allocate(stop)", "stop", None, 0),
        ("cann", "interpose.on_load(stop)", "stop", None, 0),
    ],
)
def test_a_hook_that_never_ends_is_named_and_its_launch_is_no_suspect(tmp_path, vendor, hooks, name, held, suspects):
    result = planted.run(tmp_path, vendor, "bad_pointers", hook=STOPPING + hooks)
    [crash] = json.loads(product.command("show", result.folder, "--json").stdout)["crashes"]
    [running] = crash["running_hooks"]
    assert (running["hook"], running["before"] and running["before"]["name"]) == (f"hook.py:{name}", held)
    assert crash["unfinished_count"] == suspects
    assert f"hook hook.py:{name} was running" in result.stderr and "on the host" not in result.stderr
