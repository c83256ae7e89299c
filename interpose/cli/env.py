"""interpose env: the variables that put a program under the shim without `run`."""

import argparse
import os
import shlex
import sys

from interpose.config.flags import add_run_options, from_run_options
from interpose.launcher import preflight
from interpose.launcher.environment import variables
from interpose.launcher.installation import shim_path
from interpose.text import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--shim", action="store_true", help="print only the library's path, for LD_PRELOAD")
    add_run_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.shim:
        lines = [str(shim_path())]
    else:
        config = from_run_options(arguments)
        frameworks = preflight.check(config)
        if config.error_exitcode is not None:
            say("--error-exitcode takes effect only under `interpose run`")
        settings = variables(config, None, os.environ, frameworks)
        lines = [f"export {name}={shlex.quote(value)}" for name, value in settings.items()]
    sys.stdout.buffer.write(os.fsencode("".join(f"{line}\n" for line in lines)))
    return 0
