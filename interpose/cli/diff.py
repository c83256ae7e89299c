"""interpose diff: the first difference between two runs, or all between two dumps."""

import argparse
import json
from pathlib import Path

from interpose.config.flags import add_declaration_options, from_declaration_options
from interpose.dumps.dump import Dump, is_dump
from interpose.errors import InputError
from interpose.progress import progress
from interpose.runs.process import read_processes

DIFFERS = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", type=Path, metavar="A", help="a run or a dump")
    parser.add_argument("b", type=Path, metavar="B", help="another of the same kind")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    add_declaration_options(parser)


def run(arguments: argparse.Namespace) -> int:
    with progress("Comparing"):
        text, is_equal = _compare(arguments)
    print(text)
    return 0 if is_equal else DIFFERS


def _compare(arguments: argparse.Namespace) -> tuple[str, bool]:
    from interpose.reports import unmatched

    a, b, entries = arguments.a, arguments.b, from_declaration_options(arguments)
    if is_dump(a) and is_dump(b):
        from interpose.compare import dump_diff

        first = Dump(a)
        unmatched.warn_if_no_entry_fits(entries, first)
        report, render = dump_diff.compare(first, Dump(b), entries), dump_diff.render
    elif is_dump(a) or is_dump(b):
        dump, other = (a, b) if is_dump(a) else (b, a)
        problem = f"{other} is not" if other.exists() else f"there is no {other}"
        raise InputError(f"diff takes two runs or two dumps: {dump} is a dump, and {problem}")
    else:
        from interpose.compare import run_diff

        ours, theirs = read_processes(a, entries), read_processes(b, entries)
        unmatched.say_unmatched(unmatched.ENTRY, unmatched.unmatched_entries(entries, ours + theirs))
        report, render = run_diff.compare(ours, theirs, entries), run_diff.render
    return json.dumps(report, indent=2) if arguments.json else render(report), report["equal"]
