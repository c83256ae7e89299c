"""interpose trace: the recorded launches of a run."""

import argparse
import json
import os
import stat
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from interpose.config.flags import add_declaration_options, from_declaration_options
from interpose.errors import InputError
from interpose.model.selectors import Selectors, parse_globs
from interpose.progress import progress
from interpose.runs.launch import StoredLaunch
from interpose.runs.lines import Lines
from interpose.runs.process import Process, merged_launches, read_processes
from interpose.runs.process_files import ProcessFiles
from interpose.text import counted, say

_LINES_AT_ONCE = 256
_MESSAGES_SHOWN = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="RUN", help="a run's folder, such as interpose.out/latest")
    parser.add_argument("--kernel", action="append", metavar="GLOB", help="only matching kernels; repeatable")
    parser.add_argument("--rank", metavar="R", help="only these ranks, such as 0 or 0,2-4")
    parser.add_argument("--format", choices=("text", "jsonl", "perfetto"), default="text", help="default: text")
    parser.add_argument("--json", dest="format", action="store_const", const="jsonl", help="same as --format jsonl")
    add_declaration_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from interpose.export import perfetto
    from interpose.reports import unmatched

    entries = from_declaration_options(arguments)
    globs = parse_globs(arguments.kernel) if arguments.kernel else None
    ranks = Selectors.parse(rank=arguments.rank)
    with progress("Reading"):
        processes = read_processes(arguments.path, entries)
    prefixes = _prefixes(processes)
    if not (processes := [process for process in processes if ranks.accepts_rank(process.rank)]):
        raise InputError(f"no process of {arguments.path} has rank {arguments.rank}; `interpose show` lists them")
    launches = merged_launches(processes, globs)
    if arguments.format == "perfetto":
        _print(perfetto.lines(processes, launches))
    elif arguments.format == "jsonl":
        _print(json.dumps(launch.to_json()) for launch in launches)
    else:
        _print(_text(prefixes, launches))
    _say_what_is_missing(processes)
    unmatched.say_unmatched("--kernel", unmatched.unmatched(globs or (), processes))
    unmatched.say_unmatched(unmatched.ENTRY, unmatched.unmatched_entries(entries, processes))
    return 0


def _print(lines: Iterator[str]) -> None:
    """Once lines reach a terminal, or a pipe that may lead to a pager, a bar would only get in their way."""
    texts = ("\n".join(batch) + "\n" for batch in iter(lambda: list(islice(lines, _LINES_AT_ONCE)), []))
    with progress("Reading") as task:
        first = next(texts, "")
        if sys.stderr.isatty() and stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
            for count, text in enumerate(chain([first], texts)):
                task.description = f"{count * _LINES_AT_ONCE:,} lines written"
                sys.stdout.write(text)
            first = ""
    sys.stdout.writelines(chain([first], texts))
    sys.stdout.flush()


def _say_what_is_missing(processes: list[Process]) -> None:
    dropped = [_dropped(process) for process in processes if any(lane.dropped for lane in process.lanes)]
    problems = list(dict.fromkeys(problem for process in processes for problem in process.damage()))
    for messages in dropped, problems:
        for message in messages[:_MESSAGES_SHOWN]:
            say(message)
        if rest := messages[_MESSAGES_SHOWN:]:
            say(f"... and {len(rest):,} more like these; --rank shows those of one rank")


def _dropped(process: Process) -> str:
    total = counted(process.launches_by_kernel().total(), "launch")
    if process.trace:
        return f"{process.label} made {total}, and some of them are missing from its log"
    return f"{process.label} made {total}, and the log has dropped older ones; `run --trace` keeps them all"


def _prefixes(processes: list[Process]) -> dict[ProcessFiles, str]:
    if len(processes) == 1:
        return {processes[0]: ""}
    ranks = Counter(process.rank for process in processes)
    return {
        process: f"[{process.label}] " if process.rank is None or ranks[process.rank] > 1 else f"[rank {process.rank}] "
        for process in processes
    }


def _text(prefixes: dict[ProcessFiles, str], launches: Iterable[StoredLaunch]) -> Iterator[str]:
    line = Lines(len(prefixes)).line
    for launch in launches:
        prefix = prefixes[launch.process]
        yield prefix + line(launch)
        if launch.sent:
            yield f"{prefix}  sent as {line(launch.as_sent)}"
        if launch.process.graphs and launch.is_graph:
            yield from (f"{prefix}  {line(member)}" for member in launch.members)
