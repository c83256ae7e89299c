"""What to run after a crash or a hang, chosen by what the report says."""

import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Any

from interpose.model.frames import shortest
from interpose.runs.process import Process

_NAMES_IN_COMMAND = 4
_DUMPS_TO_KEEP = 3
_CHECKS = {
    "bad access": ("to look for overruns and for freed or foreign pointers", "bounds", "pointers"),
    "unknown line": ("to find the source line, in a Triton kernel or a build from `interpose instrument`", "memory"),
    "freed memory": ("to see whether the free was ordered after the kernel", "races"),
    "resources": ("to compare each launch with the limits of its kernel and the device", "launch"),
    "stuck blocks": ("to see whether more blocks wait for each other than there are cores", "launch"),
}


class Advisor:
    def __init__(self, process: Process, command: Sequence[str] | None) -> None:
        self._process = process
        self._command = command or process.command

    def rerun(self, names: Iterable[str], *, has_culprit: bool) -> str:
        """The command that saves the inputs of these kernels next time."""
        globs = [re.sub(r"([*?\[])", r"[\1]", name) for name in dict.fromkeys(names)]
        flags = ["--sync"] * (not has_culprit or self._process.sync)
        for glob in globs if len(globs) <= _NAMES_IN_COMMAND else ["*"]:
            flags += [f"--dump={glob}"] if glob.startswith("-") else ["--dump", glob]
        return self._run(*flags, "--keep-last", str(_DUMPS_TO_KEEP))

    def next_steps(self, report: dict[str, Any], symptoms: Sequence[str]) -> list[dict[str, str]]:
        """`symptoms` are those of `ErrorCodes`. A check that was on already is not advised again."""
        steps = {}
        if dump := _dump_of_culprit(report):
            check = ["--check", "bounds"] if "bad access" in symptoms else []
            steps["to launch the culprit again, on its own"] = shlex.join(
                ["interpose", "replay", *check, shortest(dump)]
            )
        allocation = report["address"] and report["address"]["allocation"]
        for symptom in (*symptoms, *["freed memory"] * bool(allocation and allocation["freed"])):
            why, *checks = _CHECKS[symptom]
            if unused := self._unused(*checks):
                steps[why] = self._run("--check", unused)
        return [{"why": why, "command": command} for why, command in steps.items()]

    def _unused(self, *checks: str) -> str:
        used = {hook["name"] for hook in self._process.hooks}
        return ",".join(check for check in checks if check not in used)

    def _run(self, *flags: str) -> str:
        rank = [] if self._process.rank is None else ["--rank", str(self._process.rank)]
        return shlex.join(["interpose", "run", *flags, *rank, "--", *self._command])


def _dump_of_culprit(report: dict[str, Any]) -> str | None:
    index = report["culprit"] and report["culprit"]["index"]
    return next((launch["dump"] for launch in report["unfinished"] if launch["index"] == index), None)
