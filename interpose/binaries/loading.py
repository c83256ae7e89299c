"""What an application hands to a runtime's load call."""

import os
from pathlib import Path

from interpose.binaries.amdgpu import AmdgpuImage
from interpose.binaries.bundles import CONTAINER_STARTS, container
from interpose.binaries.code import Binary
from interpose.binaries.elf import ELF_MAGIC, EM_AARCH64, EM_AMDGPU, EM_ASCEND, Elf
from interpose.binaries.operators import description_beside
from interpose.binaries.span import FormatError, Read, Span


def parse(data: bytes | bytearray | memoryview, path: str | os.PathLike[str] | None = None, magic: int = 0) -> Binary:
    """Read a bundle or a bare code object. It is not copied, so it must stay valid while the result is in use.

    The path names it in errors, and leads to the .json beside an Ascend kernel file. magic is CANN's.
    """
    return _parse(Span.of_bytes(data, None if path is None else Path(path)), magic)


def parse_pointer(read: Read, path: Path | None) -> Binary:
    """Read an image known only by its address. Only the parts that are asked for are read."""
    return _parse(Span(read, image_size(read), path), 0)


def _parse(span: Span, magic: int) -> Binary:
    if span.head(4) in CONTAINER_STARTS:
        return container(span).binary
    if span.head(4) != ELF_MAGIC:
        raise _not_device_code(span)
    elf = Elf(span)
    return code_object(elf, description_beside(span.path) if span.path and elf.machine != EM_AMDGPU else None, magic)


def image_size(read: Read) -> int:
    """The size of an image known only by its address. read(offset, size) is never asked for bytes past its end."""
    span = Span.of_pointer(read)
    if span.head(4) in CONTAINER_STARTS:
        return container(span).size
    if span.head(4) != ELF_MAGIC:
        raise _not_device_code(span)
    return Elf(span).size()


def code_object(elf: Elf, description: Span | None = None, magic: int = 0) -> Binary:
    span = elf.span
    if elf.machine == EM_AMDGPU:
        return Binary(span, "hip", "code object", lambda: [AmdgpuImage(span)])
    if elf.machine in (EM_ASCEND, EM_AARCH64):  # AI CPU kernels are ordinary Arm code
        from interpose.binaries.ascend import AscendImage

        return Binary(span, "cann", "code object", lambda: [AscendImage(span, magic=magic, description=description)])
    raise span.error(18, f"the ELF file is for machine {elf.machine}: it is host code, not an AMDGPU or Ascend kernel")


def _not_device_code(span: Span) -> FormatError:
    return span.error(0, f"not an offload bundle or a code object: it starts {span.head(4)!r}")
