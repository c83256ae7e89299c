"""The headers without which kernels that MindStudio's sanitizer has instrumented record nothing.

Its buffer does not say which release wrote it, and the structs change between releases.
"""

import math
import re
import struct
from typing import NamedTuple

import interpose

RELEASE = "26.1.0"
_MARK = 0x5A5A5A5A5A5A5A5A
_ALL_BLOCKS = -1
_GUARD_BYTES = 32
_CORE_HEADER_SIZE = 192
_UNSET = (1 << 64) - 1
# The mark, MiB for each core, the block to check, the default and memory checks, the guard, and the cores' header size.
_SETTINGS = struct.Struct("<QIh??4xI80xI12x")
# Each physical core's registers at a kernel's start: the two vector masks, the comparison mask and the control word.
_REGISTERS = struct.pack("<24xQQ8xQ352xQ96x", _UNSET, _UNSET, _UNSET, 8) * 108
_CORE_HEADER = struct.pack("<120xQ64x", _UNSET)  # where the kernel notes the address of its arguments
_PADDING = bytes(8)


class Contents(NamedTuple):
    size: int
    pieces: dict[int, bytes]  # by offset; the rest is zero


def contents(launch: interpose.Launch, size_for_each_core: int) -> Contents:
    chip = re.match(r"ascend(910b|910_93|310p)", (launch.target or "").lower())
    if chip is None:
        raise interpose.Refused(f"the sanitizer's header is known for the 910B, 910_93 and 310P, not {launch.target}")
    # A block of the 910 chips has room for one cube core and two vector cores, whichever the kernel uses.
    cores = math.prod(launch.grid) * (1 if chip[1] == "310p" else 3)
    mebibytes = -(-size_for_each_core >> 20)
    if not 0 < mebibytes < 1 << 12:
        raise interpose.InputError(f"a core's records take from 1 byte to 4,095 MiB, not {size_for_each_core:,} bytes")
    settings = _SETTINGS.pack(_MARK, mebibytes, _ALL_BLOCKS, True, True, _GUARD_BYTES, _CORE_HEADER_SIZE)
    header, step = settings + _REGISTERS + _PADDING, _CORE_HEADER_SIZE + (mebibytes << 20)
    size = len(header) + cores * step
    return Contents(size, {0: header} | dict.fromkeys(range(len(header), size, step), _CORE_HEADER))
