"""Ascend kernel ELF files, and the container that Ascend C puts into host libraries."""

import re
from collections.abc import Iterator

from interpose.binaries.ascend_meta import SLOT_SIZE, KernelMeta, has_sync_address_variable, read_kernel_meta
from interpose.binaries.code import Binary, Image, KernelCode, Parameter
from interpose.binaries.description import MAGIC_CUBE, MAGIC_MIX, MAGIC_VECTOR, Description, read_description
from interpose.binaries.elf import EM_AARCH64, EM_ASCEND, STB_GLOBAL, STT_FUNC, STV_HIDDEN, Elf, Symbol
from interpose.binaries.names import split_tiling_key, without_mix_suffix
from interpose.binaries.span import MAX_ENTRIES, Span
from interpose.binaries.targets import ascend_family, ascend_target_of_flags
from interpose.caching import cached_property

CONTAINER_SECTION = ".ascend.kernel."
_CONTAINER_MAGICS = {0: MAGIC_MIX, 1: MAGIC_VECTOR, 2: MAGIC_CUBE}
_META_SECTION = ".ascend.meta"
_ARGUMENT_SIZES_SECTION = "__CCE_KernelArgSize"
_FAMILIES_WITH_SYNC_SLOT = ("ascend910b", None)  # None: a chip we do not know, so the binary decides
_FAMILIES_WITH_SIZES_IN_BYTES = ("ascend910b", "ascend310p")


class AscendImage(Image):
    runtime = "cann"

    def __init__(
        self, span: Span, *, soc: str | None = None, magic: int | None = None, description: Span | None = None
    ) -> None:
        super().__init__(span)
        self._soc = soc
        self._magic = magic
        self._description_span = description

    def described_by(self, description: Span) -> "AscendImage":
        return AscendImage(self._span, soc=self._soc, magic=self._magic, description=description)

    @cached_property
    def target(self) -> str:
        if self._soc:
            return self._soc
        if self._elf.machine == EM_AARCH64:
            return "aicpu"
        # The flags give only the family. Operator packages name the chip in a folder: kernel/<soc>/<operator>/.
        family = ascend_target_of_flags(self._elf.flags)
        folders = self._span.path.parts[-4:-1] if self._span.path else ()
        socs = (name for name in folders if re.fullmatch(r"ascend\d+[a-z]?(_\d+)?", name))
        return next((soc for soc in socs if ascend_family(soc) == ascend_family(family)), family)

    @property
    def magic(self) -> int | None:
        return self._magic or self._description.magic

    @property
    def kernel_count(self) -> int:
        return len(self._halves)

    @property
    def symbols(self) -> tuple[str, ...]:
        return tuple(self._halves)

    def kernel(self, symbol: str) -> KernelCode | None:
        symbol = without_mix_suffix(symbol)
        return self._kernel(symbol, self._halves[symbol]) if symbol in self._halves else None

    def kernel_for_key(self, key: int) -> KernelCode | None:
        return self._by_key.get(key)

    @cached_property
    def _by_key(self) -> dict[int, KernelCode]:
        # The runtime files a kernel without a key under 0.
        return {kernel.tiling_key or 0: kernel for kernel in reversed(self.kernels)}

    @cached_property
    def _elf(self) -> Elf:
        elf = Elf(self._span)
        if elf.machine not in (EM_ASCEND, EM_AARCH64):
            raise self._span.error(18, f"the ELF file is for machine {elf.machine}, not Ascend")
        return elf

    @cached_property
    def _description(self) -> Description:
        return read_description(self._description_span) if self._description_span else Description()

    @cached_property
    def _sections(self) -> dict[str, Span]:
        wanted = (_META_SECTION, _ARGUMENT_SIZES_SECTION)
        return {
            name: self._elf.contents(section) for name, section in self._elf.named_sections if name.startswith(wanted)
        }

    @cached_property
    def _symbols(self) -> dict[str, Symbol]:
        return {symbol.name: symbol for symbol in self._elf.symbols() if symbol.name and symbol.section}

    @cached_property
    def _halves(self) -> dict[str, list[str]]:
        """Each kernel's functions: two for a kernel that runs on both kinds of core."""
        halves: dict[str, list[str]] = {}
        for symbol in self._symbols.values():
            if symbol.type == STT_FUNC and symbol.binding == STB_GLOBAL and symbol.visibility != STV_HIDDEN:
                halves.setdefault(without_mix_suffix(symbol.name), []).append(symbol.name)
        return halves

    @cached_property
    def _can_have_sync_slot(self) -> bool:
        if ascend_family(self.target) not in _FAMILIES_WITH_SYNC_SLOT:
            return False
        return _META_SECTION not in self._sections or not has_sync_address_variable(self._sections[_META_SECTION])

    def _kernel(self, symbol: str, halves: list[str]) -> KernelCode:
        meta = KernelMeta()
        sizes_in_bits = ascend_family(self.target) not in _FAMILIES_WITH_SIZES_IN_BYTES
        for half in halves:
            if section := self._sections.get(f"{_META_SECTION}.{half}"):
                read_kernel_meta(section, meta, sizes_in_bits=sizes_in_bits)
        kernel_type = meta.kernel_type or self._implied_type(symbol, halves)
        # As the runtime decides. A kernel for one kind of core can have a mix suffix too.
        is_mix = kernel_type in ("mix_aic", "mix_aiv") or (kernel_type == "aicore" and halves != [symbol])
        sync_slot = self._can_have_sync_slot and (is_mix or meta.cross_core_sync or self._description.cross_core_sync)
        argument_size = meta.argument_size if meta.argument_size is not None else self._argument_size(halves[0])
        name, key_in_name = split_tiling_key(symbol)
        return KernelCode(
            symbol=symbol,
            name=name,
            parameters=self._parameters(meta, argument_size, sync_slot),
            argument_size=argument_size,
            shared_memory=meta.shared_memory,
            private_memory=meta.stack_size,
            tiling_key=key_in_name if meta.tiling_key is None else meta.tiling_key,
            kernel_type=kernel_type,
            task_ratio=meta.task_ratio,
            needs_sync_slot=sync_slot,
            is_tik=meta.is_tik,
            has_parameter_table=bool(meta.declared),
        )

    def _implied_type(self, symbol: str, halves: list[str]) -> str | None:
        if halves != [symbol]:
            return "mix_aic" if f"{symbol}_mix_aic" in halves else "mix_aiv"
        return {MAGIC_MIX: "aicore", MAGIC_VECTOR: "aiv", MAGIC_CUBE: "aic"}.get(self.magic or 0)

    def _argument_size(self, function: str) -> int | None:
        """Each function's entry in the section of sizes is marked by a symbol: its own name and two underscores."""
        sizes, marker = self._sections.get(_ARGUMENT_SIZES_SECTION), self._symbols.get(f"{function}__")
        if not (sizes and marker and marker.section):
            return None
        size: int = sizes.unpack("<I", marker.value - marker.section.address, "a kernel's argument size")[0]
        return size

    def _parameters(self, meta: KernelMeta, size: int | None, sync_slot: bool) -> tuple[Parameter, ...] | None:
        roles = {(slot.offset, slot.size): slot for slot in self._description.named(meta.slots)}
        if meta.declared:
            return tuple(roles.get((each.offset, each.size), each) for each in meta.declared)
        if roles:
            return tuple(roles.values())
        layout = self._description.layout(sync_slot=sync_slot)
        return tuple(layout) if layout and size in (None, SLOT_SIZE * len(layout)) else None


def container_soc(section_name: str) -> str:
    return section_name.removeprefix(CONTAINER_SECTION).partition(".")[0]


def ascend_container(section_name: str, span: Span) -> Binary:
    """A section named .ascend.kernel.<soc>.<library>, with up to one image for each kind of core."""
    soc = container_soc(section_name)

    def images() -> Iterator[Image]:
        version, count = span.unpack("<II", 0, "the kernel container's header")
        if version != 1:
            raise span.error(0, f"the kernel container has version {version}; this release reads 1")
        span.limit(4, "the kernel container's entry count", count, MAX_ENTRIES)
        at = 8
        for _ in range(count):
            kind, padded_size, size = span.unpack("<III", at, "a kernel container's entry")
            contents = span.part(at + 12, padded_size, "a kernel file").part(0, size, "a kernel file")
            if any(contents.head(4)):  # zeros until the build packs the kernels in
                yield AscendImage(contents, soc=soc, magic=_CONTAINER_MAGICS.get(kind))
            at += 12 + padded_size

    return Binary(span, "cann", "kernel section", images)
