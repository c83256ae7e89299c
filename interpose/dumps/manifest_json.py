"""Writes and reads a dump's manifest.json. docs/dump-format.md describes it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

from interpose.datatypes import dtypes
from interpose.datatypes.layouts import Layout
from interpose.errors import InputError
from interpose.model.description import LaunchDescription, Tiling
from interpose.model.kernel import Kernel
from interpose.model.manifest import Hex, Manifest, Pointer, Region
from interpose.model.origin import Origin
from interpose.model.record import (
    ATTRIBUTE_NAMES,
    HAS_TILING,
    PLACEHOLDERS,
    ArgumentBlock,
    Attributes,
    Dimensions,
    Geometry,
)
from interpose.model.slots import WORD, Slot
from interpose.runtimes.runtime import runtime_named
from interpose.runtimes.shim import RUNTIMES

FORMAT = 1
MANIFEST = "manifest.json"

_NULL = Hex(0)
_Record = TypeVar("_Record")


@dataclass
class _Tiling:
    slot: int | None
    hex: bytes
    layout: Layout | None = None
    trailer: bytes = b""


@dataclass
class _Launch:
    """The keys that hold a LaunchDescription."""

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
    device: int = 0
    stream: Hex = _NULL
    captured: bool = False
    graph_launch: int | None = None
    spans_graph: bool = False
    work_items: Dimensions | None = None
    shared_memory: int = 0
    attributes: Attributes = ()
    code_hash: str | None = None
    library: str | None = None
    tiling_key: Hex | None = None
    tiling: _Tiling | None = None
    operator: str | None = None
    module: str | None = None
    backward: bool | None = None
    forward_line: str | None = None
    source_line: str | None = None

    @classmethod
    def of(cls, launch: LaunchDescription) -> _Launch:
        kernel = launch.kernel
        return cls(
            index=launch.launch_index,
            runtime=launch.runtime,
            call=launch.call,
            kernel=kernel.symbol,
            name=kernel.name,
            demangled=kernel.demangled,
            argument_block=launch.arguments,
            parameters=list(launch.slots),
            device=launch.device,
            stream=Hex(launch.stream),
            captured=launch.captured,
            graph_launch=launch.graph_launch,
            spans_graph=launch.spans_graph,
            code_hash=kernel.code_hash,
            library=kernel.library,
            tiling_key=None if kernel.tiling_key is None else Hex(kernel.tiling_key),
            tiling=_Tiling(*launch.tiling) if launch.tiling else None,
            attributes=tuple(launch.attributes.items()),
            **launch.geometry._asdict(),
            **launch.origin._asdict(),
        )

    def description(self) -> LaunchDescription:
        return LaunchDescription(
            self.runtime,
            self.call,
            runtime_named(self.runtime).conventions(self.call),
            Kernel(self.kernel, self.name, self.demangled, self.code_hash, self.library, tiling_key=self.tiling_key),
            Geometry(self.grid, self.block, self.shared_memory, self.work_items),
            self.argument_block,
            tuple(self.parameters),
            self.index,
            self.device,
            self.stream,
            self.captured,
            Tiling(self.tiling.slot, self.tiling.hex, self.tiling.layout, self.tiling.trailer) if self.tiling else None,
            Origin.among(vars(self)),
            recorded=self.attributes,
            graph_launch=self.graph_launch,
            spans_graph=self.spans_graph,
        )


def to_json(manifest: Manifest) -> dict[str, Any]:
    launch = manifest.launch
    args = [{"offset": slot.offset, "size": slot.size, "hex": launch.raw(slot).hex()} for slot in launch.declared]
    return {"format": FORMAT, **_encode(_Launch.of(launch)), **_encode(manifest), "args": args}


def from_json(document: Any) -> Manifest:
    """Dumps come from other people, so every value is checked. Raises ValueError."""
    version = _typed(dict)(document).get("format")
    _require(type(version) is int, "it has no format number, so interpose did not write it")
    if version != FORMAT:
        raise ValueError(f"it has format {version!r} and this release reads format {FORMAT}: upgrade interpose")
    manifest: Manifest = _decode(Manifest, document, launch=_decode(_Launch, document).description())
    _check_launch(manifest.launch)
    _check_memory(manifest)
    return manifest


def _check_launch(launch: LaunchDescription) -> None:
    data, patches, flags = launch.arguments
    size = len(data)
    _require(launch.runtime in RUNTIMES, f"the runtime is neither {' nor '.join(RUNTIMES)}")
    _require(all(slot.end <= size for slot in launch.slots), "a parameter lies outside the argument block")
    _require(all(at + WORD <= size and to <= size for at, to in patches), "a patch lies outside the argument block")
    _require(bool(patches) or not flags & HAS_TILING, "the tiling data has no patch")
    tiling_at = launch.tiling.offset if launch.tiling else None
    _require(not tiling_at or tiling_at < size, "the tiling's slot lies outside the argument block")


def _check_memory(manifest: Manifest) -> None:
    regions = manifest.buffers
    extents = sorted((region.address, region.end) for region in regions if region.size)
    _require(all(one[1] <= other[0] for one, other in pairwise(extents)), "two buffers overlap")
    for region in regions:
        start, end = region.allocation_address, region.allocation_end
        _require(start <= region.address <= region.end <= end < 1 << 64, "a buffer lies outside its allocation")
    for pointer in manifest.pointers:
        _require(max(pointer.buffer, pointer.holder or 0) < len(regions), "a pointer names no buffer")
        room = len(manifest.launch.arguments.data) if pointer.holder is None else regions[pointer.holder].size
        _require(pointer.offset + WORD <= room, "a pointer stands outside what holds it")
        region = regions[pointer.buffer]
        inside = 0 <= pointer.address - region.allocation_address <= region.allocation_size - pointer.size
        _require(inside, "a pointer leads outside its buffer's allocation")
        _require(pointer.strides is None or len(pointer.strides) == len(pointer.shape or ()), "strides lack a shape")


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


def _decode(kind: Any, document: Any, **values: Any) -> Any:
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


def _attributes(table: Any) -> Attributes:
    return tuple((name, _unsigned(value, 32)) for name, value in table.items() if name in ATTRIBUTE_NAMES.values())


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
    "Attributes": dict,
    "_Tiling": _encode,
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
    "Attributes": _attributes,
    "_Tiling": lambda fields: _decode(_Tiling, fields),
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
