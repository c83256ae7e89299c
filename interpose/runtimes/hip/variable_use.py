"""Tells from its machine code that a kernel uses no device variable."""

import re
import struct
from functools import lru_cache

from interpose.binaries import Image
from interpose.binaries.elf import STT_FUNC, Elf
from interpose.binaries.span import Span

# s_getpc_b64 in the encodings of gfx8 and 9; gfx6, 7 and 10; gfx11 and 12. The mask leaves out its destination.
_READS_OF_THE_PROGRAM_COUNTER = {0xBE801C00, 0xBE801F00, 0xBE804700}
_MASK = 0xFF80FF00
_KNOWN_TARGET = re.compile(r"gfx([6-9]|1[0-2])([0-9a-f]{2}(:|$)|-)")


@lru_cache(maxsize=256)
def may_use_variables(image: Image, symbol: str) -> bool:
    """A code object is position-independent, so code must read the program counter to reach a variable or a callee."""
    elf = Elf(Span.of_bytes(image.data, None))
    function = next((each for each in elf.symbols() if each.name == symbol and each.type == STT_FUNC), None)
    if not (function and function.section and function.size and _KNOWN_TARGET.match(image.target)):
        return True
    code = elf.contents(function.section).read(function.value - function.section.address, function.size & ~3, symbol)
    return any(word & _MASK in _READS_OF_THE_PROGRAM_COUNTER for (word,) in struct.iter_unpack("<I", code))
