"""How two launches differ in what the host passed. Addresses change from run to run, so they are no difference."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from interpose.errors import InputError
from interpose.model import formatting
from interpose.model.description import LaunchDescription
from interpose.model.slots import WORD, Slot, decode_tiling, labelled
from interpose.runs.launch import StoredLaunch
from interpose.text import dimensions

_USER_ADDRESSES = range(1 << 40, 1 << 48)


class Difference(NamedTuple):
    what: str
    name: str
    a: str | None = None
    b: str | None = None


class _Value(NamedTuple):
    what: str
    value: Any
    is_pointer: bool | None


def compare(
    a: StoredLaunch, b: StoredLaunch, tilings: tuple[bytes | None, bytes | None] = (None, None)
) -> list[Difference]:
    """`tilings` is tiling data that lay on the device, where both runs recorded it."""
    one_launch, other_launch = a.describe(tilings[0]), b.describe(tilings[1])
    first, second = _settings(a, one_launch), _settings(b, other_launch)
    differences = [
        Difference("launch", name, first.get(name, "default"), second.get(name, "default"))
        for name in first | second
        if first.get(name) != second.get(name)
    ]
    if one_launch.arguments.data == other_launch.arguments.data and tilings[0] == tilings[1]:
        return differences
    ours, theirs = dict(_values(a, one_launch)), dict(_values(b, other_launch))
    for name in {**ours, **theirs}:
        one, other = ours.get(name), theirs.get(name)
        if one is None or other is None or not _same(a, one, b, other):
            differences.append(Difference((ours.get(name) or theirs[name]).what, name, _text(a, one), _text(b, other)))
    return differences


def _settings(launch: StoredLaunch, described: LaunchDescription) -> dict[str, str]:
    geometry = described.geometry
    return {
        "grid": dimensions(geometry.grid),
        "block": dimensions(geometry.block),
        "shared_memory": str(geometry.shared_memory),
        **{name: str(value) for name, value in described.attributes.items()},
        "tiling_key": str(launch.kernel.tiling_key),
        "status": "skipped" if launch.skipped else str(launch.status or 0),
    }


def _values(launch: StoredLaunch, described: LaunchDescription) -> Iterator[tuple[str, _Value]]:
    """Each scalar, field and word by name. Where a struct is declared, its padding stays out."""
    block, tiling = described.arguments, described.tiling
    for name, slot in labelled(described.slots):
        if tiling and slot.offset == tiling.offset:
            fields = tiling.values if tiling.layout else _tiling_words(launch, tiling.data)
            yield from _leaves("tiling", "tiling", fields)
        elif (data := block.data_behind(slot.offset)) is not None:
            yield from _leaves("argument", name, data)
        elif not slot.hidden:
            yield from _argument(name, slot, block.data[slot.offset : slot.end])


def _tiling_words(launch: StoredLaunch, data: bytes) -> list[Any]:
    """32-bit words, with both halves of a device address blanked."""
    words: list[Any] = list(decode_tiling(data, None))
    for position, (word,) in enumerate(struct.iter_unpack("<Q", data[: len(data) - len(data) % WORD])):
        if word in _USER_ADDRESSES and launch.locate(word):
            words[2 * position : 2 * position + 2] = ["pointer"] * 2
    return words


def _argument(name: str, slot: Slot, raw: bytes) -> Iterator[tuple[str, _Value]]:
    try:
        value = slot.typed(raw)
    except InputError:
        value = raw
    if isinstance(value, int):
        yield name, _Value("argument", value, slot.is_pointer or (False if slot.dtype else None))
    else:
        yield from _leaves("argument", name, value)


def _leaves(what: str, name: str, value: Any) -> Iterator[tuple[str, _Value]]:
    if isinstance(value, bytes):
        for position, (word,) in enumerate(struct.iter_unpack("<Q", value + bytes(-len(value) % WORD))):
            yield f"{name}+{WORD * position}", _Value(what, word, None)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(what, f"{name}.{key}", item)
    elif isinstance(value, list | tuple):
        for position, item in enumerate(value):
            yield from _leaves(what, f"{name}[{position}]", item)
    else:
        yield name, _Value(what, value, None)


def _same(a: StoredLaunch, one: _Value, b: StoredLaunch, other: _Value) -> bool:
    if repr(one.value) == repr(other.value):  # a NaN equals itself here, and 0.0 is not -0.0
        return True
    if not (isinstance(one.value, int) and isinstance(other.value, int) and one.value and other.value):
        return False
    first, second = a.locate(one.value), b.locate(other.value)
    if first and second:
        # Where a tensor lies within a pool is as accidental as its address.
        pooled = first.may_be_pool and second.may_be_pool
        return pooled or one.value - first.address == other.value - second.address
    # Host memory, device variables and long-freed allocations are not in the table.
    return one.is_pointer is not False and one.value in _USER_ADDRESSES and other.value in _USER_ADDRESSES


def _text(launch: StoredLaunch, entry: _Value | None) -> str:
    if entry is None:
        return "absent"
    if isinstance(entry.value, int) and (entry.is_pointer or entry.value in _USER_ADDRESSES):
        return formatting.pointer(entry.value, launch.locate)
    return str(entry.value)
