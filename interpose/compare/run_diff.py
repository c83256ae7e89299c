"""The first launch at which two runs differ, in each rank."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from interpose.compare.known_equal import KnownEqual
from interpose.compare.launch_diff import Difference
from interpose.compare.run_alignment import Alignment, Pair, pair_processes, unequal_processes
from interpose.dumps.dump import Dump
from interpose.errors import InputError
from interpose.progress import progress
from interpose.runs.events import conforms
from interpose.runs.launch import StoredLaunch
from interpose.runs.process import Process
from interpose.text import counted, printable

if TYPE_CHECKING:
    from interpose.config import KernelEntry

_BUFFER = {"name": str, "kind": str, "size": int, "exact": bool, "before": [str], "after": ([str], None)}
_BUFFER |= {"label": (str, None), "pooled": (bool, None), "written": ({"size": int, "hash": [str]}, None)}
_DIGEST = {"buffers": [_BUFFER], "tiling": (re.compile("(?:[0-9a-f]{2})*"), None)}
_DIFFERENCES_SHOWN = 20


class _Buffers(NamedTuple):
    differences: list[Difference]
    complete: bool  # every buffer could be compared
    exact: bool
    doubtful_inputs: bool  # bytes differ beforehand, but they may be no part of an input


def compare(a: Sequence[Process], b: Sequence[Process], entries: Sequence[KernelEntry] = ()) -> dict[str, Any]:
    compared = with_buffers = dropped = 0
    other_code: dict[str, None] = {}
    firsts = []
    with progress("Comparing launches", sum(process.launches_by_kernel().total() for process in a)) as task:
        for one, other in pair_processes(a, b):
            alignment, comparison = Alignment(one, other), _Comparison(one, other, entries)
            dropped += alignment.dropped
            for position, pair in enumerate(alignment.pairs()):
                _, ours, theirs = pair
                differences: list[Difference] = []
                buffers = None
                if ours and theirs:
                    differences, buffers = comparison.of(ours, theirs)
                    task.done = compared = compared + 1
                    with_buffers += buffers.complete if buffers else 0
                    if not differences:
                        continue
                if launch := ours or theirs:
                    firsts.append((position, _difference_json(launch, pair, differences, buffers)))
                    break
            other_code |= comparison.known.other_code
    return {
        "equal": not firsts,
        "compared": compared,
        "with_buffers": with_buffers,
        "dropped": dropped,
        "other_code": list(other_code),
        "unequal_processes": unequal_processes(a, b),
        "first_differences": [first for _, first in sorted(firsts, key=lambda entry: entry[0])],
        "warnings": [problem for process in (*a, *b) for problem in process.damage()],
    }


class _Evidence:
    """What a process kept of its buffers, by the indexes of a launch and of the graph launch that ran it."""

    def __init__(self, process: Process | None) -> None:
        annotations = process.annotations("digest") if process else ()
        # As text, a million digests take a fraction of the memory.
        self._digests = {
            (event["launch"], event["graph_launch"]): json.dumps(event.get("value")) for event in annotations
        }
        self.dumps: dict[tuple[int, int | None], Path] = {}
        if process:
            self.dumps.update(((index, None), path) for index, path in process.dumps_by_launch().items())
            self.dumps.update(process.dumps_in_graphs().items())
        self.is_empty = not (self._digests or self.dumps)

    def digest(self, launch: tuple[int, int | None]) -> dict[str, Any] | None:
        value = json.loads(self._digests.get(launch, "null"))
        return value if conforms(value, _DIGEST) else None


class _Comparison:
    """Compares the launches of one pair of processes."""

    def __init__(self, a: Process | None, b: Process | None, entries: Sequence[KernelEntry]) -> None:
        self._ours, self._theirs = _Evidence(a), _Evidence(b)
        self._has_buffers = not (self._ours.is_empty or self._theirs.is_empty)
        self._entries = entries
        self.known = KnownEqual()

    def of(self, a: StoredLaunch, b: StoredLaunch) -> tuple[list[Difference], _Buffers | None]:
        if not self._has_buffers:
            return self.known.compare(a, b), None
        ours, theirs = self._ours, self._theirs
        first, second = (a.record.launch_index, a.graph_launch), (b.record.launch_index, b.graph_launch)
        tilings = buffers = None
        if (one := ours.digest(first)) and (other := theirs.digest(second)):
            buffers = _compare_digests(one["buffers"], other["buffers"])
            if one.get("tiling") and other.get("tiling"):
                tilings = bytes.fromhex(one["tiling"]), bytes.fromhex(other["tiling"])
        elif first in ours.dumps and second in theirs.dumps:
            buffers = _compare_dumps(ours.dumps[first], theirs.dumps[second], self._entries)
        differences = self.known.compare_anew(a, b, tilings) if tilings else self.known.compare(a, b)
        named = {difference.what for difference in differences}
        in_buffers = [each for each in (buffers.differences if buffers else ()) if each.what not in named]
        return differences + in_buffers, buffers


def _compare_digests(ours: list[dict[str, Any]], theirs: list[dict[str, Any]]) -> _Buffers:
    key = "label" if all(buffer.get("label") for buffer in (*ours, *theirs)) else "name"
    by_name = {buffer[key]: buffer for buffer in theirs}
    differences, complete, exact, doubtful = [], len(ours) == len(theirs), True, False
    for one in ours:
        other = by_name.get(one[key])
        if other is None or one["size"] != other["size"]:
            complete = False
            if other and one["exact"] and other["exact"]:
                differences.append(Difference("size", f"size of {one[key]}", str(one["size"]), str(other["size"])))
            continue
        ran = bool(one.get("after") and other.get("after"))
        after_differs = ran and not set(one["after"]) & set(other["after"])
        # What a kernel overwrites was never an input, and fresh memory holds anything.
        overwritten = one["kind"] == "output" or (ran and not after_differs)
        before_differs = not overwritten and not set(one["before"]) & set(other["before"])
        written = ran and (one["before"] != one["after"] or other["before"] != other["after"])
        is_certain = one["exact"] and other["exact"]
        if one.get("pooled") or other.get("pooled"):  # only what the kernel wrote is sure to be its own
            doubtful, before_differs = doubtful or before_differs, False
            if (wrote := one.get("written")) and (also := other.get("written")) and wrote["size"] == also["size"]:
                after_differs, is_certain = not set(wrote["hash"]) & set(also["hash"]), True
        found = ["input"] * before_differs + ["output"] * (after_differs and written)
        differences += (Difference(what, one[key]) for what in found)
        complete &= ran
        exact &= not found or is_certain
    return _Buffers(differences, complete, exact, doubtful)


def _compare_dumps(a: Path, b: Path, entries: Sequence[KernelEntry]) -> _Buffers | None:
    """None if a dump is damaged, which `diff` of the two dumps explains, or shows what a whole graph did."""
    from interpose.compare import dump_diff

    try:
        one, other = Dump(a), Dump(b)
        if one.manifest.get("spans_graph") or other.manifest.get("spans_graph"):
            return None
        report = dump_diff.compare(one, other, entries)
    except InputError:
        return None
    certain = [buffer for buffer in report["buffers"] if not buffer["doubt"]]
    equal = {(buffer["name"], buffer["moment"]): buffer["equal"] for buffer in certain}
    differences = [
        Difference("tiling", entry["name"], str(entry["a"]), str(entry["b"]))
        for entry in report["differences"]
        if re.match(r"tiling[.\[]", entry["name"])
    ]
    for (name, moment), same in equal.items():
        if not same and not equal.get((name, "after")):
            differences.append(Difference("input" if moment == "before" else "output", name))
    complete = not report["notes"] and all((name, "after") in equal for name, _ in equal) and bool(equal)
    sources = {buffer["size_source"] for dump in (one, other) for buffer in dump.manifest["buffers"]}
    found = any(difference.what != "tiling" for difference in differences)
    return _Buffers(differences, complete, not found or "allocation" not in sources, certain != report["buffers"])


def _difference_json(
    launch: StoredLaunch, pair: Pair, differences: list[Difference], buffers: _Buffers | None
) -> dict[str, Any]:
    def side(one: StoredLaunch | None) -> dict[str, Any] | None:
        return {**one.process.identity, "index": one.record.launch_index, "text": one.line()} if one else None

    is_known = buffers and buffers.complete and not buffers.doubtful_inputs
    inputs_differ = any(difference.what == "input" for difference in differences)
    return {
        "rank": launch.process.rank,
        "kernel": launch.kernel.symbol,
        "name": launch.kernel.label,
        "occurrence": pair.occurrence,
        "a": side(pair.a),
        "b": side(pair.b),
        "inputs_equal": False if inputs_differ else True if is_known else None,
        "exact_sizes": buffers and buffers.exact,
        "differences": [difference._asdict() for difference in differences],
    }


def render(report: dict[str, Any]) -> str:
    lines = list(map(_unequal_processes, report["unequal_processes"]))
    lines += [line for first in report["first_differences"] for line in _first_difference(first)]
    compared = counted(report["compared"], "launch")
    if report["equal"]:
        lines.append(f"no difference in {compared}")
    if report["compared"] and report["with_buffers"] < report["compared"]:
        some = f"for only {report['with_buffers']:,} of {compared}" if report["with_buffers"] else "for no launch"
        lines.append(f"buffers were compared {some}; make both runs with --digest '*' to compare them")
    if report["dropped"]:
        dropped = counted(report["dropped"], "earlier launch")
        lines.append(f"{dropped} had left the log and could not be compared; make both runs with --trace")
    if report["other_code"]:
        lines.append(f"the code differs for: {', '.join(report['other_code'])}")
    return "\n".join(map(printable, [*lines, *report["warnings"]]))


def _unequal_processes(counts: dict[str, Any]) -> str:
    rank = "" if counts["rank"] is None else f" in rank {counts['rank']}"
    hint = "; was one folder used for two jobs?" if counts["a"] and counts["b"] else ""
    return f"A has {counted(counts['a'], 'process')} with launches{rank}, and B has {counts['b']:,}{hint}"


def _first_difference(first: dict[str, Any]) -> Iterator[str]:
    a, b = first["a"], first["b"]
    rank = "" if first["rank"] is None else f" in rank {first['rank']}"
    launch = f"#{(a or b)['index']} {first['name']} (its launch {first['occurrence'] + 1:,})"
    if not (a and b):
        verdict = f"only in {'A' if a else 'B'}"
    else:
        verdict = {True: "inputs equal", False: "inputs differ", None: "inputs not compared"}[first["inputs_equal"]]
    yield f"first difference{rank}: {launch}; {verdict}"
    for difference in first["differences"][:_DIFFERENCES_SHOWN]:
        if moment := {"input": "beforehand", "output": "afterwards"}.get(difference["what"]):
            yield f"  {difference['name']} differs {moment}"
        else:
            yield f"  {difference['name']}: {difference['a']} -> {difference['b']}"
    if rest := first["differences"][_DIFFERENCES_SHOWN:]:
        yield f"  ... and {len(rest):,} more"
    if first["exact_sizes"] is False:
        yield "  sizes come from the allocations, so in a memory pool a neighbour may be what differs"
    yield from (f"  {name}: {side['text']}" for name, side in (("A", a), ("B", b)) if side)
