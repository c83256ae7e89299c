"""A launch on one line, the same from the print hook, in a trace and in a crash report."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from interpose.datatypes import dtypes
from interpose.errors import InputError
from interpose.model.description import LaunchDescription
from interpose.model.slots import WORD, Slot, decode_tiling, labelled
from interpose.text import dimensions, printable

if TYPE_CHECKING:
    from interpose.datatypes.layouts import Layout
    from interpose.model.memory import Allocation

Locate = Callable[[int], "Allocation | None"]
_FLOATS = {4: struct.Struct("<f"), 8: struct.Struct("<d")}
_LEAST_FLOAT = 1e-12
_ITEMS_SHOWN = 16
_LOWEST_ADDRESS = 1 << 24  # untyped values below this read best in decimal, and no allocation lies there


class Field(NamedTuple):
    """One argument on the line. `text` also serves for the bytes at `start` in other launches with the same slots."""

    name: str
    start: int
    raw: bytes
    text: Callable[[bytes, Locate], str | None]


def line(launch: LaunchDescription, locate: Locate) -> str:
    return " ".join([heading(launch), *(f"{name}={value}" for name, value in arguments(launch, locate))])


def heading(launch: LaunchDescription) -> str:
    grid, block, shared_memory, _ = launch.geometry
    words = [f"#{launch.launch_index}", printable(launch.kernel.label)]
    if launch.kernel.tiling_key is not None:
        words.append(f"key={launch.kernel.tiling_key}")
    is_flat = launch.conventions.counts_blocks and {*grid[1:], *block} == {1}
    words.append(f"blocks={grid[0]}" if is_flat else f"grid={dimensions(grid)} block={dimensions(block)}")
    if shared_memory:
        words.append(f"shared={shared_memory}")
    words += [f"{name}={value}" for name, value in launch.attributes.items()]
    if launch.stream:
        words.append(f"stream={launch.stream:#x}")
    return " ".join(words)


def arguments(launch: LaunchDescription, locate: Locate) -> list[tuple[str, str]]:
    """(name, value) of each argument. Hidden slots and scratch pointers that hold nothing are left out."""
    return [(name, value) for name, _, raw, text in fields(launch) if (value := text(raw, locate)) is not None]


def fields(launch: LaunchDescription) -> list[Field]:
    block, tiling = launch.arguments, launch.tiling
    found = []
    for name, slot in labelled(launch.slots):
        behind = block.data_behind(slot.offset) if block.patches else None
        start = slot.offset if behind is None else dict(block.patches)[slot.offset]
        if tiling and slot.offset == tiling.offset:
            start = slot.offset if slot.is_pointer is False else start
            found.append(Field(printable(slot.name or "tiling"), start, tiling.data, partial(_tiling, tiling.layout)))
        elif behind is not None:
            found.append(Field(name, start, behind, _host_data))
        else:
            found.append(Field(name, start, launch.raw(slot), _text_function(slot)))
    return found


def pointer(address: int, locate: Locate) -> str:
    allocation = locate(address) if address else None
    if allocation is None or not allocation.serial:
        return f"{address:#x}" if address else "null"
    return f"alloc{allocation.serial}+{address - allocation.address}" + "(freed)" * allocation.freed


def _text_function(slot: Slot) -> Callable[[bytes, Locate], str | None]:
    text: Callable[[bytes, Locate], str]
    if slot.is_pointer and slot.size == WORD:
        text = _pointer
    elif slot.layout is not None or (slot.dtype and slot.is_pointer is False):
        text = partial(_typed, slot)
    elif slot.type_name and (component := dtypes.of_c_type("uint3" if slot.type_name == "dim3" else slot.type_name)):
        text = partial(_vector, component)
    else:
        text = _untyped
    if slot.hidden or slot.kind == "scratch":
        return lambda raw, locate: text(raw, locate) if any(raw) else None
    return text


def _tiling(layout: Layout | None, data: bytes, locate: Locate) -> str:
    return _value(decode_tiling(data, layout), locate) + _lack(layout, data)


def _lack(layout: Layout | None, data: bytes) -> str:
    return f"(only {len(data)} of {layout.size} bytes)" if layout and len(data) < layout.size else ""


def _host_data(data: bytes, locate: Locate) -> str:
    return "host" + _words(data, locate)


def _pointer(raw: bytes, locate: Locate) -> str:
    return pointer(int.from_bytes(raw, "little"), locate)


def _typed(slot: Slot, raw: bytes, locate: Locate) -> str:
    try:
        typed = slot.typed(raw)
    except InputError:  # the declaration is larger than the argument
        return _words(raw, locate)
    return _value(_rounded(typed, slot.size), locate) + _lack(slot.layout, raw)


def _vector(component: str, raw: bytes, locate: Locate) -> str:
    size = dtypes.item_size(component)
    values = [dtypes.decode_scalar(raw[start:], component) for start in range(0, len(raw) - size + 1, size)]
    return _value([_rounded(each, size) for each in values], locate)


def _rounded(value: Any, size: int) -> Any:
    return float(f"{value:.7g}") if isinstance(value, float) and size < WORD else value


def _untyped(raw: bytes, locate: Locate) -> str:
    """Nothing says that a word is a float, so the float of the same bits stands beside it, if that is a likely one."""
    if len(raw) > WORD:
        return _words(raw, locate)
    text = _word(int.from_bytes(raw, "little"), locate)
    if len(raw) in _FLOATS and _LEAST_FLOAT <= abs(number := _FLOATS[len(raw)].unpack(raw)[0]) <= 1 / _LEAST_FLOAT:
        return f"{text}(float:{number:.7g})"
    return text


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
