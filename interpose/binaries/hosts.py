"""Device code inside host executables, shared libraries, objects and static archives."""

from collections.abc import Iterator
from pathlib import Path

from interpose.binaries.ascend import CONTAINER_SECTION, ascend_container, container_soc
from interpose.binaries.bundles import BUNDLE_MAGIC, containers, hip_images
from interpose.binaries.code import Binary
from interpose.binaries.elf import ELF64_LITTLE, EM_AMDGPU, EM_ASCEND, SHT_NOBITS, Elf
from interpose.binaries.kpack import REFERENCE_SECTION, referenced_binaries
from interpose.binaries.loading import code_object
from interpose.binaries.operators import EmbeddedDescriptions
from interpose.binaries.span import Span, align

ARCHIVE_MAGIC = b"!<arch>\n"
DEVICE_MACHINES = (EM_AMDGPU, EM_ASCEND)
_BUNDLE_SECTIONS = (".hip_fatbin", ".llvm.offloading")
_ENTRY_SECTION = BUNDLE_MAGIC.decode()  # -fgpu-rdc objects keep each entry in a section named after its id
_DATA_SECTIONS = (".rodata", ".data", ".lrodata", ".ldata", ".aicore_binary")
_MACHINE_AT = 18
_MEMBER_HEADER_SIZE = 60


def host_binaries(elf: Elf) -> Iterator[Binary]:
    entries = []
    for name, section in elf.named_sections:
        if section.type == SHT_NOBITS:
            continue
        if name in _BUNDLE_SECTIONS:
            yield from containers(elf.contents(section))
        elif name == REFERENCE_SECTION:
            yield from referenced_binaries(elf.contents(section))
        elif name.startswith(CONTAINER_SECTION):
            yield ascend_container(name, elf.contents(section))
        elif name.startswith(_DATA_SECTIONS):
            yield from _embedded_code_objects(elf.contents(section))
        elif name.startswith(_ENTRY_SECTION):
            entries.append((name.removeprefix(_ENTRY_SECTION), elf.contents(section)))
    if entries:
        yield Binary(entries[0][1], "hip", "bundle", lambda: hip_images(entries))


def ascend_socs(library: Path) -> list[str]:
    """The chips that an Ascend C library was built for. Only section names are read, so any library can be asked."""
    names = [name for name, _ in Elf(Span.of_file(library)).named_sections if name.startswith(CONTAINER_SECTION)]
    return list(dict.fromkeys(map(container_soc, names)))


def archive_members(span: Span) -> Iterator[Span]:
    at = len(ARCHIVE_MAGIC)
    while at < span.size:
        size, end_mark = span.unpack("48x10s2s", at, "an archive member's header")
        if end_mark != b"`\n" or not size.strip().isdigit():
            raise span.error(at, "corrupt static archive: no member starts here")
        yield span.part(at + _MEMBER_HEADER_SIZE, int(size), "an archive member")
        at = align(at + _MEMBER_HEADER_SIZE + int(size), 2)


def _embedded_code_objects(section: Span) -> Iterator[Binary]:
    """Kernel files kept as arrays of bytes, at any alignment."""
    descriptions = EmbeddedDescriptions(section)
    end = 0
    for offset in section.find(ELF64_LITTLE):
        machine = int.from_bytes(section.rest(offset).head(_MACHINE_AT + 2)[_MACHINE_AT:], "little")
        if offset >= end and machine in DEVICE_MACHINES:
            contents = section.part(offset, Elf(section.rest(offset)).size(), "an embedded code object")
            end = offset + contents.size
            yield code_object(Elf(contents), descriptions.of(contents) if machine == EM_ASCEND else None)
