"""Tells from its machine code that a kernel uses no device variable, or no shared memory."""

import re
import struct
from functools import lru_cache

from interpose.binaries import Image
from interpose.binaries.elf import STT_FUNC, Elf
from interpose.binaries.span import Span

# s_getpc_b64 in the encodings of gfx8 and 9; gfx6, 7 and 10; gfx11 and 12. The mask leaves out its destination.
_READS_OF_THE_PROGRAM_COUNTER = {0xBE801C00, 0xBE801F00, 0xBE804700}
_MASK = 0xFF80FF00
_DATA_SHARE = 0b110110  # the top bits of every ds_* instruction
_KNOWN_TARGET = re.compile(r"gfx([6-9]|1[0-2])([0-9a-f]{2}(:|$)|-)")


@lru_cache(maxsize=256)
def may_use_variables(image: Image, symbol: str) -> bool:
    """A code object is position-independent, so code must read the program counter to reach a variable or a callee."""
    words = _words(image, symbol)
    return words is None or any(word & _MASK in _READS_OF_THE_PROGRAM_COUNTER for word in words)


@lru_cache(maxsize=256)
def may_use_shared_memory(image: Image, symbol: str) -> bool:
    """For Triton's kernels, which reach it by no flat address. One that reads the program counter may have a callee."""
    return may_use_variables(image, symbol) or any(word >> 26 == _DATA_SHARE for word in _words(image, symbol) or ())


def _words(image: Image, symbol: str) -> list[int] | None:
    elf = Elf(Span.of_bytes(image.data, None))
    function = next((each for each in elf.symbols() if each.name == symbol and each.type == STT_FUNC), None)
    if not (function and function.section and function.size and _KNOWN_TARGET.match(image.target)):
        return None
    code = elf.contents(function.section).read(function.value - function.section.address, function.size & ~3, symbol)
    return [word for (word,) in struct.iter_unpack("<I", code)]
