"""Compares what two dumps saved behind the same pointer, and keeps apart the bytes that may be no part of it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy

from interpose.compare.buffers import compare_buffers
from interpose.compare.relocation import Relocation
from interpose.datatypes import dtypes
from interpose.dumps.folder import DumpFolder
from interpose.dumps.views import View
from interpose.model.memory import SMALLEST_POOL
from interpose.model.slots import WORD

Saved = tuple[DumpFolder, View]
_NEIGHBOURS = "its size is unknown, so those bytes may belong to a neighbour in the pool"
_LEFT_OVER = "it is an output, so those bytes may be left over from an earlier tensor"


def compare_saved(a: Saved, b: Saved, moment: str, moved_back: Relocation) -> dict[str, Any]:
    """As `compare_buffers`, with a "doubt" that says why a difference may mean nothing."""
    (_, ours), (_, theirs) = a, b
    view = (ours if ours.shape else theirs)._replace(
        name=ours.name, address=ours.address, size=ours.size, dtype=ours.dtype or theirs.dtype
    )
    size = _common_size(a, b, moment)
    pairs = zip(_chunks(a, size, moment), _chunks(b, size, moment), strict=True)
    doubt = _doubt(a) or _doubt(b)
    if doubt and moment == "after" and _common_size(a, b, "before") >= size:
        pairs_before = zip(_chunks(a, size, "before"), _chunks(b, size, "before"), strict=True)
        written = (
            _written(*both, dtypes.item_size(view.dtype or "uint8")) for both in zip(pairs_before, pairs, strict=True)
        )
        return {**compare_buffers(view, written, None, moved_back, gaps=False), "doubt": None}
    result = compare_buffers(view, pairs, None, moved_back, gaps=False)
    # The first element is surely the tensor's own, and it is an input if the kernel left it alone.
    is_certain = result["equal"] or (doubt == _NEIGHBOURS and not any(result["first"]) and _keeps_its_start(a))
    return {**result, "doubt": None if is_certain else doubt}


def _keeps_its_start(saved: Saved) -> bool:
    dump, view = saved
    before, after = (dump.read(view.address, min(view.size, WORD), moment) for moment in ("before", "after"))
    return view.pointer is not None and before == after


def _doubt(saved: Saved) -> str | None:
    dump, view = saved
    if view.pointer and view.pointer.role == "output":
        return _LEFT_OVER
    around = (region for region in dump.manifest.buffers if region.address <= view.address < region.end)
    region = dump.manifest.buffers[view.pointer.buffer] if view.pointer else next(around, None)
    in_pool = region is not None and region.allocation_size >= SMALLEST_POOL
    return _NEIGHBOURS if in_pool and view.size_source == "allocation" else None


def _common_size(a: Saved, b: Saved, moment: str) -> int:
    return min(dump.saved_size(view.address, view.size, moment) for dump, view in (a, b))


def _chunks(saved: Saved, size: int, moment: str) -> Iterator[bytes]:
    return saved[0].chunks(saved[1].address, size, moment)


def _written(before: tuple[bytes, bytes], after: tuple[bytes, bytes], item_size: int) -> tuple[bytes, bytes]:
    """The contents afterwards, made equal in the elements that neither launch changed."""
    if before == after:
        return after[0], after[0]
    old_a, old_b, new_a, new_b = (numpy.frombuffer(data, numpy.uint8) for data in (*before, *after))
    changed = (old_a != new_a) | (old_b != new_b)
    whole_elements = numpy.logical_or.reduceat(changed, numpy.arange(0, len(changed), item_size))
    return after[0], numpy.where(whole_elements.repeat(item_size)[: len(changed)], new_b, new_a).tobytes()
