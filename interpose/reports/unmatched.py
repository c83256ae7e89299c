"""Patterns that fit no kernel, each with the nearest names."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from interpose.model.kernel import Kernel
from interpose.model.selectors import matches
from interpose.runs.process import Process
from interpose.text import say

if TYPE_CHECKING:
    from interpose.config import KernelEntry
    from interpose.dumps.dump import Dump

ENTRY = "[[kernel]]"
_NEAREST_SHOWN = 5


def unmatched(globs: Iterable[str], processes: Sequence[Process]) -> list[dict[str, Any]]:
    return _unmatched(globs, [kernel for process in processes for kernel in process.kernels.values()])


def unmatched_hooks(processes: Sequence[Process]) -> list[dict[str, Any]]:
    hooks = [hook for process in processes for hook in process.hooks]
    active = [hook for hook in hooks if hook.get("active")]
    patterns = dict.fromkeys((hook["name"], glob) for hook in active for glob in hook.get("kernel") or ())
    entries = [{"hook": name, **entry} for name, glob in patterns for entry in unmatched([glob], processes)]
    kernels = [kernel for process in processes for kernel in process.kernels.values()]
    for name, start in dict.fromkeys(
        (hook["name"], str(hook["code_hash"])) for hook in active if hook.get("code_hash")
    ):
        if not any((kernel.code_hash or "").startswith(start) for kernel in kernels):
            entries.append({"hook": name, "pattern": f"code hash {start}", "nearest": []})
    idle = {hook["name"] for hook in hooks} - {hook["name"] for hook in active}
    return entries + [{"hook": name, "pattern": None, "nearest": []} for name in sorted(idle)]


def unmatched_entries(entries: Sequence[KernelEntry], processes: Sequence[Process]) -> list[dict[str, Any]]:
    return unmatched(_patterns(entries), processes)


def warn_if_no_entry_fits(entries: Sequence[KernelEntry], dump: Dump) -> None:
    """A dump has one kernel, so a file with entries for others is no mistake while one of them fits."""
    from interpose.dumps.dump import folder_of  # a run's summary needs none of the dump modules

    kernel = folder_of(dump).manifest.launch.kernel
    patterns = _patterns(entries)
    if not matches(patterns, kernel.names):
        say_unmatched(ENTRY, _unmatched(patterns[:_NEAREST_SHOWN], [kernel]))


def say_unmatched(owner: str, entries: Iterable[dict[str, Any]]) -> None:
    for entry in entries:
        say(unmatched_sentence(owner, entry))


def unmatched_sentence(owner: str, entry: dict[str, Any]) -> str:
    if entry["pattern"] is None:
        return f"{owner} selects a rank that no process here had"
    nearest = f"; nearest: {', '.join(entry['nearest'])}" if entry["nearest"] else ""
    return f"{owner} {entry['pattern']!r} matched no kernel{nearest}"


def _patterns(entries: Sequence[KernelEntry]) -> list[str]:
    """Without the catch-all that --dtype adds."""
    return list(dict.fromkeys(glob for entry in entries for glob in entry.match if glob != "*"))


def _unmatched(globs: Iterable[str], kernels: Sequence[Kernel]) -> list[dict[str, Any]]:
    if not (globs := list(globs)):
        return []
    names = {name for kernel in kernels for name in kernel.names}
    labels = list(dict.fromkeys(kernel.label for kernel in kernels))
    return [{"pattern": glob, "nearest": _nearest(glob, labels)} for glob in globs if not matches([glob], names)]


def _nearest(glob: str, labels: list[str]) -> list[str]:
    word = glob.replace("*", "").lower()

    def likeness(label: str) -> tuple[bool, float]:
        return word in label.lower(), difflib.SequenceMatcher(None, word, label.lower()[:200]).ratio()

    return sorted(labels, key=likeness, reverse=True)[:_NEAREST_SHOWN]
