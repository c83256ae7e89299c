"""Measures interpose beside uftrace, ltrace, Frida, dd and LLVM, and prints one Markdown table.

The exit status is 1 if a figure could not be measured or is implausible. A missed target shows only in the table.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import pytest

from benchmarks import (
    check_speed,
    client_speed,
    dump_speed,
    figures,
    framework_speed,
    graph_speed,
    inspect_speed,
    launch_speed,
    lookup_speed,
    races_speed,
    report_speed,
    start_speed,
)
from benchmarks.figures import Failed
from benchmarks.running import Bench
from tests.bed import cache

ROWS = {
    "record": launch_speed.record,
    "scale": launch_speed.scale,
    "unselected": launch_speed.unselected,
    "empty-hook": launch_speed.empty_hook,
    "reading-hook": launch_speed.reading_hook,
    "mappings": lookup_speed.mappings,
    "small-tensors": check_speed.small_tensors,
    "large-tensor": check_speed.large_tensor,
    "nan-bytes": check_speed.nan_bytes,
    "pytorch": framework_speed.pytorch,
    "graph-step": graph_speed.graph_step,
    "graph-node": graph_speed.graph_node,
    "races": races_speed.races,
    "llama": client_speed.llama,
    "torch-npu": client_speed.torch_npu,
    "start-up": start_speed.start_up,
    "child": start_speed.child,
    "show": report_speed.show,
    "trace": report_speed.trace,
    "trace-text": report_speed.trace_text,
    "ranks": report_speed.ranks,
    "inspect": inspect_speed.inspect,
    "many-dumps": dump_speed.many_dumps,
    "dump": dump_speed.dump,  # last, since it keeps the disk busy for a while
}


def main() -> int:
    arguments = _parse_arguments()
    problems = []
    cache.CACHE.mkdir(parents=True, exist_ok=True)
    print(figures.HEADING)
    with tempfile.TemporaryDirectory(dir=cache.CACHE, prefix="bench-") as scratch:  # /tmp may be in memory
        bench = Bench(Path(scratch), arguments.rounds, arguments.scale)
        for row in arguments.rows or ROWS:
            try:
                for line in figures.lines(row, ROWS[row](bench)):
                    print(line, flush=True)
            except (Failed, pytest.skip.Exception) as error:  # the test bed skips where it lacks a package
                print(f"| {row} | | ? | | not measured |")
                problems.append(f"{row}: {error}")
    problems += [f"this machine lacks {name}" for name in sorted(bench.missing)]
    for problem in problems:
        print(f"not measured: {problem}", file=sys.stderr)
    return 1 if problems else 0


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each tool gets (default: 5)")
    parser.add_argument("--scale", type=float, default=1, help="shrinks the sizes, for a quick try (default: 1)")
    arguments = parser.parse_args()
    if unknown := [row for row in arguments.rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}; choose from {', '.join(ROWS)}")
    if arguments.rounds < 1 or not 0 < arguments.scale <= 1:
        parser.error("--rounds takes 1 or more, and --scale a number above 0 and up to 1")
    return arguments


if __name__ == "__main__":
    sys.exit(main())
