"""replay --check bounds: puts tensors against unmapped pages, so that an access past one faults."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import islice

from interpose.replay.pieces import Piece, pieces
from interpose.replay.plan import END, START
from interpose.replay.trials import Finding, Trials, culprits
from interpose.text import some_of

_MOST_FINDINGS = 8  # for each side
_WORDS = {END: "past the end", START: "before the start"}


def check(trials: Trials) -> None:
    every, notes = pieces(trials.plan.dump.manifest)
    unguarded = trials.run([piece.placed() for piece in every])
    if unguarded.fault:
        trials.unchecked["bounds"] = f"the kernel fails also with room around each tensor: {unguarded.fault}"
        return

    def faults(side: str, guarded: Sequence[Piece]) -> bool:
        addresses = {piece.original.address for piece in guarded}
        placed = [piece.placed(guard=side if piece.original.address in addresses else None) for piece in every]
        return trials.run(placed).fault is not None

    for side, words in _WORDS.items():
        found = list(
            islice(culprits([piece for piece in every if side in piece.sides], partial(faults, side)), _MOST_FINDINGS)
        )
        trials.findings += [
            Finding("bounds", side, piece.name, f"the kernel reads or writes {words} of {piece.label}")
            for piece in found
        ]
        if len(found) == _MOST_FINDINGS:
            notes.append(f"the search for accesses {words} stopped after {_MOST_FINDINGS} tensors")
    slack = unguarded.ending.told["slack"]
    unseen = [
        f"{size} bytes {where} {piece.name}"
        for piece, sizes in zip(every, slack, strict=True)
        for side, where, size in zip((START, END), ("before", "after"), sizes, strict=True)
        if size and side in piece.sides
    ]
    if unseen:
        notes.append(f"alignment leaves unseen the {some_of(unseen)}")
    trials.notes += notes
