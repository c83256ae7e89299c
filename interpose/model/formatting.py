"""A launch on one line, the same from the print hook, in a trace and in a crash report."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from interpose.errors import InputError
from interpose.model.record import ArgumentBlock, Dimensions
from interpose.model.selectors import spellings
from interpose.model.slots import WORD, Slot, decode_tiling, host_tiling, tiling_slot
from interpose.text import file_name, printable

if TYPE_CHECKING:
    from interpose.datatypes.declarations import Layout
    from interpose.model.kernel import Kernel
    from interpose.model.memory import Allocation

Locate = Callable[[int], "Allocation | None"]
_ITEMS_SHOWN = 16
_LONGEST_NAME = 120
_LOWEST_ADDRESS = 1 << 24  # untyped values below this read best in decimal, and no allocation lies there


def short_name(symbol: str, name: str, demangled: str | None) -> str:
    """The name as its author wrote it, without the parameter list. It selects the kernel when used as a glob."""
    if not demangled or demangled in (symbol, name):
        return name
    written = [spelling for spelling in spellings(symbol, name, demangled) if spelling not in (symbol, name)]
    without_parameters = [spelling for spelling in written if not spelling.endswith((")", "]"))] or written
    templates = [spelling for spelling in without_parameters if spelling.endswith(">")]
    readable = [spelling for spelling in templates if len(spelling) <= _LONGEST_NAME]
    return min(readable or without_parameters, key=len)


def launch_file_name(index: int, kernel: Kernel) -> str:
    return f"{index}-{file_name(kernel.label)}"


def heading(
    index: int,
    name: str,
    runtime: str,
    grid: Dimensions,
    block: Dimensions,
    shared_memory: int,
    stream: int,
    tiling_key: int | None,
) -> str:
    words = [f"#{index}", printable(name)]
    if tiling_key is not None:
        words.append(f"key={tiling_key}")
    is_flat = runtime == "cann" and {*grid[1:], *block} == {1}  # only SIMT launches have more
    words.append(f"blocks={grid[0]}" if is_flat else f"grid={dimensions(grid)} block={dimensions(block)}")
    if shared_memory:
        words.append(f"shared={shared_memory}")
    if stream:
        words.append(f"stream={stream:#x}")
    return " ".join(words)


def dimensions(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


def labelled(slots: Sequence[Slot]) -> Iterator[tuple[str, Slot]]:
    """Each slot with its name or, failing that, its position in `launch.args`."""
    position = 0
    for slot in slots:
        if slot.hidden:
            yield printable(slot.name or (f"hidden@{slot.offset}" if slot.kind == "word" else slot.kind)), slot
        else:
            yield printable(slot.name or f"arg{position}"), slot
            position += 1


def arguments(
    slots: Sequence[Slot],
    block: ArgumentBlock,
    locate: Locate,
    tiling_layout: Layout | None = None,
    device_tiling: bytes | None = None,
) -> list[tuple[str, str]]:
    """(name, value) of each argument. Hidden slots that hold nothing are left out."""
    tiling = tiling_slot(slots, block)
    pairs = []
    for name, slot in labelled(slots):
        raw = block.data[slot.offset : slot.end]
        if slot == tiling and (data := host_tiling(slot, block) or device_tiling) is not None:
            pairs.append((printable(slot.name or "tiling"), _tiling(data, tiling_layout or slot.layout, locate)))
        elif block.patches and (data := block.data_behind(slot.offset)) is not None:
            pairs.append((name, "host" + _words(data, locate)))
        elif not slot.hidden or any(raw):
            pairs.append((name, _argument(slot, raw, locate)))
    return pairs


def pointer(address: int, locate: Locate) -> str:
    allocation = locate(address) if address else None
    if allocation is None or not allocation.serial:
        return f"{address:#x}" if address else "null"
    return f"alloc{allocation.serial}+{address - allocation.address}" + "(freed)" * allocation.freed


def _argument(slot: Slot, raw: bytes, locate: Locate) -> str:
    if slot.is_pointer and len(raw) == WORD:
        return pointer(int.from_bytes(raw, "little"), locate)
    if slot.layout is not None or (slot.dtype and slot.is_pointer is False):
        try:
            typed = slot.typed(raw)
        except InputError:  # the declaration is larger than the argument
            return _words(raw, locate)
        return _value(float(f"{typed:.7g}") if isinstance(typed, float) and slot.size < WORD else typed, locate)
    return _word(int.from_bytes(raw, "little"), locate) if len(raw) <= WORD else _words(raw, locate)


def _tiling(data: bytes, layout: Layout | None, locate: Locate) -> str:
    try:
        return _value(decode_tiling(data, layout), locate)
    except InputError:  # the declaration is larger than the data
        return _value(decode_tiling(data, None), locate)


def _value(value: Any, locate: Locate) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{printable(str(key))}={_value(item, locate)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + _listed([_value(item, locate) for item in value[:_ITEMS_SHOWN]], len(value)) + "]"
    if isinstance(value, bytes):
        return _words(value, locate)
    if isinstance(value, int) and value >= _LOWEST_ADDRESS and locate(value):
        return pointer(value, locate)
    return printable(str(value))


def _word(value: int, locate: Locate) -> str:
    return str(value) if value < _LOWEST_ADDRESS else pointer(value, locate)


def _words(data: bytes, locate: Locate) -> str:
    shown = data[: WORD * _ITEMS_SHOWN]
    words = [_word(word, locate) for (word,) in struct.iter_unpack("<Q", shown + bytes(-len(shown) % WORD))]
    return "{" + _listed(words, -(-len(data) // WORD)) + "}"


def _listed(items: list[str], total: int) -> str:
    return ", ".join(items) + (f", ... {total - len(items)} more" if total > len(items) else "")
