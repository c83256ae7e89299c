"""A dump's manifest.json, as objects. docs/dump-format.md describes it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NewType, TypeVar

from interpose.datatypes import dtypes
from interpose.datatypes.layouts import Layout
from interpose.errors import InputError
from interpose.model.record import HAS_TILING, PLACEHOLDERS, ArgumentBlock, Dimensions
from interpose.model.slots import WORD, Slot

FORMAT = 1
MANIFEST = "manifest.json"

Hex = NewType("Hex", int)  # a "0x..." string in JSON
_Record = TypeVar("_Record")


@dataclass
class Region:
    """An entry of "buffers": saved device memory. No two overlap, so aliased pointers lead into the same one."""

    address: Hex
    size: int
    size_source: str
    allocation_address: Hex
    allocation_size: int
    truncated: bool = False
    variable: str | None = None
    dtype: str | None = field(default=None, metadata={"stored": False})  # a variable's, from --dtype
    before: str | None = None
    after: str | None = None
    allocation_serial: int = 0  # as the run numbers it; 0 where it has no number

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def allocation_end(self) -> int:
        return self.allocation_address + self.allocation_size


@dataclass
class Pointer:
    """A word that holds a device address: at `offset` in the buffer `holder`, or with none in the argument block."""

    holder: int | None
    offset: int
    address: Hex
    size: int
    size_source: str
    slot: int | None = None  # the offset of the parameter that it belongs to
    buffer: int = 0
    buffer_offset: int = 0
    dtype: str | None = None
    dtype_source: str | None = None
    shape: tuple[int, ...] | None = None


@dataclass
class Tiling:
    slot: int | None
    hex: bytes
    layout: Layout | None = None


@dataclass
class Manifest:
    index: int
    runtime: str
    call: str
    kernel: str
    name: str
    demangled: str
    grid: Dimensions
    block: Dimensions
    argument_block: ArgumentBlock
    parameters: list[Slot]
    pid: int | None = None
    rank: int | None = None
    device: int = 0
    stream: Hex = Hex(0)
    captured: bool = False
    work_items: Dimensions | None = None
    shared_memory: int = 0
    target: str | None = None
    code: str | None = None
    code_hash: str | None = None
    library: str | None = None
    magic: Hex | None = None
    tiling_key: Hex | None = None
    tiling: Tiling | None = None
    has_inputs: bool = False
    has_outputs: bool = False
    status: int | None = None
    pointers: list[Pointer] = field(default_factory=list)
    buffers: list[Region] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    launcher_warnings: list[str] = field(default_factory=list)
    stack: list[dict[str, Any]] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)

    @property
    def lacks(self) -> list[str]:
        """`left_out`, and what the writer did not live to say."""
        unfinished = self.has_inputs and not self.has_outputs
        if unfinished and not any(sentence.startswith("the outputs") for sentence in self.left_out):
            return [*self.left_out, "the outputs: the process ended during this launch, or is still in it"]
        return self.left_out

    def raw(self, slot: Slot) -> bytes:
        return self.argument_block.data[slot.offset : slot.end]

    def to_json(self) -> dict[str, Any]:
        declared = (slot for slot in self.parameters if not slot.hidden)
        args = [{"offset": slot.offset, "size": slot.size, "hex": self.raw(slot).hex()} for slot in declared]
        return {"format": FORMAT, **_encode(self), "args": args}

    @classmethod
    def from_json(cls, document: Any) -> Manifest:
        """Dumps come from other people, so every value is checked. Raises ValueError."""
        version = _typed(dict)(document).get("format")
        _require(type(version) is int, "it has no format number, so interpose did not write it")
        if version != FORMAT:
            raise ValueError(f"it has format {version!r} and this release reads format {FORMAT}: upgrade interpose")
        manifest: Manifest = _decode(cls, document)
        manifest._check_references()
        return manifest

    def _check_references(self) -> None:
        size = len(self.argument_block.data)
        _require(self.runtime in ("hip", "cann"), "the runtime is neither hip nor cann")
        _require(all(slot.end <= size for slot in self.parameters), "a parameter lies outside the argument block")
        patches = self.argument_block.patches
        _require(all(at + WORD <= size and to <= size for at, to in patches), "a patch lies outside the argument block")
        _require(bool(patches) or not self.argument_block.flags & HAS_TILING, "the tiling data has no patch")
        tiling_slot = self.tiling and self.tiling.slot
        _require(not tiling_slot or tiling_slot < size, "the tiling's slot lies outside the argument block")
        extents = sorted((region.address, region.end) for region in self.buffers if region.size)
        _require(all(one[1] <= other[0] for one, other in pairwise(extents)), "two buffers overlap")
        for region in self.buffers:
            start, end = region.allocation_address, region.allocation_end
            _require(start <= region.address <= region.end <= end < 1 << 64, "a buffer lies outside its allocation")
        for pointer in self.pointers:
            _require(max(pointer.buffer, pointer.holder or 0) < len(self.buffers), "a pointer names no buffer")
            room = size if pointer.holder is None else self.buffers[pointer.holder].size
            _require(pointer.offset + WORD <= room, "a pointer stands outside what holds it")
            region = self.buffers[pointer.buffer]
            inside = 0 <= pointer.address - region.allocation_address <= region.allocation_size - pointer.size
            _require(inside, "a pointer leads outside its buffer's allocation")


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _stored_fields(record: Any) -> list[dataclasses.Field[Any]]:
    return [entry for entry in dataclasses.fields(record) if entry.metadata.get("stored", True)]


def _encode(record: Any) -> dict[str, Any]:
    encoded = {}
    for entry in _stored_fields(record):
        value = getattr(record, entry.name)
        encode = _ENCODERS.get(str(entry.type).removesuffix(" | None"))
        encoded[entry.name] = encode(value) if encode and value is not None else value
    return encoded


def _decode(kind: Any, document: Any) -> Any:
    values = {}
    for entry in _stored_fields(kind):
        if entry.name not in _typed(dict)(document):
            optional = entry.default is not dataclasses.MISSING or entry.default_factory is not dataclasses.MISSING
            _require(optional, f"{entry.name} is missing")
            continue
        values[entry.name] = _decode_value(entry.name, str(entry.type), document[entry.name])
    return kind(**values)


def _decode_value(key: str, annotation: str, value: Any) -> Any:
    if value is None and annotation.endswith(" | None"):
        return None
    try:
        decode = _DECODERS_BY_KEY.get(key) or _DECODERS[annotation.removesuffix(" | None")]
        return decode(value)
    except (ValueError, TypeError, KeyError, AttributeError, InputError) as error:
        raise ValueError(f"{key}: {error}") from None


def _typed(kind: type[_Record]) -> Callable[[Any], _Record]:
    def check(value: Any) -> _Record:
        if not isinstance(value, kind):
            raise ValueError(f"expected {kind.__name__}, found {value!r:.40}")
        return value

    return check


def _list_of(decode: Callable[[Any], _Record]) -> Callable[[Any], list[_Record]]:
    return lambda values: [decode(value) for value in _typed(list)(values)]


def _unsigned(value: Any, bits: int = 64) -> int:
    _require(type(value) is int and 0 <= value < 1 << bits, f"{value!r:.40} is not an unsigned {bits}-bit number")
    return int(value)


def _dimensions(value: Any) -> Dimensions:
    x, y, z = (_unsigned(length, 32) for length in value)
    return x, y, z


def _slot(fields: Any) -> Slot:
    slot = Slot.from_json(fields)
    _unsigned(slot.offset), _unsigned(slot.size), _typed(str)(slot.kind), _typed(bool)(slot.hidden)
    for value, kind in ((slot.is_pointer, bool), (slot.name, str), (slot.type_name, str), (slot.dtype_source, str)):
        _require(value is None or isinstance(value, kind), f"expected {kind.__name__}, found {value!r:.40}")
    return slot._replace(dtype=None if slot.dtype is None else dtypes.canonical(slot.dtype))


def _block_to_json(block: ArgumentBlock) -> dict[str, Any]:
    flags = {"has_tiling": bool(block.flags & HAS_TILING), "placeholders": bool(block.flags & PLACEHOLDERS)}
    return {"hex": block.data.hex(), "patches": block.patches, **flags}


def _block_from_json(fields: Any) -> ArgumentBlock:
    patches = tuple((_unsigned(at, 32), _unsigned(to, 32)) for at, to in fields["patches"])
    flags = HAS_TILING * bool(fields["has_tiling"]) | PLACEHOLDERS * bool(fields["placeholders"])
    return ArgumentBlock(bytes.fromhex(fields["hex"]), patches, flags)


# Both by the text of a field's annotation.
_ENCODERS: dict[str, Callable[[Any], Any]] = {
    "Hex": hex,
    "bytes": bytes.hex,
    "ArgumentBlock": _block_to_json,
    "Tiling": _encode,
    "Layout": Layout.to_json,
    "list[Slot]": lambda slots: [slot.to_json() for slot in slots],
    "list[Pointer]": lambda pointers: list(map(_encode, pointers)),
    "list[Region]": lambda regions: list(map(_encode, regions)),
}
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "int": _unsigned,
    "str": _typed(str),
    "bool": _typed(bool),
    "bytes": bytes.fromhex,
    "Hex": lambda text: _unsigned(int(text, 16)),
    "Dimensions": _dimensions,
    "ArgumentBlock": _block_from_json,
    "Tiling": lambda fields: _decode(Tiling, fields),
    "tuple[int, ...]": lambda values: tuple(_list_of(_unsigned)(values)),
    "list[str]": _list_of(_typed(str)),
    "list[Slot]": _list_of(_slot),
    "list[Pointer]": _list_of(lambda fields: _decode(Pointer, fields)),
    "list[Region]": _list_of(lambda fields: _decode(Region, fields)),
    "list[dict[str, Any]]": _list_of(_typed(dict)),
    "Layout": Layout.from_json,
    "dict[str, str]": lambda table: {name: _typed(str)(text) for name, text in table.items()},
}
_DECODERS_BY_KEY: dict[str, Callable[[Any], Any]] = {
    "status": _typed(int),
    "device": _typed(int),
    "rank": _typed(int),
    "dtype": dtypes.canonical,
}
