import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from interpose.errors import Refused
from interpose.runtimes.cann.expansion import MAX_SIZE, HostArguments, Patch, expand

D = 0x1200_0000_0000  # where the runtime puts the argument block
M = 0x1240_0000_4000


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def on_device(arguments):
    """What the runtime does: check the offsets, patch tiling and then host inputs, and copy."""
    block = bytearray(arguments.data)
    for slot, data in arguments.patches:
        assert slot < len(block) and data < len(block)
        struct.pack_into("<Q", block, slot, D + data)
    return bytes(block)


@pytest.mark.parametrize(
    ("given_words", "tiling", "host_inputs", "overflow_slot", "expected"),
    [
        # As MindStudio's ExpandArgs lays them out.
        ((1, 2), None, [], False, (1, 2, M)),
        ((1, 2), None, [], True, (1, 2, M)),
        ((1, 0, 70), (8, 16), [], False, (1, D + 24, M, 70)),
        ((1, 0, 80), None, [(8, 16)], False, (1, D + 24, M, 80)),
        ((1, 0, 3, 4, 0, 70, 71, 80, 81), (32, 40), [(8, 56)], False, (1, D + 64, 3, 4, D + 48, M, 70, 71, 80, 81)),
        ((0, 0, 80, 70), (8, 24), [(0, 16)], False, (D + 24, D + 32, M, 80, 70)),
        ((1, 0, 9, 70), (8, 24), [], True, (1, D + 32, 9, M, 70)),
        ((1, 0, 9, 70), (8, 24), [], False, (1, D + 32, M, 9, 70)),
        # Those that it corrupts: unsorted host inputs; a slot or scalars after the tiling pointer; no overflow slot.
        ((0, 0, 80, 81), None, [(0, 24), (8, 16)], False, (D + 32, D + 24, M, 80, 81)),
        ((1, 0, 0, 70, 80), (8, 24), [(16, 32)], False, (1, D + 32, D + 40, M, 70, 80)),
        ((0, 5, 6, 70), (0, 24), [], False, (D + 32, 5, 6, M, 70)),
        ((1, 0, 70, 71), (8, 16), [], True, (1, D + 24, M, 70, 71)),
        # A slot inside inline data moves with it; data in front of its slot stays.
        ((0, 8, 0, 80), None, [(0, 8), (16, 24)], False, (D + 16, M, 8, D + 32, 80)),
        ((70, 0), (8, 0), [], False, (70, D, M)),
    ],
)
def test_bytes_that_reach_the_device(given_words, tiling, host_inputs, overflow_slot, expected):
    arguments = HostArguments(words(*given_words), tiling and Patch(*tiling), tuple(Patch(*p) for p in host_inputs))
    expanded, offset = expand(arguments, M, overflow_slot=overflow_slot)
    assert on_device(expanded) == words(*expected)
    assert offset == 8 * expected.index(M)


def test_unaligned_ends_are_padded():
    assert expand(HostArguments(b"123456789"), M) == (HostArguments(b"123456789" + bytes(7) + words(M)), 16)
    expanded, offset = expand(HostArguments(words(0) + b"size" + b"data", None, (Patch(0, 12),)), M)
    assert (on_device(expanded), offset) == (words(D + 28) + b"size" + bytes(4) + words(M) + bytes(4) + b"data", 16)


@st.composite
def launches(draw):
    """Arguments, the length of their parameters, and the bytes that each patched slot must lead to."""
    slot_count = draw(st.integers(1, 8))
    data = draw(st.binary(min_size=8 * slot_count, max_size=8 * slot_count + 7))
    length, patches, inline = len(data), [], {}
    for slot in draw(st.lists(st.integers(0, slot_count - 1), unique=True, max_size=4)):
        inline[8 * slot] = draw(st.binary(min_size=1, max_size=20))
        patches.append(Patch(8 * slot, len(data)))
        data += inline[8 * slot]
    patches = list(draw(st.permutations(patches)))
    tiling = patches.pop() if patches and draw(st.booleans()) else None
    return HostArguments(data, tiling, tuple(patches)), length, inline


def assert_kernel_sees_the_same(launch, expanded, offset):
    arguments, length, inline = launch
    block = on_device(expanded)
    assert offset % 8 == 0 and block[offset : offset + 8] == words(M)
    for start in range(0, length, 8):
        moved = start + 8 * (start >= offset)
        if start in inline:
            target = struct.unpack_from("<Q", block, moved)[0] - D
            assert block[target : target + len(inline[start])] == inline[start]
            assert target % 8 == dict(arguments.patches)[start] % 8
        else:
            assert block[moved:].startswith(arguments.data[start : min(start + 8, length)])


@given(launches(), st.booleans())
def test_by_default_no_parameter_moves(launch, overflow_slot):
    arguments, length, inline = launch
    expanded, offset = expand(arguments, M, overflow_slot=overflow_slot)
    assert_kernel_sees_the_same(launch, expanded, offset)
    ends_in_overflow_slot = arguments.tiling and arguments.tiling[0] == length - 16 and length - 8 not in inline
    assert offset == (length - 8 if ends_in_overflow_slot and not overflow_slot else length + -length % 8)


@given(launches(), st.integers(0, 12))
def test_an_explicit_offset_is_kept(launch, slot):
    expanded, offset = expand(launch[0], M, 8 * slot)
    assert offset == 8 * slot
    assert not any(expanded.data[launch[1] : offset])
    assert_kernel_sees_the_same(launch, expanded, offset)


@pytest.mark.parametrize(
    ("arguments", "pointer", "offset", "message"),
    [
        (HostArguments(bytes(8)), 0, None, "null"),
        (HostArguments(bytes(8)), 1 << 64, None, "64-bit"),
        (HostArguments(bytes(8)), M, 4, "multiple of 8"),
        (HostArguments(bytes(8)), M, -8, "multiple of 8"),
        (HostArguments(bytes(8)), M, 1 << 40, "past the parameters"),
        (HostArguments(bytes(MAX_SIZE)), M, None, "limit of 1 MiB"),
        (HostArguments(bytes(72), Patch(68, 8)), M, None, "within the 72 bytes"),
        (HostArguments(bytes(16), Patch(0, 16)), M, None, "within the 16 bytes"),
        (HostArguments(bytes(24), Patch(4, 16)), M, 8, "split"),
        (HostArguments(bytes(24), Patch(0, 4)), M, None, "split"),
    ],
)
def test_refusals(arguments, pointer, offset, message):
    with pytest.raises(Refused, match=message):
        expand(arguments, pointer, offset)
