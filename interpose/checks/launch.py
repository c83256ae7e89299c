"""Finds launches that cannot be right, from their geometry and sizes alone. It never waits for the device."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import interpose
from interpose import Check

_LARGEST_INDEX = (1 << 31) - 1
_WORD = 8
# Frameworks pad tiling data, and put after it some words of their own and up to two for each argument.
_TILING_PADDING, _TILING_PADDING_PER_ARGUMENT = 64, 16


class Launches:
    def __init__(self, options: interpose.Options) -> None:
        options.allow("dump")
        self._check = Check("launch", options, self._examine, dumps_in_advance=False, sees_captures=True)

    def _examine(self, launch: interpose.Launch) -> Iterator[None]:
        if launch.graph:  # it was checked when it went into the graph
            return
        limits = launch.limits
        broken = limits.broken_by(launch.grid, launch.block, launch.shared_memory, launch.work_items)
        if_refused = broken.pop("grid", None)  # older runtimes run such a grid correctly
        for kind, text in (*broken.items(), *_argument_size(launch, limits), *_tiling_size(launch)):
            self._report(launch, kind, text)
        if _has_only_narrow_sizes(launch):
            self._warn_of_large_tensors(launch)
        if if_refused:
            yield
            if launch.status:
                self._report(launch, "grid", if_refused)

    def _report(self, launch: interpose.Launch, kind: str, sentence: str) -> None:
        subject, rest = sentence.split(" ", 1)
        self._check.report(launch, subject, kind, rest)

    def _warn_of_large_tensors(self, launch: interpose.Launch) -> None:
        uses = Check.uses(launch)
        sharers = Counter(allocation for allocation, _ in {(use.buffer.allocation, use.buffer.address) for use in uses})
        for use in uses:
            buffer = use.buffer
            fills_allocation = buffer.address == buffer.allocation.address and sharers[buffer.allocation] == 1
            if buffer.size <= _LARGEST_INDEX or not (buffer.exact or fills_allocation):
                continue
            if self._check.is_first(launch, use.name, "large"):
                what = "is a tensor" if buffer.exact else "is the start of an allocation"
                size = f"{buffer.size:,} bytes"
                if buffer.dtype:
                    size += (
                        f" ({buffer.size // interpose.numpy_dtype(buffer.dtype).itemsize:,} {buffer.dtype} elements)"
                    )
                launch.warn(
                    f"launch: launch #{launch.index} of {launch.kernel.label}: {use.name} {what} of {size}, and the "
                    f"kernel's size arguments have only 32 bits; an index or a byte offset above {_LARGEST_INDEX:,} "
                    "would overflow"
                )


def _argument_size(launch: interpose.Launch, limits: interpose.Limits) -> Iterator[tuple[str, str]]:
    size, code = launch.argument_size, launch.kernel.code
    if size is None or code is None or limits.argument_size is None or size == code.argument_size:
        return
    most = limits.padded_argument_size
    # An operator library may keep data of its own after the parameters.
    if size < limits.argument_size or (most is not None and size > most and launch.operator is None):
        declared = limits.argument_size if code.parameters is not None else code.argument_size
        yield "argument size", f"the arguments have {size:,} bytes, and the kernel takes {declared:,}"


def _tiling_size(launch: interpose.Launch) -> Iterator[tuple[str, str]]:
    argument = next((each for each in launch.args if each.slot.kind == "tiling"), None)
    if argument is None or (data := argument.host_data) is None:
        return
    padding = _TILING_PADDING + _TILING_PADDING_PER_ARGUMENT * len(launch.args)
    has = f"the tiling data has {len(data):,} bytes"
    if (layout := launch.tiling_layout) and not layout.size <= len(data) <= layout.size + padding:
        yield "header's tiling size", f"{has}, and {layout.name} has {layout.size:,}"
    # A kernel declares the largest size of all its tiling keys, so less is no fault.
    parameters = (launch.kernel.code and launch.kernel.code.parameters) or ()
    most = next((each.buffer_size for each in parameters if each.offset == argument.offset), None)
    if most and len(data) > most + padding:
        yield "kernel's tiling size", f"{has}, and the kernel takes at most {most:,}"


def _has_only_narrow_sizes(launch: interpose.Launch) -> bool:
    """Whether some argument could be a size, and none of those has 64 bits. Structs and tiling data may hold any."""
    slots = [argument.slot for argument in launch.args]
    sizes = [slot.size for slot in slots if not slot.is_pointer and "float" not in (slot.dtype or "")]
    return _WORD // 2 in sizes and max(sizes) < _WORD and all(slot.kind != "tiling" for slot in slots)


def setup(options: interpose.Options) -> None:
    Launches(options)
