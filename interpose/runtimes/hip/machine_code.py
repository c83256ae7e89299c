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
_ADD_CONSTANT = 0x8000FF00  # s_add_u32, without its register
_DATA_SHARE = 0b110110  # the top bits of every ds_* instruction
_KNOWN_TARGET = re.compile(r"gfx([6-9]|1[0-2])([0-9a-f]{2}(:|$)|-)")


@lru_cache(maxsize=256)
def may_use_variables(image: Image, symbol: str) -> bool:
    """A code object is position-independent, so code must read the program counter to reach a variable or a callee."""
    return _reached_code(image, symbol) is None


@lru_cache(maxsize=256)
def may_use_shared_memory(image: Image, symbol: str) -> bool:
    """For Triton's kernels, which reach it by no flat address."""
    reached = _reached_code(image, symbol)
    return reached is None or any(word >> 26 == _DATA_SHARE for word in reached)


def _reached_code(image: Image, symbol: str) -> list[int] | None:
    """The words of a kernel and of its callees. None if they may work out the address of anything but a function."""
    elf = Elf(Span.of_bytes(image.data, None))
    symbols = [each for each in elf.symbols() if each.type == STT_FUNC and each.size]
    functions = {each.value: each for each in symbols}
    waiting = [next((each.value for each in symbols if each.name == symbol), -1)]
    seen, reached = set(waiting), []
    while waiting:
        function = functions.get(waiting.pop())
        if not (function and function.section and _KNOWN_TARGET.match(image.target)):
            return None
        start = function.value - function.section.address
        code = elf.contents(function.section).read(start, function.size & ~3, symbol)
        words = [word for (word,) in struct.iter_unpack("<I", code)]
        reached += words
        reads = (at for at, word in enumerate(words) if word & _MASK in _READS_OF_THE_PROGRAM_COUNTER)
        targets = {_target(words[at : at + 3], function.value + 4 * at) for at in reads}
        waiting += targets - seen
        seen |= targets
    return reached


def _target(words: list[int], address: int) -> int:
    """What s_getpc_b64 and then s_add_u32 with a constant give. -1 for any other sequence."""
    register = words[0] >> 16 & 0x7F
    if len(words) < 3 or words[1] != _ADD_CONSTANT | register << 16 | register:
        return -1
    return (address + 4 + words[2]) % (1 << 32)
