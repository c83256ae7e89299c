"""A run's summary as lines of text."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from interpose.analysis.summary import unmatched_sentence
from interpose.text import counted, printable

_BRIEF_ROWS = 5
_FULL_ROWS = 100


def render(report: dict[str, Any], *, brief: bool = False) -> list[str]:
    """The brief form follows an application's own output, so it keeps to a few lines of each kind."""
    limit = _BRIEF_ROWS if brief else _FULL_ROWS
    rest = f"interpose show {'' if brief else '--json '}{shortest(report['path'])}"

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
    if report["findings"]:
        lines.append(f"{counted(len(report['findings']), 'finding')}:")
        lines += some([_finding(finding) for finding in report["findings"][:limit]], "finding")
        if report["findings"][limit:]:
            lines.append(f"  ... and {len(report['findings']) - limit:,} more: {rest}")
    lines += some([_warning(warning, brief) for warning in report["warnings"]], "warning")
    lines += (f"{name}: {count:,}" for name, count in report["counts"].items() if count)
    # Inside a launcher, each rank's `run` sees only itself, and most are not the selected one.
    alone_in_job = brief and len({process["rank"] for process in report["processes"]} - {None}) == 1
    for entry in report["unmatched"] if report["kernels"] else ():
        if entry["pattern"] is not None or not alone_in_job:
            lines.append(unmatched_sentence(f"hook {entry['hook']}:", entry))
    return [printable(line) for line in lines]


def shortest(path: str) -> str:
    """A path below the working directory, without that directory."""
    return path.removeprefix(os.getcwd().rstrip("/") + "/")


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


def _warning(message: str, brief: bool) -> list[str]:
    """The application's output already has the whole of a traceback."""
    first, *others = message.rstrip().split("\n")
    return [f"warning: {first}", *(f"  {line}" for line in (others[-1:] if brief else others))]


def _finding(finding: dict[str, Any]) -> list[str]:
    place = [f"rank {finding['rank']}"] * (finding["rank"] is not None)
    place += [f"#{finding['launch']}"] * (finding["launch"] is not None)
    place += filter(None, [finding["kernel"], finding["hook"] and f"[{finding['hook']}]"])
    first, *others = finding["message"].split("\n")
    lines = [f"  {' '.join(place)}: {first}" if place else f"  {first}", *(f"    {line}" for line in others)]
    frames = finding["stack"] or []
    # A line of Python says more than the native frames beneath it.
    for frame in ([frame for frame in frames if frame.get("line") is not None] or frames)[:3]:
        position = f":{frame['line']}" if frame.get("line") is not None else f"+{frame.get('offset') or 0:#x}"
        lines.append(f"    from {shortest(frame['file'])}{position} {frame.get('function') or ''}".rstrip())
    return lines
