"""AMDGPU code objects of versions 2 to 6, and the SPIR-V and bitcode that can stand in their place."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

from interpose.binaries import triton
from interpose.binaries.amdgpu_v2 import kernel_records
from interpose.binaries.code import Image, KernelCode, Parameter, Variable
from interpose.binaries.elf import ELF_MAGIC, EM_AMDGPU, SHF_WRITE, STB_LOCAL, STT_OBJECT, STV_HIDDEN, Elf
from interpose.binaries.names import parameter_types
from interpose.binaries.span import MAX_ENTRIES, MAX_RECORDS, Span
from interpose.binaries.targets import amdgpu_target, amdgpu_target_of_flags
from interpose.caching import cached_property

_FORMATS = {ELF_MAGIC: "elf", b"\x03\x02\x23\x07": "spirv", b"BC\xc0\xde": "bitcode", b"\xde\xc0\x17\x0b": "bitcode"}
_MSGPACK_NOTE, _YAML_NOTE = (b"AMDGPU", 32), (b"AMD", 10)
_MAX_ARGUMENT_SIZE = 1 << 24
# Tensile says "u32" and "u64" of any bytes, and old compilers say "i8" of what a void pointer leads to.
_VALUE_TYPES = {
    "bf16": "bfloat16",
    **{f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("float", "int") for bits in (16, 32, 64)},
}
# Some of rocBLAS's hand-written kernels have numbers as keys.
_UNPACKING = {"unicode_errors": "backslashreplace", "max_array_len": MAX_RECORDS, "strict_map_key": False}
_SCALAR_SIZES = {
    **dict.fromkeys(["bool", "char", "signed char", "unsigned char"], 1),
    **dict.fromkeys(["short", "unsigned short", "_Float16", "__bf16"], 2),
    **dict.fromkeys(["int", "unsigned int", "float"], 4),
    **dict.fromkeys(["long", "unsigned long", "long long", "unsigned long long", "double"], 8),
}

Record = dict[str, Any]
T = TypeVar("T")


class AmdgpuImage(Image):
    runtime = "hip"

    def __init__(self, span: Span, target: str | None = None) -> None:
        super().__init__(span)
        self._target = target
        self._decoded: dict[str, KernelCode] = {}

    @cached_property
    def target(self) -> str:
        if self._target:
            return self._target
        stated = (amdgpu_target(target) for _, target in self._summaries)
        return next(filter(None, stated), None) or amdgpu_target_of_flags(self._elf.flags, self._elf.abi_version)

    @cached_property
    def format(self) -> str:
        start = self._span.head(4)
        if start not in _FORMATS:
            raise self._span.error(0, f"the entry for {self._target} is no ELF, SPIR-V or bitcode: it starts {start!r}")
        return _FORMATS[start]

    @property
    def kernel_count(self) -> int | None:
        return sum(count for count, _ in self._summaries) if self.format == "elf" else None

    @property
    def symbols(self) -> tuple[str, ...]:
        return tuple(self._records)

    def kernel(self, symbol: str) -> KernelCode | None:
        if symbol not in self._decoded and symbol in self._records:
            note, record = self._records[symbol]
            with _decoding(note):
                kernel = _kernel(note, record)
            if len(self._records) == 1 and triton.built_by_triton(self._elf):
                block = (kernel.max_block_size, 1, 1) if kernel.max_block_size else None
                shared_memory = triton.dynamic_shared_memory(self._span, symbol)
                kernel = replace(kernel, by_triton=True, required_block=block, dynamic_shared_memory=shared_memory)
            self._decoded[symbol] = kernel
        return self._decoded.get(symbol)

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(
            Variable(symbol.name, symbol.size, constant=not symbol.section.flags & SHF_WRITE)
            for symbol in (self._elf.symbols() if self.format == "elf" else ())
            if symbol.type == STT_OBJECT and symbol.section
            if symbol.binding != STB_LOCAL and symbol.visibility != STV_HIDDEN
            if not symbol.name.endswith(".kd") and not symbol.name.startswith("__hip_cuid_")
        )

    @cached_property
    def _elf(self) -> Elf:
        elf = Elf(self._span)
        if elf.machine != EM_AMDGPU:
            raise self._span.error(18, f"the ELF file is for machine {elf.machine}, not AMDGPU")
        return elf

    def _notes(self) -> list[tuple[bool, Span]]:
        """The metadata notes, and whether each is YAML. A link with several LTO partitions leaves several."""
        notes = self._elf.notes() if self.format == "elf" else ()
        wanted = (_MSGPACK_NOTE, _YAML_NOTE)
        return [((owner, kind) == _YAML_NOTE, note) for owner, kind, note in notes if (owner, kind) in wanted]

    @cached_property
    def _summaries(self) -> list[tuple[int, str]]:
        summaries = []
        for is_yaml, note in self._notes():
            with _decoding(note):
                summaries.append((len(kernel_records(note.whole())), "") if is_yaml else _summary(note))
        return summaries

    @cached_property
    def _records(self) -> dict[str, tuple[Span, Record]]:
        import msgpack

        found = {}
        for is_yaml, note in self._notes():
            with _decoding(note):
                if is_yaml:
                    records = kernel_records(note.whole())
                else:
                    metadata = msgpack.unpackb(note.whole(), **_UNPACKING)
                    records = _typed(metadata.get("amdhsa.kernels", []), list)
                found.update({_typed(record[".name"], str): (note, record) for record in records})
        return found


@contextmanager
def _decoding(note: Span) -> Iterator[None]:
    import msgpack

    try:
        yield
    except KeyError as error:
        raise note.error(0, f"corrupt kernel metadata: {error} is missing") from None
    except (ValueError, TypeError, AttributeError, msgpack.UnpackException) as error:
        raise note.error(0, f"corrupt kernel metadata: {str(error) or 'it is not msgpack'}") from None


def _summary(note: Span) -> tuple[int, str]:
    """The kernel count and the target. Skipping over the kernels is ten times as fast as decoding them."""
    import msgpack

    unpacker = msgpack.Unpacker(max_buffer_size=note.size + 1)
    unpacker.feed(note.whole())
    count, target = 0, ""
    for _ in range(unpacker.read_map_header()):
        key = unpacker.unpack()
        if key == "amdhsa.kernels":
            count = unpacker.read_array_header()
            note.limit(0, "the kernel count", count, MAX_RECORDS)
            for _ in range(count):
                unpacker.skip()
        elif key == "amdhsa.target":
            target = _typed(unpacker.unpack(), str)
        else:
            unpacker.skip()
    return count, target


def _kernel(note: Span, record: Record) -> KernelCode:
    name = record[".name"]
    arguments = _typed(record.get(".args", []), list)
    note.limit(0, "a kernel's parameter count", len(arguments), MAX_ENTRIES)
    explicit = [argument for argument in arguments if not argument[".value_kind"].startswith("hidden_")]
    hidden = [argument for argument in arguments if argument[".value_kind"].startswith("hidden_")]
    argument_size = _size(record.get(".kernarg_segment_size", 0))
    types = _types_that_fit(name, [argument[".size"] for argument in explicit])
    return KernelCode(
        symbol=name,
        name=name,
        # Kernels written in assembly can take arguments without describing them.
        parameters=None if argument_size and not arguments else tuple(map(_parameter, explicit, types)),
        hidden=tuple(_parameter(argument, None) for argument in hidden),
        argument_size=argument_size,
        shared_memory=_optional(record, ".group_segment_fixed_size", int),
        private_memory=_optional(record, ".private_segment_fixed_size", int),
        vector_registers=_optional(record, ".vgpr_count", int),
        scalar_registers=_optional(record, ".sgpr_count", int),
        max_block_size=_optional(record, ".max_flat_workgroup_size", int),
        wavefront_size=_optional(record, ".wavefront_size", int),
        whole_blocks=bool(_optional(record, ".uniform_work_group_size", int)),
        required_block=_required_block(record),
    )


def _required_block(record: Record) -> tuple[int, int, int] | None:
    x, y, z = (_typed(size, int) for size in record.get(".reqd_workgroup_size", (0, 0, 0)))
    return (x, y, z) if min(x, y, z) > 0 else None


_shared_parameter = lru_cache(maxsize=4096)(Parameter)  # most repeat, and a library can have millions


def _parameter(argument: Record, type_name: str | None) -> Parameter:
    return _shared_parameter(
        _size(argument[".offset"]),
        _size(argument[".size"]),
        argument[".value_kind"],
        _optional(argument, ".name", str),
        type_name or _optional(argument, ".type_name", str),
        _VALUE_TYPES.get(str(argument.get(".value_type")).lower()),
        access=_optional(argument, ".actual_access", str) or _optional(argument, ".access", str),
    )


def _types_that_fit(symbol: str, sizes: list[int]) -> list[str] | list[None]:
    types = parameter_types(symbol)
    if types is not None and len(types) == len(sizes):
        expected = (8 if re.search(r"\*( const| restrict)*$", name) else _SCALAR_SIZES.get(name) for name in types)
        if all(wanted in (None, size) for wanted, size in zip(expected, sizes, strict=True)):
            return types
    return [None] * len(sizes)


def _size(value: object) -> int:
    size = _typed(value, int)
    if not 0 <= size <= _MAX_ARGUMENT_SIZE:
        raise ValueError(f"an argument's offset or size is {size:,}, outside 0 to {_MAX_ARGUMENT_SIZE:,}")
    return size


def _optional(record: Record, key: str, kind: type[T]) -> T | None:
    return _typed(record[key], kind) if key in record else None


def _typed(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value
