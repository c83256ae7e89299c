import struct
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from interpose.binaries import Parameter
from interpose.errors import InputError
from interpose.model.description import tiling_length
from interpose.runtimes.cann.sizes import SlotSize, from_dfx_ring, from_size_words, tensor_list

INDEX = 0xA5A5A5A5_0100_0040


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def slot(kind, indirection="direct", **known):
    return Parameter(0, 8, kind, indirection=indirection, **known)


def test_size_words_of_every_type():
    entries = [64, 0, 1 << 56 | 2, 10, 20, 2**64 - 2, 30, 40, 2 << 56 | 1, 50, 4 << 56 | 4096, 3 << 56 | 24]
    assert from_size_words([0x2000, 1 << 32 | len(entries), *entries, 999]) == {
        1: SlotSize(64, "tensor"),
        2: SlotSize(0, "tensor"),
        3: SlotSize(None, "array", members=(10, 20)),
        5: SlotSize(None, "list", members=(50,)),
        6: SlotSize(4096, "workspace"),
        7: SlotSize(24, "tiling"),
    }


@pytest.mark.parametrize("bad", [[], [1, 2, 8], [1, 1, 9 << 56], [1, 2, 1 << 56 | 2, 8, 8], [1, 1, 2**64 - 1]])
def test_broken_size_words(bad):
    with pytest.raises(InputError):
        from_size_words(bad)


def test_ring_gives_sizes_then_shapes():
    parameters = [
        slot("ffts"),
        slot("mc2"),
        slot("input"),
        slot("input"),  # empty, so it has no shape
        slot("input", "list"),
        slot("input", "array"),
        slot("output"),
        slot("shape"),
        slot("workspace"),
        slot("tiling", buffer_size=40),
    ]
    sizes = [1, 24, 0, 2, 4, 72, 4096]
    assert from_dfx_ring(parameters, [*sizes, 2, 2, 3, 0]) == {
        2: SlotSize(24, "input", (2, 3)),
        3: SlotSize(0, "input"),
        4: SlotSize(None, "input"),
        6: SlotSize(4, "output", ()),
        7: SlotSize(72, "shape"),
        8: SlotSize(4096, "workspace"),
        9: SlotSize(40, "tiling"),
    }
    assert from_dfx_ring(parameters, [*sizes, 2**63, 2])[2] == SlotSize(24, "input")
    with pytest.raises(InputError, match="slot 8"):
        from_dfx_ring(parameters, sizes[:-1])


def test_static_shapes_need_no_ring():
    parameters = [slot("ffts"), slot("input", buffer_size=24, shape=(2, 3)), slot("workspace", buffer_size=8)]
    assert from_dfx_ring(parameters, []) == {1: SlotSize(24, "input", (2, 3)), 2: SlotSize(8, "workspace")}


def test_tiling_data_ends_at_the_threads_own_ring_index():
    low = INDEX & 0xFFFFFFFF
    assert tiling_length(words(1, INDEX, 2), low) == 8
    assert tiling_length(b"odd" + words(INDEX, INDEX - 4), low) == 3
    assert tiling_length(words(1, INDEX - 4, 2), low) == 24  # a field that only looks like one
    assert tiling_length(words(1, INDEX, 2), None) == 24


def test_tensor_list():
    data = words(48, 2 << 32 | 2, 3, 4, 1 << 32, 0, 0x100, 0x200, 0x300, 999)
    assert tensor_list(data) == [(48, 0x100, (3, 4)), (56, 0x200, (3, 4)), (64, 0x300, ())]
    with pytest.raises(InputError, match="byte 32"):
        tensor_list(data[:64])


@given(st.lists(st.sampled_from([0, 1, 2, 8, 16, 24, 1 << 32, 1 << 32 | 1, 1 << 56 | 1, 2**63, 2**64 - 1]), max_size=9))
def test_any_words_are_decoded_or_refused(values):
    with suppress(InputError):
        assert len(from_size_words(values)) <= len(values) - 2
    with suppress(InputError):
        assert all(values[member.pointer_offset // 8] == member.address for member in tensor_list(words(*values)))
