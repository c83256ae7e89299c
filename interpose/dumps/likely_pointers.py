"""Tells pointers from other words that happen to hold a device address.

A replay rewrites every pointer, so a number that is taken for one gets corrupted. With tens of gigabytes allocated,
any word whose upper half fits is such an address: four float16 values can be, and so can an int beside stale padding.
"""

from __future__ import annotations

import struct
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence

from interpose.model.memory import Allocation
from interpose.model.slots import WORD

Found = tuple[int, int, Allocation]  # offset, address, allocation

_SMALL_NUMBER = 1 << 20
_PAGE = 4096
_TABLE_HEAD = 512
_LEAST_SHARE = 16


def is_padded_number(address: int, allocation: Allocation) -> bool:
    """One real pointer in 4,096 has a lower half this small, and most sizes and counts do."""
    return address & 0xFFFFFFFF < _SMALL_NUMBER and address != allocation.address


def likely_pointers(
    data: bytes | bytearray | memoryview, found: Sequence[Found], entries: Sequence[int]
) -> list[Found]:
    """Those that stand among their like, or right after one of the sorted offsets that other pointers lead to.

    In a table most words in the range of addresses do lead somewhere. Among values, hardly any do.
    """
    pages = Counter(offset // _PAGE for offset, _, _ in found)
    tables = {page for page, count in pages.items() if count * _LEAST_SHARE >= _address_like(data, page)}

    def follows_entry(offset: int) -> bool:
        return bisect_right(entries, offset) > bisect_right(entries, offset - _TABLE_HEAD)

    return [each for each in found if each[0] // _PAGE in tables or follows_entry(each[0])]


def _address_like(data: bytes | bytearray | memoryview, page: int) -> int:
    return sum(1 << 32 <= word < 1 << 48 for _, word in words(data[page * _PAGE : (page + 1) * _PAGE]))


def words(data: bytes | bytearray | memoryview) -> Iterator[tuple[int, int]]:
    return zip(range(0, len(data), WORD), struct.unpack_from(f"<{len(data) // WORD}Q", data), strict=False)
