"""interpose export: turn a dump into a form that needs no interpose."""

import argparse
import json
from pathlib import Path

from interpose.config.flags import add_declaration_options, from_declaration_options
from interpose.progress import progress
from interpose.text import counted, printable, say

_FORMATS = {
    "cpp": "a program that reruns the launch with the vendor's toolkit alone",
    "msprof": "a case for msprof op --config",
    "safetensors": "the buffers, named and typed",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dump", type=Path, metavar="DUMP", help="a dump's folder")
    formats = "; ".join(f"{name}: {summary}" for name, summary in _FORMATS.items())
    parser.add_argument("--format", required=True, choices=_FORMATS, help=formats)
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="the folder to write into")
    parser.add_argument("--json", action="store_true", help="print the files written as JSON")
    add_declaration_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from interpose.dumps.declared import with_declarations
    from interpose.dumps.dump import Dump
    from interpose.export import files
    from interpose.reports.unmatched import warn_if_no_entry_fits

    stored, entries = Dump(arguments.dump), from_declaration_options(arguments)
    warn_if_no_entry_fits(entries, stored)
    dump = with_declarations(stored, entries)
    with progress("Exporting"):
        export = files.make(dump, arguments.format)
        paths = files.write(export, arguments.output)
    for warning in export.warnings:
        say(warning)
    if arguments.json:
        print(json.dumps({"files": list(map(str, paths)), "warnings": export.warnings}))
    else:
        print(printable(f"wrote {counted(len(paths), 'file')} to {arguments.output}; {export.usage}"))
    return 0
