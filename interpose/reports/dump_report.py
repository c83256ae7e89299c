"""What `show` says about a dump."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from interpose.compare.element_map import map_lines
from interpose.config import KernelEntry
from interpose.dumps.arguments import as_json, locator
from interpose.dumps.declared import with_declarations
from interpose.dumps.dump import Dump
from interpose.dumps.folder import DumpFolder
from interpose.dumps.manifest_json import to_json
from interpose.dumps.views import View, tensors
from interpose.model import formatting
from interpose.model.frames import best_places
from interpose.model.origin import Origin
from interpose.reports.buffer_statistics import statistics, statistics_text
from interpose.reports.source_lines import SourceLines
from interpose.runtimes.runtime import runtime_named
from interpose.text import byte_count, counted, printable

_COPIED = ("index", "pid", "rank", "runtime", "call", "kernel", "code_hash", "target", "device", "stream", "captured")
_GEOMETRY = ("grid", "block", "shared_memory", "attributes", "tiling_key")
_MOST_BUFFERS = 256
_MOST_FRAMES = 8


def describe(dump: Dump, entries: Sequence[KernelEntry] = ()) -> dict[str, Any]:
    folder = with_declarations(dump, entries)
    folder.check_files()
    manifest = folder.manifest
    stored = to_json(manifest)
    launch, tiling = manifest.launch, manifest.launch.tiling
    notes = [f"left out: {sentence}" for sentence in manifest.lacks]
    if tiling and tiling.layout and tiling.layout.size > len(tiling.data):
        notes.append(f"{tiling.layout.name} has {tiling.layout.size} bytes and the tiling data only {len(tiling.data)}")
    notes += [f"{runtime_named(launch.runtime).launcher_file}: {warning}" for warning in manifest.launcher_warnings]
    views = tensors(manifest)
    return {
        "path": str(folder.path),
        "name": launch.kernel.label,
        "heading": formatting.heading(launch) + _graph_note(launch.graph_launch),
        "graph_launch": launch.graph_launch,
        "spans_graph": launch.spans_graph,
        **{key: stored[key] for key in (*_COPIED, *_GEOMETRY, *Origin._fields, "args")},
        "stack": SourceLines().added_to(stored["stack"]),
        "arguments": [
            {"name": name, "value": value} for name, value in formatting.arguments(launch, locator(manifest))
        ],
        "tiling": as_json(tiling.values if tiling else None),
        "buffers": [_buffer(folder, view) for view in views[:_MOST_BUFFERS]],
        "more_buffers": len(views[_MOST_BUFFERS:]),
        "notes": notes,
    }


def _buffer(folder: DumpFolder, view: View) -> dict[str, Any]:
    sizes = {moment: folder.saved_size(view.address, view.size, moment) for moment in ("before", "after")}
    chunks = {moment: partial(folder.chunks, view.address, view.size, moment) for moment in sizes}
    region = folder.manifest.buffers[view.pointer.buffer] if view.pointer else None
    arrangement = view.arrangement()
    described: dict[str, Any] = {
        "name": view.name,
        "address": hex(view.address),
        "size": view.size,
        "size_source": view.size_source,
        "to_allocation_end": region is None or view.end == region.allocation_end,
        "dtype": view.dtype,
        "shape": list(arrangement.shape) if view.dtype else view.shape,
        "strides": arrangement.strides and list(arrangement.strides),
        "role": view.pointer and view.pointer.role,
        "saved": [moment for moment, size in sizes.items() if size],
        "changed": None,
    }
    if sizes["before"] and sizes["before"] == sizes["after"]:
        described["changed"] = any(old != new for old, new in zip(chunks["before"](), chunks["after"](), strict=True))
    for moment, size in sizes.items():
        if moment == "after" and described["changed"] is False:
            described[moment] = described["before"]
        else:
            described[moment] = statistics(chunks[moment], view.dtype, arrangement) if view.dtype and size else None
    return described


def render(report: dict[str, Any]) -> str:
    rank = "" if report["rank"] is None else f", rank {report['rank']}"
    origin = Origin.among(report)
    lines = [
        origin.after(report["heading"]),
        f"{report['call']} on {report['target'] or 'an unknown device'}{rank}, code {report['code_hash'] or 'unknown'}",
    ]
    for title, section in (
        ("arguments:", [f"{argument['name']} = {argument['value']}" for argument in report["arguments"]]),
        ("buffers:", _buffer_lines(report)),
        ("called from:", best_places(report["stack"], _MOST_FRAMES) + origin.places),
    ):
        lines += [title, *(f"  {line}" for line in section)] if section else []
    return "\n".join(map(printable, lines + report["notes"]))


def _buffer_lines(report: dict[str, Any]) -> list[str]:
    lines = []
    for buffer in report["buffers"]:
        kind = f"{buffer['dtype'] or 'unknown dtype'}{list(buffer['shape']) if buffer['shape'] else ''}"
        kind += f" with strides {buffer['strides']}" if buffer["strides"] else ""
        source = buffer["size_source"].replace("_", " ")
        reach = "up to the allocation's end" if buffer["to_allocation_end"] else "part of a larger allocation"
        size = f"inexact: {reach}" if source == "allocation" else f"from {source}"
        state = {True: "changed", False: "unchanged", None: f"saved: {' and '.join(buffer['saved']) or 'nothing'}"}
        lines.append(f"{buffer['name']}: {kind}, {byte_count(buffer['size'])} ({size}), {state[buffer['changed']]}")
        moments = ("before",) if buffer["changed"] is False else ("before", "after")
        for moment in filter(buffer.get, moments):
            lines.append(f"  {moment:6}  {statistics_text(buffer[moment])}")
            lines += [f"    {line}" for line in map_lines(buffer[moment]["map"], "are NaN or Inf")]
    if report["more_buffers"]:
        lines.append(f"and {counted(report['more_buffers'], 'more buffer')}")
    if any(buffer["saved"] and not buffer["dtype"] for buffer in report["buffers"]):
        lines.append("--dtype ARG=TYPE shows the values of a buffer of unknown dtype")
    return lines


def _graph_note(graph_launch: int | None) -> str:
    return "" if graph_launch is None else f" [in graph launch #{graph_launch}]"
