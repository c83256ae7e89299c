"""A run's summary as lines of text."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from interpose.model.frames import callers, shortest
from interpose.model.origin import Origin
from interpose.reports.unmatched import ENTRY, unmatched_sentence
from interpose.text import counted, printable

_BRIEF_ROWS = 5
_FULL_ROWS = 100
_FRAMES_SHOWN = 5


def render(report: dict[str, Any], *, brief: bool = False) -> list[str]:
    """The brief form follows an application's own output, so it keeps to a few lines of each kind, and only
    counts the findings and warnings that were printed as they came."""
    limit = _BRIEF_ROWS if brief else _FULL_ROWS
    rest = f"interpose show {'' if brief else '--json '}{shlex.quote(shortest(report['path']))}"

    def some(rows: Sequence[list[str]], noun: str) -> Iterator[str]:
        for row in rows[:limit]:
            yield from row
        if rows[limit:]:
            yield f"  ... and {counted(len(rows) - limit, 'more ' + noun)}: {rest}"

    lines = [_headline(report), *some(_kernels(report["kernels"]), "kernel")]
    if not brief:
        lines += some([[_process(process)] for process in report["processes"]], "process")
    unread = [kernel for kernel in report["kernels"] if kernel["problem"]]
    lines += some([[f"code not read for {kernel['name']}: {kernel['problem']}"] for kernel in unread], "kernel")
    lines += some([_refusal(launch) for launch in report["refused"]], "refused launch")
    lines += some([_dump(dump) for dump in report["dumps"]], "dump")
    if not brief:
        lines += some([_finding(finding) for finding in report["findings"]], "finding")
        lines += some([_paragraph(f"warning: {warning}") for warning in report["warnings"]], "warning")
    lines += (f"{name}: {count:,}" for name, count in report["counts"].items() if count)
    lines += (f"{what} that could not be written whole: {count:,}" for what, count in report["lost"].items())
    # Inside a launcher, each rank's `run` sees only itself, and most are not the selected one.
    alone_in_job = brief and len({process["rank"] for process in report["processes"]} - {None}) == 1
    for entry in report["unmatched"] if report["kernels"] else ():
        if entry["pattern"] is not None or not alone_in_job:
            lines.append(unmatched_sentence(f"hook {entry['hook']}:", entry))
    if report["kernels"]:
        lines += some([[unmatched_sentence(ENTRY, entry)] for entry in report["unmatched_entries"]], "unused pattern")
    if brief and (totals := _totals(report)):
        lines.append(f"{totals}; to list again: {rest}")
    return [printable(line) for line in lines]


def who(process: dict[str, Any]) -> str:
    name = f"process {process['pid']}"
    return name if process["rank"] is None else f"rank {process['rank']} ({name} on {process['host']})"


def _headline(report: dict[str, Any]) -> str:
    text = f"{counted(report['launches'], 'launch')} of {counted(len(report['kernels']), 'kernel')}"
    if report["graph_launches"]:
        text += f" (with those of {counted(report['graph_launches'], 'graph launch')})"
    if len(report["processes"]) > 1:
        text += f" in {counted(len(report['processes']), 'process')}"
    return f"{text}, recorded in {shortest(report['path'])}"


def _kernels(kernels: list[dict[str, Any]]) -> list[list[str]]:
    width = max((len(f"{kernel['launches']:,}") for kernel in kernels), default=0)
    uses = Counter((kernel["name"], kernel["tiling_key"]) for kernel in kernels)
    rows = []
    for kernel in kernels:
        row = f"  {kernel['launches']:>{width},}  {kernel['name']}"
        if kernel["tiling_key"] is not None:
            row += f" key={int(kernel['tiling_key'], 16)}"
        if uses[kernel["name"], kernel["tiling_key"]] > 1 and kernel["code_hash"]:
            row += f" (code {kernel['code_hash'][:8]})"
        rows.append([row])
    return rows


def _process(process: dict[str, Any]) -> str:
    state = {"died": "did not exit normally", "unknown": "has not exited, or died"}.get(process["state"])
    command = " ".join(process["command"])
    return f"{who(process)}: {counted(process['launches'], 'launch')}, {state or process['state']}: {command[:200]}"


def _refusal(launch: dict[str, Any]) -> list[str]:
    explanation = f": {launch['explanation']}" if launch["explanation"] else ""
    return [f"{launch['call']} failed in {who(launch)} with {launch['status']}{explanation}", f"  {launch['text']}"]


def _dump(dump: dict[str, Any]) -> list[str]:
    return [f"dump: {shortest(dump['path'])}", *(f"  left out: {sentence}" for sentence in dump["left_out"])]


def _totals(report: dict[str, Any]) -> str:
    totals = []
    if findings := report["findings"]:
        by_hook = Counter(finding["hook"] or "other" for finding in findings)
        shares = ", ".join(f"{hook} {count:,}" if len(by_hook) > 1 else hook for hook, count in by_hook.items())
        totals.append(f"{counted(len(findings), 'finding')} ({shares})")
    if report["warnings"]:
        totals.append(counted(len(report["warnings"]), "warning"))
    return " and ".join(totals)


def _paragraph(text: str) -> list[str]:
    first, *others = text.rstrip().split("\n")
    return [first, *(f"  {line}" for line in others)]


def _finding(finding: dict[str, Any]) -> list[str]:
    """As the process printed it."""
    rank = "" if finding["rank"] is None else f"[rank {finding['rank']}] "
    index, name, origin = finding["launch"], finding["name"], Origin.among(finding)
    subject = None if index is None else f"launch #{index} of {name}" if name else f"graph launch #{index}"
    text = ": ".join(filter(None, [finding["hook"], subject and origin.after(subject), finding["message"]]))
    places = [*callers(finding, _FRAMES_SHOWN), *origin.places]
    return [*_paragraph(rank + text), *(f"  {place}" for place in places)]
