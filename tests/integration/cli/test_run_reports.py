"""The summary, trace, crash report, diff and doctor, on real programs under the shim."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import interpose
from interpose.cli.main import main
from tests.bed import cann, hip
from tests.bed.cache import REPOSITORY, tool
from tests.integration.checks import planted

INTERPOSE = [sys.executable, "-m", "interpose"]
LATEST = "interpose.out/latest"
HOST_ARGS = "aclrtLaunchKernelWithHostArgs"
TILING = f"""
[[kernel]]
match = "add_custom"
tiling = {{ header = "{cann.EXAMPLE / "add_tiling.h"}", struct = "AddTiling" }}
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def offline(capsys):
    def call(*words, status=0):
        assert main(list(map(str, words))) == status
        output = capsys.readouterr().out
        return json.loads(output) if "--json" in words else output

    return call


def call(words, variables):
    return subprocess.run(words, env=os.environ | variables, capture_output=True, text=True, timeout=120)


def on_hip(options, *scenarios, version="6.3.3"):
    words = [*INTERPOSE, "run", *shlex.split(options), hip.program(hip.APPS / "scenarios.hip"), *scenarios]
    return call(words, hip.environment(version, "packets"))


def cann_command(*choices, flags=()):
    return [cann.scenarios(), cann.add_kernel(*flags), HOST_ARGS, *choices]


def on_cann(options, *choices, flags=()):
    return call(
        [*INTERPOSE, "run", *shlex.split(options), *cann_command(*choices, flags=flags)], cann.environment("9.2")
    )


def test_print_trace_and_summary_agree_with_the_device(offline):
    result = on_hip("--print '*' --dump 'scael*'", "in-place", "struct", "graph")
    packets = hip.packets("packets")
    assert (result.returncode, result.stdout.count("\n")) == (0, 3)
    assert f"{len(packets)} launches of 3 kernels" in result.stderr
    assert "'scael*' matched no kernel; nearest: scale" in result.stderr
    printed = re.findall(r"#\d+ .*", result.stderr)
    assert printed[0] == "#0 scale grid=4x1x1 block=64x1x1 arg0=alloc1+0 arg1=2.0 arg2=256"
    assert re.search(r"axpy .* arg0=\{[\w+]+, alloc2\+0, alloc3\+0, ", printed[1])
    assert printed[:4] == offline("trace", LATEST).splitlines()[:4]
    launches = [launch for launch in interpose.open(LATEST).launches() if not launch["captured"]]
    kernels = [kernel for launch in launches for kernel in launch.get("launches", [launch])]
    assert [kernel["kernel"] for kernel in kernels] == [packet["kernel"] for packet in packets]


def test_knowledge_given_afterwards_names_tiling_fields(offline):
    on_cann("")
    Path("kernels.toml").write_text(TILING)
    assert offline("trace", LATEST).endswith("tiling=[256, 4]\n")
    assert offline("trace", LATEST, "-c", "kernels.toml").endswith("tiling={totalLength=256, tileNum=4}\n")


def test_a_summary_covers_its_own_invocation_and_findings_can_fail_it(offline):
    Path("hook.py").write_text("import interpose\ninterpose.on_launch(lambda launch: launch.report('odd'))")
    first = on_cann("-o out --hook hook.py --error-exitcode 9 --dump '*' --max-buffer 16", "repeat=3")
    second = on_cann("-o out --error-exitcode 9")
    assert (first.returncode, second.returncode) == (9, 0)
    assert "3 findings (hook.py:<lambda>)" in first.stderr and "left out" in first.stderr
    assert second.stderr.splitlines()[:2] == [
        "interpose: out also holds 1 process of an earlier job; a new -o keeps them apart",
        "interpose: 1 launch of 1 kernel, recorded in out",
    ]
    assert offline("show", "out", "--json")["launches"] == 4
    [dump] = interpose.open("out").dumps()
    assert "add_custom" in offline("show", dump.path)
    assert on_cann("--quiet").stderr == ""


@pytest.mark.parametrize("version", hip.VERSIONS)
def test_a_hip_fault_names_suspects_and_the_advice_catches_the_culprit(offline, version):
    result = on_hip("", "fault", version=version)
    assert result.returncode == -signal.SIGABRT
    assert "suspects" in result.stderr and "past the end of alloc1 (live, 1 KiB" in result.stderr
    [crash] = offline("show", LATEST, "--json")["crashes"]
    stored_at = int(re.search(r"storing at (\w+)", result.stderr)[1], 16)
    assert int(crash["address"]["address"], 16) == stored_at - stored_at % 4096
    assert crash["culprit"] is None and "store_at" in [launch["name"] for launch in crash["unfinished"]]
    advice = shlex.split(result.stderr.splitlines()[-1])[2:]
    again = call([*INTERPOSE, *advice], hip.environment(version))
    assert re.search(r"the culprit .*\n.* #1 store_at .* arg0=alloc1\+0 arg1=1100", again.stderr)
    assert "store_at" in interpose.open(LATEST).dumps()[-1].manifest["kernel"]


def test_a_use_after_free_leads_to_the_freed_allocation(offline):
    on_hip("", "use-after-free")
    place = offline("show", LATEST, "--json")["crashes"][0]["address"]
    assert (place["relation"], place["allocation"]["serial"], place["allocation"]["freed"]) == ("inside", 2, True)
    assert [(user["name"], user["argument"]) for user in place["launches"]] == [("store_at", "arg0")]
    assert "at offset 16 in alloc2" in offline("show", LATEST, "--address", f"{int(place['address'], 16) + 16:x}")


def test_the_summary_explains_bad_input_once(offline):
    Path("hook.py").write_text("import interpose\ninterpose.on_launch(lambda launch: 1 / 0)")
    result = on_cann("--hook hook.py --print '*' --rank 0 --meminfo 'Add*' --skip 9", "repeat=12")
    assert (result.returncode, result.stdout) == (0, "256 of 256 sums are correct\n")
    assert result.stderr.count("raised ZeroDivisionError") == result.stderr.count("Traceback") == 1
    assert "failures of hook hook.py:<lambda>: 3\n" in result.stderr
    assert "hook meminfo: 'Add*' matched no kernel; nearest: add_custom\n" in result.stderr
    assert "interpose: 1 warning; to list again: interpose show interpose.out/" in result.stderr
    assert "warning: hook hook.py:<lambda> raised ZeroDivisionError at launch #9" in offline("show", LATEST)
    assert "hook print: selects a rank that no process here had" in on_cann("--print '*' --rank 5").stderr


def test_the_summarys_command_can_be_pasted(offline):
    Path("hook.py").write_text("import interpose\ninterpose.on_launch(lambda launch: 1 / 0)")
    pasted = on_cann("--hook hook.py -o 'my run (2)'").stderr.partition("to list again: interpose ")[2]
    assert "recorded in my run (2)" in offline(*shlex.split(pasted))


def test_the_summary_says_why_it_saw_no_launch():
    idle = call([*INTERPOSE, "run", "true"], {})
    assert "no launch was seen, and no call to HIP or CANN. Likely causes:" in idle.stderr and not os.listdir()
    allocating = call([*INTERPOSE, "run", *planted.command("cann", "extents")], planted.environment("cann"))
    assert "no launch was seen, although the program called a runtime" in allocating.stderr


def test_a_launch_of_unreadable_code_is_recorded_by_name_with_the_reason(offline):
    image = bytearray(cann.add_kernel().read_bytes())
    image[18] ^= 1  # the machine, which the runtime does not look at
    Path("kernel.o").write_bytes(image)
    words = [*INTERPOSE, "run", cann.scenarios(), "kernel.o", "rtKernelLaunch"]
    assert re.search(r"code not read for add_custom\w*: \w+", call(words, cann.environment("9.2")).stderr)
    assert offline("trace", LATEST).startswith("#0 add_custom")


def test_json_forms_have_the_keys_that_the_manual_names(offline):
    def keys(value):
        if isinstance(value, dict):
            return set(value).union(*(keys(inner) for key, inner in value.items() if key not in ("counts", "stack")))
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    on_hip("-o good --digest '*'", "graph", "in-place")
    on_hip("-o bad --digest '*' --check pointers --dump-findings --print x", "graph", "use-after-free")
    reports = [offline("show", "bad", "--json"), offline("diff", "good", "bad", "--json", status=1)]
    assert all(reports[0][key] for key in ("findings", "dumps", "crashes", "unmatched"))
    manual = set(re.findall(r"`(\w+)`", (REPOSITORY / "docs/commands.md").read_text()))
    assert keys([*reports, *interpose.open("bad").launches()]) - manual == set()
    assert [name for name in dir(interpose.open("bad")) if name[0] != "_"] == ["dumps", "launches", "path"]


@pytest.mark.parametrize("hook", ["--digest", "--dump"])
def test_diff_finds_the_kernel_whose_output_differs(offline, hook):
    for name, flags in (("good", ()), ("again", ()), ("bad", ("-DSUBTRACT",))):
        on_cann(f"-o {name} {hook} '*'", flags=flags)
    assert offline("diff", "good", "again") == "no difference in 1 launch\n"
    text = offline("diff", "good", "bad", status=1)
    assert re.match(r"first difference: #0 add_custom .*; inputs equal\n  arg ?2 differs afterwards\n", text)
    assert "the code differs for: add_custom" in text


def test_digests_look_past_addresses_in_buffers_and_see_a_changed_input(offline):
    Path("hook.py").write_text(
        "import interpose\ninterpose.on_launch('scale', skip=4, count=1)(lambda launch: launch.args[0].write(b'1234'))"
    )
    for name, options in (("a", ""), ("b", ""), ("c", "--hook hook.py")):
        on_hip(f"-o {name} {options} --digest '*'", "table", "repeated")
    assert offline("diff", "a", "b") == "no difference in 11 launches\n"
    [first] = offline("diff", "a", "c", "--json", status=1)["first_differences"]
    assert (first["name"], first["occurrence"], first["inputs_equal"]) == ("scale", 4, False)


@pytest.mark.parametrize("runtime", ["hip", "cann"])
def test_doctor_finds_the_devices_and_starts_the_interpreter(runtime):
    variables = hip.environment("6.3.3", gpus=2) if runtime == "hip" else cann.environment("8.5")
    result = call([*INTERPOSE, "doctor", "--json"], variables)
    report = json.loads(result.stdout)
    assert (result.returncode, report["embedding"]["started"], os.listdir()) == (0, True, [])
    assert [target[:6] for target in report["runtimes"][runtime]["devices"]] == [
        {"hip": "gfx90a", "cann": "Ascend"}[runtime]
    ] * 2


def test_doctor_survives_a_runtime_that_aborts():
    source = "#include <stdlib.h>\nint rtGetDeviceCount(int *count) { abort(); }"
    subprocess.run([tool("gcc"), "-shared", "-x", "c", "-", "-o", "libruntime.so"], input=source, text=True, check=True)
    result = call([*INTERPOSE, "doctor"], {"LD_LIBRARY_PATH": os.getcwd()})
    assert result.returncode == 0
    assert re.search(r"^cann .*it ended the process \(Aborted\)", result.stdout, re.MULTILINE)


def test_a_folder_that_holds_an_earlier_job(offline):
    earlier = "twice also holds 1 process of an earlier job"
    assert "earlier job" not in on_cann("-o twice").stderr + on_cann("-o once").stderr
    assert earlier in call([*INTERPOSE, "env", "-o", "twice"], {}).stderr
    assert earlier in on_cann("--quiet -o twice").stderr
    assert offline("diff", "twice", "once", status=1).startswith("A has 2 processes with launches, and B has 1")
    assert offline("diff", "once", "twice", "--json", status=1)["unequal_processes"] == [{"rank": None, "a": 1, "b": 2}]
    assert offline("diff", "twice", "twice", "--json")["unequal_processes"] == []


def test_ranks_that_share_a_folder_are_no_earlier_job():
    def warned(rank):
        words = [*INTERPOSE, "run", "-o", "shared", *cann_command()]
        return "earlier job" in call(words, cann.environment("9.2") | {"RANK": rank}).stderr

    assert [warned(rank) for rank in "101"] == [False, False, True]


def test_a_kernel_entry_that_matches_nothing(offline):
    Path("kernels.toml").write_text("[[kernel]]\nmatch = ['add', 'add_*']\n")
    line = "[[kernel]] 'add' matched no kernel; nearest: add_custom\n"
    given = ("-c", "kernels.toml")
    texts = [on_cann("-c kernels.toml --dtype 0=float32").stderr, offline("show", LATEST, *given)]
    texts += [call([*INTERPOSE, *words, *given], {}).stderr for words in (["trace", LATEST], ["diff", LATEST, LATEST])]
    assert [(line in text, text.count("matched no kernel")) for text in texts] == [(True, 1)] * 4
    assert offline("show", LATEST, *given, "--json")["unmatched_entries"] == [
        {"pattern": "add", "nearest": ["add_custom"]}
    ]


def test_a_remark_with_no_stderr_to_go_to_does_not_stop_the_program():
    on_cann("-o twice")
    result = call(["sh", "-c", '"$@" 2>&-', "sh", *INTERPOSE, "run", "-o", "twice", "echo", "ran"], {})
    assert (result.returncode, result.stdout) == (0, "ran\n")
