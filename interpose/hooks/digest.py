"""Records a hash of each buffer before and after the kernel, so that `diff` can compare whole runs cheaply."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import interpose

_MAY_HOLD_ADDRESSES = (None, "uint64", "int64", "uint8", "int8")
_ANY_POINTER = b"\xff" * 8


def setup(options: interpose.Options) -> None:
    options.allow()


@interpose.on_launch
def digest(launch: interpose.Launch) -> Iterator[None]:
    if launch.captured:
        launch.count("captured launches left without a digest")
        return
    try:
        buffers = _buffers(launch)
        before = [_hashes(buffer) for _, _, buffer in buffers]
        tiling = launch.tiling_data
    except interpose.Unavailable as error:
        _give_up(launch, error)
        return
    yield
    after: list[Any] = [None] * len(buffers)
    try:
        after = [_hashes(buffer) for _, _, buffer in buffers]
    except interpose.Unavailable as error:
        _give_up(launch, error)
    entries = [
        {"name": name, "kind": kind, "size": buffer.window, "exact": buffer.exact, "before": first, "after": second}
        for (name, kind, buffer), first, second in zip(buffers, before, after, strict=True)
    ]
    launch.annotate("digest", {"buffers": entries, "tiling": None if tiling is None else tiling.hex()})


def _give_up(launch: interpose.Launch, error: Exception) -> None:
    launch.warn(f"digest could not read device memory: {error}")
    launch.count("launches left without a whole digest")


def _buffers(launch: interpose.Launch) -> list[tuple[str, str, interpose.Buffer]]:
    """(name, kind of slot, buffer). Workspaces are scratch, and tiling is recorded whole."""
    found = []
    for argument in launch.args:
        name, slot = argument.label, argument.slot
        buffers = () if slot.kind in ("workspace", "tiling") else argument.buffers
        found += [(f"{name}[{n}]" if buffers[1:] else name, slot.kind, buffer) for n, buffer in enumerate(buffers)]
    starts = [buffer.address for _, _, buffer in found]

    def up_to_next(buffer: interpose.Buffer) -> interpose.Buffer:
        """In a memory pool, a change in one argument must not be put down to the one before it."""
        gaps = (start - buffer.address for start in starts if start > buffer.address)
        return buffer if buffer.exact else replace(buffer, size=min([buffer.size, *gaps]))

    return [(name, kind, up_to_next(buffer)) for name, kind, buffer in found]


def _hashes(buffer: interpose.Buffer) -> list[str]:
    """The hash of the bytes and, if some are device addresses, which differ between runs, another without those."""
    plain, masked = interpose.hasher(), interpose.hasher()
    for chunk in buffer.chunks():
        plain.update(chunk)
        for offset, _, _ in buffer.memory.pointers(chunk) if buffer.dtype in _MAY_HOLD_ADDRESSES else ():
            chunk[offset : offset + len(_ANY_POINTER)] = _ANY_POINTER
        masked.update(chunk)
    return list(dict.fromkeys([plain.hexdigest(), masked.hexdigest()]))
