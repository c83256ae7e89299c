"""What a run saw, saved and could not do. Launch counts come from counters, so no log is read through."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from interpose.errors import InputError
from interpose.model.origin import Origin
from interpose.progress import tracked
from interpose.reports.crash import refused_launches
from interpose.reports.source_lines import SourceLines
from interpose.reports.unmatched import unmatched_entries, unmatched_hooks
from interpose.runs.kernels import StoredKernel
from interpose.runs.process import Process

if TYPE_CHECKING:
    from interpose.config import KernelEntry


def summarize(path: Path, processes: Sequence[Process], entries: Sequence[KernelEntry] = ()) -> dict[str, Any]:
    launches = {process: process.launches_by_kernel() for process in tracked(processes, "Counting launches")}
    counts: Counter[str] = Counter()
    lost: Counter[str] = Counter()
    for process in processes:
        lost.update(process.lost)
        for event in process.events["counts"][-1:]:
            counts.update({name: count for name, count in event["counts"].items() if isinstance(count, int)})
    warnings = [event["message"] for process in processes for event in process.events["warning"]]
    sources = SourceLines()
    refused = [launch for process in processes for launch in refused_launches(process)]
    return {
        "path": str(path),
        "launches": sum(counter.total() for counter in launches.values()),
        "graph_launches": sum(process.counters[graph] for process in processes for graph in process.graphs),
        "processes": [
            {**process.identity, "command": process.command, "state": process.state, "launches": counter.total()}
            for process, counter in launches.items()
        ],
        "kernels": _kernels(launches.values()),
        "refused": refused,
        "dumps": [dump for process in processes for dump in _dumps(process)],
        "findings": [finding for process in processes for finding in _findings(process, sources)],
        "warnings": list(dict.fromkeys(warnings + [problem for process in processes for problem in process.damage()])),
        "counts": dict(counts),
        "lost": dict(lost),
        "unmatched": unmatched_hooks(processes),
        "unmatched_entries": unmatched_entries(entries, processes),
    }


def _kernels(counters: Iterable[Counter[StoredKernel]]) -> list[dict[str, Any]]:
    rows: dict[tuple[Any, ...], dict[str, Any]] = {}
    for counter in counters:
        for kernel, count in counter.items():
            key = None if kernel.tiling_key is None else f"{kernel.tiling_key:#x}"
            row = {
                "kernel": kernel.symbol,
                "name": kernel.label,
                "runtime": kernel.runtime,
                "code_hash": kernel.code_hash,
                "tiling_key": key,
                "problem": kernel.problem,
                "launches": 0,
            }
            rows.setdefault((kernel.symbol, kernel.code_hash, key), row)["launches"] += count
    return sorted(rows.values(), key=lambda row: -row["launches"])


def _findings(process: Process, sources: SourceLines) -> list[dict[str, Any]]:
    labels = {kernel.symbol: kernel.label for kernel in process.kernels.values()}
    return [
        {
            **process.identity,
            **{key: event[key] for key in ("launch", "kernel", "hook", "message", *Origin._fields)},
            "name": labels.get(event["kernel"], event["kernel"]),
            **{key: sources.added_to(event[key] or []) for key in ("stack", "earlier_stack")},
        }
        for event in process.events["finding"]
    ]


def _dumps(process: Process) -> list[dict[str, Any]]:
    """The folders decide: `keep_last` removes dumps, and a kernel that kills the process leaves one unannounced."""
    events = {Path(event["path"]).name: event for event in process.events["dump"]}
    dumps = []
    for folder in process.dump_folders():
        event = events.get(folder.name, {"left_out": ["the outputs: the launch was not seen to finish"]})
        if process.storage_error:
            event = {**event, "left_out": _left_out_by_manifest(folder)}
        details = {"launch": event.get("launch"), "kernel": event.get("kernel"), "left_out": event["left_out"] or []}
        dumps.append({**process.identity, "path": str(folder), **details})
    return dumps


def _left_out_by_manifest(folder: Path) -> list[str]:
    """After a failed write, the events may tell of more or of less than the dump holds."""
    from interpose.dumps.dump import Dump

    try:
        manifest = Dump(folder).manifest
    except InputError as error:
        return [f"everything: {error}"]
    unfinished = ["the outputs: they could not be written, or the launch did not finish"]
    return [*manifest["left_out"], *([] if manifest["finished"] else unfinished)]
