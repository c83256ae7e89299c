"""Device code inside host executables, shared libraries, objects and static archives."""

from collections.abc import Iterator

from interpose.binaries.ascend import CONTAINER_SECTION, ascend_container
from interpose.binaries.bundles import BUNDLE_MAGIC, containers, hip_images
from interpose.binaries.code import Binary
from interpose.binaries.elf import ELF64_LITTLE, EM_AMDGPU, EM_ASCEND, SHT_NOBITS, Elf
from interpose.binaries.kpack import REFERENCE_SECTION, referenced_binaries
from interpose.binaries.loading import code_object
from interpose.binaries.operators import description_after
from interpose.binaries.span import Span, align

ARCHIVE_MAGIC = b"!<arch>\n"
DEVICE_MACHINES = (EM_AMDGPU, EM_ASCEND)
_BUNDLE_SECTIONS = (".hip_fatbin", ".llvm.offloading")
_ENTRY_SECTION = BUNDLE_MAGIC.decode()  # -fgpu-rdc objects keep each entry in a section named after its id
_DATA_SECTIONS = (".rodata", ".data", ".lrodata", ".ldata", ".aicore_binary")
_SEARCH_WINDOW = 1 << 22
_ELF_START_SIZE = 20  # up to the machine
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
    end = 0
    for offset in _device_elf_headers(section):
        if offset >= end:
            contents = section.part(offset, Elf(section.rest(offset)).size(), "an embedded code object")
            end = offset + contents.size
            yield code_object(Elf(contents), description_after(contents, section.rest(end)))


def _device_elf_headers(section: Span) -> Iterator[int]:
    for start in range(0, section.size, _SEARCH_WINDOW):
        window = section.rest(start).head(_SEARCH_WINDOW + _ELF_START_SIZE)
        at = -1
        while 0 <= (at := window.find(ELF64_LITTLE, at + 1)) < _SEARCH_WINDOW:
            if int.from_bytes(window[at + 18 : at + _ELF_START_SIZE], "little") in DEVICE_MACHINES:
                yield start + at
