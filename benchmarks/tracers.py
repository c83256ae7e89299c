"""The launch loop under each tracer. A hook counts its calls, so that the run that is timed is the one checked."""

import importlib.util
import re
import sys
import time
from pathlib import Path
from typing import NamedTuple

import interpose
from benchmarks.figures import UNMEASURED
from benchmarks.running import (
    Command,
    Cost,
    Missing,
    Variables,
    build,
    call,
    check_run,
    count_lines,
    expect,
    kernels,
    parse_seconds,
    preloaded,
    real_runtime,
    tool,
)

_LAUNCH = "hipLaunchKernel"
_HOOK = """
import interpose
hits = 0

@interpose.on_launch({selectors})
def hook(launch):
    global hits
    hits += 1
    {body}

@interpose.on_exit
def end():
    open("hits", "w").write(str(hits))
"""
_UFTRACE_SCRIPT = f"""
UFTRACE_FUNCS = ["{_LAUNCH}"]
hits = 0

def uftrace_entry(context):
    global hits
    hits += 1
    context["name"], context["args"][1], context["args"][3]

def uftrace_end():
    with open("hits", "w") as file:
        file.write(str(hits))
"""


class Loop(NamedTuple):
    """The settings of programs/loop.c. Each method runs it, and gives the cost of one launch."""

    batches: int
    batch_size: int
    threads: int = 1
    busy_kernels: int = 1
    registered_kernels: int = 1
    allocations: int = 2
    hip_version: str | None = None  # None for the runtime that does nothing

    @property
    def launches(self) -> int:
        return self.batches * self.batch_size * self.threads

    def alone(self, folder: Path) -> Cost:
        return self._run([], folder)

    def recorded(self, folder: Path, config: str = "") -> Cost:
        cost = self._run([], folder, preloaded(folder, self._variables(), config))
        check_run(folder, self.launches)
        expect("arguments of a recorded launch", len(next(interpose.Run(folder / "run").launches())["args"]), 4)
        return cost

    def traced(self, folder: Path) -> Cost:
        cost = self.recorded(folder, "trace = true")
        expect("first launch in the log", next(interpose.Run(folder / "run").launches())["index"], 0)
        return cost

    def hooked(self, folder: Path, *, selectors: str = "", body: str = "", hits: int | None = None) -> Cost:
        (folder / "hook.py").write_text(_HOOK.format(selectors=selectors, body=body))
        cost = self.recorded(folder, '[[hook]]\nuse = "hook.py"')
        expect("calls of our hook", _hits(folder), self.launches if hits is None else hits)
        return cost

    def least_recorder(self, folder: Path) -> Cost:
        recorder = build("least_recorder", "-shared", "-fPIC")
        cost = self._run([], folder, {**self._variables(), "LD_PRELOAD": str(recorder)})
        expect("calls of the least recorder", _hits(folder), self.launches)
        return cost

    def uftrace(self, folder: Path, *options: str) -> Cost:
        arguments = f"{_LAUNCH}@arg1,arg2,arg3,arg4"
        cost = self._run([tool("uftrace"), "record", "--force", "--no-event", "-A", arguments, *options], folder)
        report = call(["uftrace", "report", "--output-fields=call"], folder).read_text()
        expect("calls that uftrace recorded", re.findall(rf"(\d+) +{_LAUNCH}", report), [str(self.launches)])
        return cost

    def uftrace_script(self, folder: Path) -> Cost:
        (folder / "script.py").write_text(_UFTRACE_SCRIPT)
        cost = self.uftrace(folder, "--script", str(folder / "script.py"))
        expect("calls of uftrace's script", _hits(folder), self.launches)
        return cost

    def ltrace(self, folder: Path) -> Cost:
        cost = self._run([tool("ltrace"), "-f", "-e", _LAUNCH, "-o", "calls"], folder)
        expect("calls that ltrace recorded", count_lines(folder / "calls", f"{_LAUNCH}(".encode()), self.launches)
        return cost

    def frida(self, folder: Path) -> Cost:
        if importlib.util.find_spec("frida") is None:
            raise Missing("frida")
        # Frida looks for phones through adb and usbmuxd. In a network of its own, it reaches neither.
        alone = [tool("unshare"), "--map-root-user", "--net", "env", "USBMUXD_SOCKET_ADDRESS=127.0.0.1:27015"]
        cost = self._run([*alone, sys.executable, Path(__file__).with_name("under_frida.py"), _LAUNCH], folder)
        expect("calls of Frida's hook", _hits(folder), self.launches)
        return cost

    def _variables(self) -> Variables:
        return real_runtime(self.hip_version) if self.hip_version else {"LD_LIBRARY_PATH": str(_idle_runtime().parent)}

    def _run(self, tracer: Command, folder: Path, variables: Variables | None = None) -> Cost:
        loop = build("loop", _idle_runtime(), "-pthread")
        start = time.monotonic()
        output = call([*tracer, loop, kernels(), *self[:-1]], folder, variables or self._variables())
        quickest = parse_seconds(output.read_text(), at_most=(time.monotonic() - start) / self.batches)
        return Cost(quickest / self.batch_size, UNMEASURED)


def _hits(folder: Path) -> int | None:
    file = folder / "hits"
    return int(file.read_text()) if file.exists() else None


def _idle_runtime() -> Path:
    """The loop links to it by the real runtime's name, and so runs on either."""
    name = "libamdhip64.so.5"
    return build("idle_runtime", "-shared", "-fPIC", f"-Wl,-soname,{name}", output=name)
