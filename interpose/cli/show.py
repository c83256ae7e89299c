"""interpose show: a run's summary and crash report, or a dump's contents."""

import argparse
import json
from pathlib import Path

from interpose.config.flags import add_declaration_options, from_declaration_options
from interpose.dumps.dump import Dump, is_dump
from interpose.errors import InputError
from interpose.progress import progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="RUN|DUMP", help="a folder, such as interpose.out/latest")
    parser.add_argument("--address", metavar="A", help="a fault address in hex: say whose memory it is")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    add_declaration_options(parser)


def run(arguments: argparse.Namespace) -> int:
    with progress("Reading"):
        text = _dump(arguments) if is_dump(arguments.path) else _run(arguments)
    print(text)
    return 0


def _dump(arguments: argparse.Namespace) -> str:
    from interpose.reports import dump_report
    from interpose.reports.unmatched import warn_if_no_entry_fits

    if arguments.address is not None:
        raise InputError(f"--address needs a run's allocation table, and {arguments.path} is a dump")
    dump, entries = Dump(arguments.path), from_declaration_options(arguments)
    warn_if_no_entry_fits(entries, dump)
    report = dump_report.describe(dump, entries)
    return json.dumps(report, indent=2) if arguments.json else dump_report.render(report)


def _run(arguments: argparse.Namespace) -> str:
    from interpose.reports import crash_text, summary, summary_text
    from interpose.reports.crash import crashes
    from interpose.runs.process import read_processes

    address = None if arguments.address is None else _parse_address(arguments.address)
    entries = from_declaration_options(arguments)
    processes = read_processes(arguments.path, entries)
    failures = crashes(processes, address=address, for_text=not arguments.json)
    report = summary.summarize(arguments.path, processes, entries)
    if arguments.json:
        for failure in failures:
            del failure["status"]  # only `run` sees how a process ended
        return json.dumps({**report, "crashes": failures}, indent=2)
    return "\n".join([*summary_text.render(report), *crash_text.render(failures)])


def _parse_address(text: str) -> int:
    """Runtimes print addresses in hex, some without 0x, and a null one as (nil)."""
    word = text.strip().rstrip(".,")
    try:
        address = 0 if word in ("(nil)", "nil") else int(word, 16)
    except ValueError:
        address = -1
    if not 0 <= address < 1 << 64:
        raise InputError(f"--address takes a 64-bit address in hex, such as 0x7f605f600000, not {text!r}")
    return address
