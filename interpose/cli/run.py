"""interpose run: a program under the shim, then a summary or a crash report."""

import argparse
import os
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from interpose.config import Config
from interpose.config.flags import add_run_options, from_run_options
from interpose.errors import InputError
from interpose.launcher import application, preflight
from interpose.launcher.environment import variables
from interpose.runs import job
from interpose.text import say

NOT_EXECUTABLE = 126
NOT_FOUND = 127


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "interpose run [options] [--] CMD..."
    add_run_options(parser)
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="CMD", help="the program and its arguments")


def run(arguments: argparse.Namespace) -> int:
    command = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if not command:
        raise InputError("name the program to run, as in: interpose run -- ./app")
    config = from_run_options(arguments)
    frameworks = preflight.check(config)
    # The first process that calls a runtime makes the folder, so a run that sees nothing leaves nothing.
    folder = config.output or job.default_folder(Path.cwd())
    invocation = os.urandom(8).hex()
    environment = application.given_environment()
    environment.update(variables(replace(config, output=folder), invocation, environment, frameworks))
    try:
        with _compiler(config, invocation):
            status = application.supervise(command, environment)
    except OSError as error:
        return _explain_failed_start(command[0], error)
    try:
        findings = _report(config, folder, invocation, command, status)
    except (Exception, KeyboardInterrupt) as error:  # the application's result must get through
        findings = 0
        with suppress(Exception):
            say(f"no summary of {folder}: {error!r}")
    if status == 0 and findings and config.error_exitcode is not None:
        return config.error_exitcode
    return application.end_like(status)


def _compiler(config: Config, invocation: str) -> AbstractContextManager[None]:
    if not any(hook.use == "memory" for hook in config.hooks):
        return nullcontext()
    from interpose.instrument import service

    return service.running(invocation)


def _explain_failed_start(program: str, error: OSError) -> int:
    if not isinstance(error, FileNotFoundError):
        say(f"cannot run {program}: {error.strerror}")
        return NOT_EXECUTABLE
    if not os.path.exists(program):
        say(f"{program}: command not found")
    elif "/" in program:
        say(f"cannot run {program}: the interpreter that it names is missing (do its lines end in CRLF?)")
    else:
        say(f"{program}: command not found; write ./{program} for the file in this folder")
    return NOT_FOUND


def _report(config: Config, folder: Path, invocation: str, command: list[str], status: int) -> int:
    """Print what this invocation's processes recorded, and return the number of findings."""
    from interpose.reports import crash_text, summary, summary_text
    from interpose.reports.crash import crashes
    from interpose.reports.no_launches import explain_no_launch
    from interpose.runs.process import read_invocation

    processes = read_invocation(folder, invocation, config.kernels)
    report = summary.summarize(folder, processes, config.kernels)
    lines = []
    if not config.quiet:
        lines += summary_text.render(report, brief=True) if processes else []
        if not report["launches"] and not report["kernels"]:
            lines += explain_no_launch(command[0], folder, processes)
    lines += crash_text.render(crashes(processes, command=command, status=status, for_text=True))
    if lines:
        prefix = "" if job.rank() is None else f"[rank {job.rank()}] "
        say("\n".join(prefix + line for line in lines))
    return len(report["findings"]) + int(report["lost"].get("findings", 0))
