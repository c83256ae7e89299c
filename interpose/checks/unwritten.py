"""What poison looks like. It depends on the address, so a copy of it elsewhere no longer passes for unwritten."""

from functools import cache

_WORDS = 1021


def poison_at(address: int, size: int) -> bytes:
    period = _period()
    start = address % len(period)
    return (period * ((start + size) // len(period) + 1))[start : start + size]


@cache
def _period() -> bytes:
    """NaN as float16, bfloat16, float32 and float64, and negative as any integer.

    Every other float32 is a signalling NaN, which arithmetic changes even in place.
    """
    period = bytearray(b"\xff" * 8 * _WORDS)
    for word in range(_WORDS):
        mixed = word * word * 2654435761 >> 8
        lows = (0x81 + mixed % 125, 0x81 + mixed % 61, 0x81 + mixed % 113, 0xF1 + mixed % 13)
        period[8 * word : 8 * word + 8 : 2] = lows
    return bytes(period)
