"""Recognises the code objects that Triton builds, and reads what its cache keeps beside one."""

from contextlib import suppress

from interpose.binaries.elf import Elf
from interpose.binaries.span import MAX_METADATA_SIZE, Span
from interpose.errors import InputError


def built_by_triton(elf: Elf) -> bool:
    """Its line tables name it. Without them, it is known by assembling a verbose listing that clang did not write."""
    sections = dict(elf.named_sections)

    def strings(name: str) -> bytes:
        return elf.contents(sections[name]).head(MAX_METADATA_SIZE) if name in sections else b""

    if ".debug_str" in sections:
        return b"\0triton\0" in b"\0" + strings(".debug_str")
    return ".AMDGPU.csdata" in sections and b"clang version" not in strings(".comment")


def dynamic_shared_memory(code: Span, symbol: str) -> int | None:
    """What NAME.json beside NAME.hsaco says. The code object itself does not."""
    import json

    if code.path is None or code.start or code.inside:
        return None
    with suppress(InputError, OSError, ValueError, TypeError, KeyError, RecursionError):
        facts = json.loads(Span.of_file(code.path.with_suffix(".json")).head(MAX_METADATA_SIZE))
        if facts["name"] == symbol and type(facts["shared"]) is int and 0 <= facts["shared"] < 1 << 32:
            return facts["shared"]
    return None
