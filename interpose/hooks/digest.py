"""Records a hash of each buffer before and after the kernel, so that `diff` can compare whole runs cheaply."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import interpose

_MAY_HOLD_ADDRESSES = (None, "uint64", "int64", "uint8", "int8")
_ANY_POINTER = b"\xff" * 8
_START_SIZE = 4 << 20  # how much of a pooled buffer is searched for the part that the kernel wrote
Piece = bytes | bytearray | memoryview


def setup(options: interpose.Options) -> None:
    options.allow()


@interpose.on_launch
def digest(launch: interpose.Launch) -> Iterator[None]:
    if launch.captured:
        return
    if launch.spans_graph:  # diff would put what any kernel of the graph did down to this one
        launch.count("kernels left without a digest, since their graph ran as a whole")
        return
    try:
        digests = [_Digest(*each) for each in _buffers(launch)]
        tiling = launch.tiling_data
    except interpose.Unavailable as error:
        _give_up(launch, error)
        return
    yield
    try:
        for each in digests:
            each.finish()
    except interpose.Unavailable as error:
        _give_up(launch, error)
    entries = [each.entry for each in digests]
    launch.annotate("digest", {"buffers": entries, "tiling": None if tiling is None else tiling.hex()})


class _Digest:
    """In a pool, an inexact size takes in neighbours, so the part that the kernel wrote gets a hash of its own."""

    def __init__(self, identity: dict[str, str], buffer: interpose.Buffer) -> None:
        self._buffer = buffer
        self._is_pooled = not buffer.exact and buffer.allocation.may_be_pool
        self._starts: list[bytearray] = []  # before and after
        self.entry: dict[str, Any] = {**identity, "size": buffer.window, "exact": buffer.exact}
        self.entry |= {"pooled": self._is_pooled, "before": _hashes(buffer, self._pieces()), "after": None}

    def finish(self) -> None:
        self.entry["after"] = _hashes(self._buffer, self._pieces())
        if self._starts and (size := self._written_size()):
            self.entry["written"] = {"size": size, "hash": _hashes(self._buffer, [self._starts[1][:size]])}

    def _pieces(self) -> Iterator[Piece]:
        if self._buffer.strides and self._buffer.dtype and 0 not in self._buffer.strides:  # the gaps are no part of it
            yield self._buffer.array().tobytes()
            return
        if not self._is_pooled:
            yield from self._buffer.pieces()
            return
        self._starts.append(start := bytearray())
        for piece in self._buffer.pieces():
            start += piece[: _START_SIZE - len(start)]
            yield piece

    def _written_size(self) -> int:
        """Up to the last element of the start that changed."""
        old, new = self._starts
        if old == new:
            return 0
        changed = (int.from_bytes(old, "little") ^ int.from_bytes(new, "little")).bit_length()
        element = interpose.numpy_dtype(self._buffer.dtype or "int32").itemsize
        return -(-changed // (8 * element)) * element


def _give_up(launch: interpose.Launch, error: Exception) -> None:
    launch.warn(f"digest could not read device memory: {error}")
    launch.count("launches left without a whole digest")


def _buffers(launch: interpose.Launch) -> list[tuple[dict[str, str], interpose.Buffer]]:
    """Workspaces are scratch, and tiling is recorded whole."""
    found = []
    for argument in launch.args:
        slot = argument.slot
        buffers = () if slot.kind in ("workspace", "tiling") else argument.buffers
        for position, buffer in enumerate(buffers):
            # Runs with no labels are paired by the name. A stale pointer in a struct's padding shifts its position.
            name = f"{argument.label}[{position}]" if buffers[1:] else argument.label
            offset = (buffer.pointer_offset or 0) - argument.offset
            label = f"{argument.label}+{offset}" if max(offset, len(_ANY_POINTER)) < argument.size else name
            found.append(({"name": name, "label": label, "kind": buffer.role or slot.kind}, buffer))
    starts = [buffer.address for _, buffer in found]

    def up_to_next(buffer: interpose.Buffer) -> interpose.Buffer:
        """In a memory pool, a change in one argument must not be put down to the one before it."""
        gaps = (start - buffer.address for start in starts if start > buffer.address)
        size = buffer.size if buffer.exact else min([buffer.size, *gaps])
        return buffer if size == buffer.size else replace(buffer, size=size)

    return [(identity, up_to_next(buffer)) for identity, buffer in found]


def _hashes(buffer: interpose.Buffer, chunks: Iterable[Piece]) -> list[str]:
    """The hash of the bytes and, if some are device addresses, which differ between runs, another without those."""
    plain, masked = interpose.hasher(), None
    for chunk in chunks:
        pointers = buffer.memory.pointers(chunk) if buffer.dtype in _MAY_HOLD_ADDRESSES else ()
        if pointers and masked is None:
            masked = plain.copy()
        plain.update(chunk)
        if masked is not None:
            without_addresses = bytearray(chunk)
            for offset, _, _ in pointers:
                without_addresses[offset : offset + len(_ANY_POINTER)] = _ANY_POINTER
            masked.update(without_addresses)
    return [each.hexdigest() for each in (plain, masked) if each is not None]
