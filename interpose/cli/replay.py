"""interpose replay: launch a dumped kernel again and compare its outputs."""

import argparse
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from interpose.config import Config
from interpose.config.flags import add_declaration_options, from_declaration_options
from interpose.config.values import Value, parse_seconds, under
from interpose.errors import InputError
from interpose.model.selectors import parse_dimensions, parse_uint32

if TYPE_CHECKING:
    from interpose.replay.plan import Plan

_DIFFERS, _UNCHECKED, _FAULTED = 1, 2, 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--code", type=Path, metavar="FILE", help="launch the kernel from this build: a code object, program or library"
    )
    parser.add_argument("--grid", metavar="X,Y,Z", help="the number of blocks (default: the dump's)")
    parser.add_argument("--block", metavar="X,Y,Z", help="a block's size (default: the build's, or else the dump's)")
    parser.add_argument("--shared-memory", metavar="N", help="bytes of dynamic shared memory (default: as for --block)")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="ARG=VALUE|@FILE",
        help="change an argument, a field (tiling.length=64) or a buffer's contents (x=@x.npy); repeatable",
    )
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="launch N times, and time the launches")
    parser.add_argument(
        "--check",
        action="append",
        default=[],
        metavar="bounds,unwritten",
        help="replay many times on changed memory, to find overruns, and reads and holes in unwritten memory",
    )
    add_shared_arguments(parser)


def add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    """Those that shrink has too."""
    parser.add_argument("dump", type=Path, metavar="DUMP", help="a dump's folder, or one that MindStudio wrote")
    parser.add_argument("--rtol", type=float, default=0.0, metavar="R", help="relative tolerance (default: exact)")
    parser.add_argument("--atol", type=float, default=0.0, metavar="A", help="absolute tolerance (default: exact)")
    parser.add_argument(
        "--wait-timeout",
        default=Config().wait_timeout,
        metavar="SECONDS",
        help="call the kernel hung after this long (default: %(default)g)",
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    add_declaration_options(parser)


def plan_of(arguments: argparse.Namespace) -> "Plan":
    """One launch of the dump as it is."""
    from interpose.compare.buffers import Tolerance
    from interpose.dumps.declared import with_declarations
    from interpose.dumps.dump import Dump
    from interpose.replay.code import Overrides
    from interpose.replay.edits import Edits
    from interpose.replay.plan import Plan
    from interpose.reports.unmatched import warn_if_no_entry_fits

    for name in ("rtol", "atol"):
        if not 0 <= getattr(arguments, name) < math.inf:
            raise InputError(f"--{name} takes a number of 0 or more")
    with under("--wait-timeout"):
        timeout = parse_seconds(arguments.wait_timeout)
    stored, entries = Dump(arguments.dump), from_declaration_options(arguments)
    warn_if_no_entry_fits(entries, stored)
    dump = with_declarations(stored, entries)
    return Plan(dump, Edits(dump, []), Overrides(), Tolerance(arguments.rtol, arguments.atol), 1, timeout)


def run(arguments: argparse.Namespace) -> int:
    from interpose.replay.code import Overrides
    from interpose.replay.edits import Edits
    from interpose.replay.report import CHECKS, render, replay

    if arguments.repeat < 1:
        raise InputError("--repeat takes a number of 1 or more")
    checks = list(dict.fromkeys(name.strip().lower() for names in arguments.check for name in names.split(",")))
    if unknown := [name for name in checks if name not in CHECKS]:
        raise InputError(
            f"--check: a replay has the checks {' and '.join(CHECKS)}, not {unknown[0]!r}; "
            "for another, run the replay under `interpose run --check`"
        )
    overrides = Overrides(
        arguments.code,
        _parsed("--grid", parse_dimensions, arguments.grid),
        _parsed("--block", parse_dimensions, arguments.block),
        _parsed("--shared-memory", parse_uint32, arguments.shared_memory),
    )
    plan = plan_of(arguments)
    plan = plan._replace(edits=Edits(plan.dump, arguments.set), overrides=overrides, repeat=arguments.repeat)
    report = replay(plan, checks)
    print(json.dumps(report, indent=2) if arguments.json else render(report))
    if report["fault"]:
        return _FAULTED
    return _DIFFERS if report["equal"] is False or report["findings"] else _UNCHECKED if report["unchecked"] else 0


def _parsed(flag: str, parse: Callable[[object], Value], text: str | None) -> Value | None:
    with under(flag):
        return None if text is None else parse(text)
