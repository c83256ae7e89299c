"""interpose trace: the recorded launches of a run."""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from interpose.config.flags import add_knowledge_options, from_knowledge_options
from interpose.model.selectors import parse_globs
from interpose.runs.launch import StoredLaunch
from interpose.runs.process import Process, merged_launches, read_processes
from interpose.runs.process_files import ProcessFiles
from interpose.text import counted, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="RUN", help="a run's folder, such as interpose.out/latest")
    parser.add_argument("--kernel", action="append", metavar="GLOB", help="only matching kernels; repeatable")
    parser.add_argument("--format", choices=("text", "jsonl", "perfetto"), default="text", help="default: text")
    parser.add_argument("--json", dest="format", action="store_const", const="jsonl", help="same as --format jsonl")
    add_knowledge_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from interpose.export import perfetto
    from interpose.reports import unmatched

    entries = from_knowledge_options(arguments)
    processes = read_processes(arguments.path, entries)
    globs = parse_globs(arguments.kernel) if arguments.kernel else None
    launches = merged_launches(processes, globs)
    if arguments.format == "perfetto":
        lines = perfetto.lines(processes, launches)
    elif arguments.format == "jsonl":
        lines = (json.dumps(launch.to_json()) for launch in launches)
    else:
        lines = _text(processes, launches)
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()
    for process in processes:
        if any(lane.dropped for lane in process.lanes):
            total = counted(process.counters.total(), "launch")
            say(f"{process.label} made {total}, and the log has dropped older ones; `run --trace` keeps them all")
        for problem in process.damage():
            say(problem)
    unmatched.say_unmatched("--kernel", unmatched.unmatched(globs or (), processes))
    unmatched.say_unmatched(unmatched.ENTRY, unmatched.unmatched_entries(entries, processes))
    return 0


def _text(processes: list[Process], launches: Iterable[StoredLaunch]) -> Iterator[str]:
    ranks = [process.rank for process in processes]
    prefixes: dict[ProcessFiles, str] = {
        process: f"[{process.label}] "
        if process.rank is None or ranks.count(process.rank) > 1
        else f"[rank {process.rank}] "
        for process in processes
    }
    for launch in launches:
        prefix = prefixes[launch.process] if len(processes) > 1 else ""
        yield prefix + launch.line()
        if launch.sent:
            yield f"{prefix}  sent as {launch.as_sent.line()}"
        for member in launch.members:
            yield f"{prefix}  {member.line()}"
