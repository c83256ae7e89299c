"""Every difference between two dumps. Addresses are none."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from interpose.compare.buffers import comparison_lines
from interpose.compare.relocation import Move, Relocation
from interpose.compare.saved_tensors import compare_saved
from interpose.config import KernelEntry
from interpose.dumps.arguments import leaves, without_addresses
from interpose.dumps.declared import with_declarations
from interpose.dumps.dump import Dump
from interpose.dumps.folder import DumpFolder
from interpose.dumps.manifest_json import to_json
from interpose.dumps.views import covering
from interpose.model.manifest import Manifest
from interpose.model.slots import WORD, Slot, slot_names
from interpose.text import counted, printable

_LAUNCH_KEYS = (
    "runtime",
    "kernel",
    "code_hash",
    "target",
    "tiling_key",
    "grid",
    "work_items",
    "block",
    "shared_memory",
)
_MOMENTS = {"before": "inputs", "after": "outputs"}
_MOST_SHOWN = 40


def compare(a: Dump, b: Dump, entries: Sequence[KernelEntry] = ()) -> dict[str, Any]:
    problems: list[str] = []
    one, other = (with_declarations(dump, entries, problems.append) for dump in (a, b))
    for folder in (one, other):
        folder.check_files()
    one, other = _share_names(one, other), _share_names(other, one)
    values, other_values = (dict(_values(folder.manifest)) for folder in (one, other))
    differences = [
        {"name": name, "a": values.get(name), "b": other_values.get(name)}
        for name in values | other_values
        if repr(values.get(name)) != repr(other_values.get(name))  # as text, so that -0.0 differs from 0.0
    ]
    views, other_views = ({view.name: view for view in covering(folder.manifest)} for folder in (one, other))
    pairs = [(view, other_views[name]) for name, view in views.items() if name in other_views]
    moved_back = Relocation(Move(theirs.address, theirs.size, ours.address) for ours, theirs in pairs)
    notes = list(dict.fromkeys(problems)) + [
        f"only {side} has {name}"
        for side, own, foreign in (("A", views, other_views), ("B", other_views, views))
        for name, view in own.items()
        if name not in foreign
    ]
    buffers = []
    for moment, what in _MOMENTS.items():
        saved = [getattr(folder.manifest, f"has_{what}") for folder in (one, other)]
        if saved[0] != saved[1]:
            differences.append({"name": f"has_{what}", "a": saved[0], "b": saved[1]})
        for ours, theirs in pairs if all(saved) else ():
            size = min(
                one.saved_size(ours.address, ours.size, moment), other.saved_size(theirs.address, theirs.size, moment)
            )
            if ours.name.startswith("bytes ") and not ours.pointer and ours.size != theirs.size:
                continue  # what surrounds a tensor lines up only in the same layout
            if size < max(ours.size, theirs.size):
                notes.append(
                    f"{what} in {ours.name}: compared {size:,} bytes, of {ours.size:,} in A and {theirs.size:,} in B"
                )
            if size:
                buffers.append({"moment": moment, **compare_saved((one, ours), (other, theirs), moment, moved_back)})
    for ours, theirs in pairs:
        if "allocation" not in (ours.size_source, theirs.size_source):
            sides = {
                "size": (ours.size, theirs.size),
                "shape": (ours.shape or theirs.shape, theirs.shape or ours.shape),
            }
            differences += [
                {"name": f"{key} of {ours.name}", "a": x, "b": y} for key, (x, y) in sides.items() if x != y
            ]
    equal = not differences and all(buffer["equal"] or buffer["doubt"] for buffer in buffers)
    return {
        "a": str(a.path),
        "b": str(b.path),
        "equal": equal,
        "differences": differences,
        "buffers": buffers,
        "notes": notes,
    }


def render(report: dict[str, Any]) -> str:
    lines = [f"A: {report['a']}", f"B: {report['b']}"]
    lines += _some([f"{entry['name']}: A {entry['a']}, B {entry['b']}" for entry in report["differences"]])
    doubtful = [buffer for buffer in report["buffers"] if buffer["doubt"]]
    for moment in reversed(_MOMENTS) if doubtful else _MOMENTS:  # what the kernel wrote is then the best evidence
        buffers = [buffer for buffer in report["buffers"] if buffer["moment"] == moment and not buffer["doubt"]]
        if differing := [buffer for buffer in buffers if not buffer["equal"]]:
            shown = (comparison_lines(buffer, ("A", "B")) for buffer in differing[:_MOST_SHOWN])
            lines += [f"{_MOMENTS[moment]}:", *chain.from_iterable(shown), *_more(differing)]
        elif buffers:
            lines.append(f"{_MOMENTS[moment]}: equal in {counted(len(buffers), 'buffer')}")
    doubts = [
        f"{each['name']} differs {each['moment']} the launch from {each['first']} on, but {each['doubt']}"
        for each in doubtful
    ]
    lines += _some([f"note: {note}" for note in (*doubts, *report["notes"])])
    equal = "the dumps are equal" + ", apart from bytes that may not matter" * bool(doubtful)
    lines.append(equal if report["equal"] else "the dumps differ")
    return "\n".join(map(printable, lines))


def _some(lines: list[str]) -> list[str]:
    return lines[:_MOST_SHOWN] + _more(lines)


def _more(items: Sequence[object]) -> list[str]:
    return [f"and {len(items) - _MOST_SHOWN:,} more; --json lists all"] if len(items) > _MOST_SHOWN else []


def _share_names(folder: DumpFolder, other: DumpFolder) -> DumpFolder:
    """Where only one dump was taken with a signature or a header, it serves both."""
    ours, theirs = folder.manifest.launch, other.manifest.launch

    def knownness(slots: tuple[Slot, ...]) -> tuple[int, str]:
        return sum(bool(slot.name) + bool(slot.dtype) + bool(slot.layout) for slot in slots), repr(slots)

    if (ours.kernel.symbol, ours.arguments.parameters_end) != (theirs.kernel.symbol, theirs.arguments.parameters_end):
        return folder
    ours = ours._replace(slots=max(ours.slots, theirs.slots, key=knownness))
    if ours.tiling and theirs.tiling:
        ours = ours._replace(tiling=ours.tiling._replace(layout=ours.tiling.layout or theirs.tiling.layout))
    return folder.with_manifest(replace(folder.manifest, launch=ours))


def _values(manifest: Manifest) -> Iterator[tuple[str, Any]]:
    stored = to_json(manifest)
    yield from ((key, stored[key]) for key in _LAUNCH_KEYS)
    yield from manifest.launch.attributes.items()
    block = manifest.launch.arguments._replace(data=without_addresses(manifest))
    followed = {pointer.offset for pointer in manifest.argument_pointers}
    for slot, name in zip(manifest.launch.slots, slot_names(manifest.launch.slots), strict=True):
        raw = block.data[slot.offset : slot.end]
        if manifest.launch.tiling and slot.offset == manifest.launch.tiling.offset:
            continue
        if (inline := block.data_behind(slot.offset)) is not None:
            yield from _words(name, inline)
        elif slot.size == WORD and (slot.offset in followed or slot.is_pointer):
            yield name, "a buffer" if slot.offset in followed else "a stray pointer" if any(raw) else "null"
        elif slot.layout is None and len(raw) > WORD:
            yield from _words(name, raw)
        else:
            yield from leaves(name, slot.typed(raw))
    if manifest.launch.tiling:
        yield from leaves("tiling", manifest.launch.tiling.values)


def _words(name: str, data: bytes) -> Iterator[tuple[str, str]]:
    for offset in range(0, len(data), WORD):
        yield f"{name}+{offset}", hex(int.from_bytes(data[offset : offset + WORD], "little"))
