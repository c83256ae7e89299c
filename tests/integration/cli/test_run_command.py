"""`run` and `env` around programs that call no runtime: whatever a program can observe must stay as it was."""

import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.bed.cache import check, tool

INTERPOSE = [sys.executable, "-m", "interpose"]
RUN = [*INTERPOSE, "run", "--quiet", "--"]
COUNT_SIGNALS = """
import signal, sys
number = int(sys.argv[1])
signal.pthread_sigmask(signal.SIG_BLOCK, [number])
print("ready", flush=True)
signal.sigwait([number])
sys.exit(12 if signal.sigtimedwait([number], 0.4) else 11)
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -SEGV $$", -11), ("kill -KILL $$", -9)])
def test_the_ending_passes_through(script, status):
    assert call(*RUN, "sh", "-c", script).returncode == status


def test_streams_descriptors_and_arguments_pass_through():
    reading, writing = os.pipe()
    script = f'cat; echo "$@"; echo side > /dev/fd/{writing}'
    words = ["sh", "-c", script, "sh", "--", "--trace", "-o"]
    result = call(*INTERPOSE, "run", *words, input="in\n", pass_fds=[writing])
    os.close(writing)
    with open(reading) as side:
        assert (result.stdout, side.read()) == ("in\n-- --trace -o\n", "side\n")
    assert "no launch was seen" in result.stderr
    assert all(line.startswith("interpose: ") for line in result.stderr.splitlines())
    assert os.listdir() == []


def test_ignored_and_blocked_signals_stay_so():
    def prepare():
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    words = ["grep", "^Sig[IB]", "/proc/self/status"]
    assert call(*RUN, *words, preexec_fn=prepare).stdout == call(*words, preexec_fn=prepare).stdout != ""


@pytest.mark.parametrize("locale", [{}, {"LC_CTYPE": "C"}])
def test_the_environment_gains_only_our_variables(tmp_path, locale):
    (tmp_path / "hook.py").write_text(
        "import os, interpose\nos.environ['LEAK'] = '1'\nprint('noise')\ninterpose.on_exit(list)"
    )
    given = {"PATH": os.environ["PATH"], "ODD": "a=b\nc", **locale}
    output = call(*INTERPOSE, "run", "--hook", "hook.py", "env", "-0", env=given).stdout
    seen = dict(entry.split("=", 1) for entry in output.split("\0")[:-1])
    ours = ("INTERPOSE_SETTINGS", "LD_PRELOAD", "GLIBC_TUNABLES", "ASAN_OPTIONS")
    ours += ("TASK_QUEUE_ENABLE", "INTERPOSE_TASK_QUEUE_OFF")
    assert {name: value for name, value in seen.items() if name not in ours} == given


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once_whether_sent_to_us_or_to_the_group(send):
    words = [*RUN, sys.executable, "-c", COUNT_SIGNALS, str(int(signal.SIGTERM))]
    with subprocess.Popen(words, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        os.kill(process.pid, signal.SIGSTOP)  # else the two copies might merge while pending
        send(process.pid, signal.SIGTERM)
        subprocess.run(["sleep", "0.05"])
        os.kill(process.pid, signal.SIGCONT)
    assert process.returncode == 11


def test_ctrl_c_on_a_terminal_arrives_once():
    child, terminal = pty.fork()
    if child == 0:
        script = "import os; assert os.isatty(0) and os.isatty(1)" + COUNT_SIGNALS
        os.execv(sys.executable, [*RUN, sys.executable, "-c", script, str(int(signal.SIGINT))])
    assert os.read(terminal, 100).startswith(b"ready")
    os.write(terminal, b"\x03")
    status = os.waitpid(child, 0)[1]
    os.close(terminal)
    assert os.waitstatus_to_exitcode(status) == 11


def test_killing_us_kills_the_program():
    with subprocess.Popen([*RUN, "sh", "-c", "echo ready; exec sleep 50"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
        assert process.communicate(timeout=20)[0] == b""


def test_a_program_that_cannot_start(tmp_path):
    (tmp_path / "data").write_text("")
    absent, refused = call(*RUN, "no-such-program"), call(*RUN, "./data")
    assert (absent.returncode, absent.stderr) == (127, "interpose: no-such-program: command not found\n")
    assert (refused.returncode, refused.stderr) == (126, "interpose: cannot run ./data: Permission denied\n")


def test_a_static_program_is_named_as_the_cause(tmp_path):
    check(tool("gcc"), "-static", "-x", "c", "-", "-o", "static", input="int main(void) { return 0; }")
    assert "./static is linked statically" in call(*INTERPOSE, "run", "./static").stderr


@pytest.mark.parametrize(
    ("source", "cause"), [("\nimport absent_module", "hook.py:2"), ("import os; os.abort()", "Abort")]
)
def test_a_broken_hook_stops_the_run_before_the_program_starts(tmp_path, source, cause):
    (tmp_path / "hook.py").write_text(source)
    result = call(*INTERPOSE, "run", "--hook", "hook.py", "echo", "started")
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_env_prints_only_lines_for_a_shell(tmp_path):
    (tmp_path / "it's a hook.py").write_text("import interpose\nprint('noise')\ninterpose.on_exit(list)")
    shim = call(*INTERPOSE, "env", "--shim").stdout.removesuffix("\n")
    lines = call(*INTERPOSE, "env", "--hook", "it's a hook.py", env=os.environ | {"LD_PRELOAD": "libm.so.6"}).stdout
    result = call("sh", "-ec", f"{lines}echo $LD_PRELOAD")
    assert os.path.isfile(shim) and result.stderr == ""
    assert sorted(result.stdout.replace(":", " ").split()) == sorted([shim, "libm.so.6"])
