"""Launches a dumped kernel again, makes the checks that were asked for, and reports how it went."""

from __future__ import annotations

import statistics
import sys
from collections.abc import Sequence
from typing import Any

from interpose.compare.buffers import comparison_lines
from interpose.dumps import reproducer
from interpose.progress import progress
from interpose.replay import bounds, child, unwritten
from interpose.replay.plan import Plan
from interpose.replay.trials import Trials
from interpose.text import counted, printable

CHECKS = {"bounds": bounds.check, "unwritten": unwritten.check}
_MOST_EQUAL_SHOWN = 20


def replay(plan: Plan, checks: Sequence[str] = ()) -> dict[str, Any]:
    manifest = plan.dump.manifest
    reproducer.check_complete(plan.dump)
    with progress("Replaying") as task:
        told, printed, _, _, fault = child.run(plan)
        sys.stderr.write("".join(f"{printable(line)}\n" for line in printed.splitlines()))
        trials = Trials(plan, task)
        for name in checks:
            task.description = f"Replaying for --check {name}"
            CHECKS[name](trials)
    buffers = told.get("buffers", [])
    notes = [f"the dump lacks {sentence}" for sentence in manifest.lacks] + told["notes"]
    if plan.overrides.code and not plan.overrides.grid and not all(buffer["equal"] for buffer in buffers):
        notes.append("the grid is the dump's; if a block of the new build does another share of the work, pass --grid")
    return {
        "dump": str(plan.dump.path),
        "kernel": manifest.launch.kernel.symbol,
        "name": manifest.launch.kernel.label,
        "device": told["device"],
        "fault": fault,
        "equal": all(buffer["equal"] for buffer in buffers) if buffers else None,
        "rtol": plan.tolerance.relative,
        "atol": plan.tolerance.absolute,
        "buffers": buffers,
        "uncompared": told.get("uncompared", []),
        "seconds": told.get("seconds", []),
        "varying": told.get("varying", []),
        "notes": list(dict.fromkeys(notes + trials.notes)),
        "checks": list(checks),
        "findings": [finding._asdict() for finding in trials.findings],
        "unchecked": trials.unchecked,
    }


def render(report: dict[str, Any]) -> str:
    lines = _comparison(report)
    for name in report["checks"]:
        messages = [finding["message"] for finding in report["findings"] if finding["check"] == name]
        verdict = f"not checked, since {why}" if (why := report["unchecked"].get(name)) else "nothing found"
        lines += [f"{name}: {message}" for message in messages or [verdict]]
    return "\n".join(map(printable, lines))


def _comparison(report: dict[str, Any]) -> list[str]:
    lines = [f"{report['name']} on {report['device']}", *(f"note: {note}" for note in report["notes"])]
    if report["fault"]:
        return [*lines, f"the kernel failed: {report['fault']}"]
    buffers, seconds = report["buffers"], report["seconds"]
    differing = [buffer for buffer in buffers if not buffer["equal"]]
    shown = buffers if len(buffers) - len(differing) <= _MOST_EQUAL_SHOWN else differing
    lines += [line for buffer in shown for line in comparison_lines(buffer, ("recorded", "replayed"))]
    if len(seconds) > 1:
        least, median, most = (f"{pick(seconds) * 1e6:,.1f} us" for pick in (min, statistics.median, max))
        lines.append(f"time per launch over {len(seconds)} repeats: median {median}, least {least}, most {most}")
        varying = ", ".join(report["varying"])
        lines.append(f"results vary between repeats: {varying}" if varying else "every repeat gave the same bytes")
    rule = (
        f"within rtol {report['rtol']:g} and atol {report['atol']:g}"
        if report["rtol"] or report["atol"]
        else "bit for bit"
    )
    if not buffers:
        lines.append("the kernel ran; the dump has no outputs to compare with")
    elif differing:
        lines.append(f"differs: {len(differing)} of {counted(len(buffers), 'buffer')}, compared {rule}")
    else:
        lines.append(f"equal: {counted(len(buffers), 'buffer')}, compared {rule}")
    if (report["rtol"] or report["atol"]) and any(not buffer["dtype"] for buffer in differing):
        lines[-1] += "; a buffer of unknown dtype is compared bit for bit"
    if buffers and report["uncompared"]:
        lines[-1] += f"; not compared, for want of recorded outputs: {', '.join(report['uncompared'])}"
    return lines
