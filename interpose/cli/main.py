"""Picks the command, and turns errors into a message and an exit status."""

import argparse
import importlib
import os
import signal
import sys
import traceback
from collections.abc import Sequence

from interpose.errors import Error, InputError
from interpose.text import say

# Each is a module beside this one, with add_arguments(parser) and run(arguments) -> exit status.
COMMANDS = {
    "run": "run a program under the shim, then print a summary or a crash report",
    "env": "print the export lines that do the same without run",
    "inspect": "list the device code in files, folders and wheels",
    "extract": "write the bare code objects of a file",
    "trace": "print the recorded launches of a run",
    "show": "print a run's summary or crash report, or a dump's contents",
    "replay": "launch a dumped kernel again and compare its outputs",
    "shrink": "write a smaller dump that replays the same",
    "diff": "compare two runs or two dumps",
    "export": "turn a dump into a form that needs no interpose",
    "instrument": "build a HIP source or LLVM IR for --check memory",
    "doctor": "say what was found on this machine and how to fix what was not",
}
WRONG_INPUT = 2
TOOL_FAILED = 3


def parse(words: list[str]) -> argparse.Namespace:
    # No abbreviations: a flag added later would make one ambiguous, and break the scripts that use it.
    parser = argparse.ArgumentParser(
        prog="interpose", description="See and change the kernel launches of HIP and CANN programs.", allow_abbrev=False
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if words[:1] == [name]:  # import only the command in use, to start quickly
            module = importlib.import_module(f"interpose.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
            if getattr(module, "TAKES_FLAGS", False):  # argparse cannot keep them apart from its own
                end = words.index("--") if "--" in words else len(words)
                command.set_defaults(flags=words[end + 1 :])
                words = words[:end]
    return parser.parse_args(words)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(list(sys.argv[1:] if argv is None else argv))
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader left, as head does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (InputError, OSError) as error:
        say(str(error))
        return WRONG_INPUT
    except Error as error:
        say(str(error))
        return TOOL_FAILED
    except Exception:
        say(f"this is a fault in interpose; please report it\n{traceback.format_exc().rstrip()}")
        return TOOL_FAILED
