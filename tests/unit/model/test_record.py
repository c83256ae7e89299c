from hypothesis import given
from hypothesis import strategies as st

from interpose.model import record

WORD, HALF = st.integers(0, 2**64 - 1), st.integers(0, 2**32 - 1)
ATTRIBUTES = st.dictionaries(st.sampled_from(list(record.ATTRIBUTE_NAMES.values())), HALF)


@given(st.binary(max_size=200), st.lists(st.tuples(HALF, HALF), max_size=4), st.none() | WORD, WORD, ATTRIBUTES)
def test_a_record_reads_back_as_it_was_written(data, patches, device_address, index, attributes):
    block = record.ArgumentBlock(data, tuple(patches), record.HAS_TILING if patches else 0)
    flags = block.flags | (0 if device_address is None else record.ARGUMENTS_ON_DEVICE)
    launch = record.LaunchRecord(
        flags, 1, -1, 3, 4, -5, 6, 7, index, 8, 9, (1, 2, 3), (4, 5, 6), len(data), device_address, block
    )
    plain = record.encode(launch, record.SENT)
    launch = launch._replace(attributes=tuple(attributes.items()))
    encoded = record.encode(launch, record.SENT)
    assert record.decode(encoded + plain) == launch
    assert record.shape(encoded) == record.shape(plain)
    assert record.HEAD.unpack_from(encoded)[:2] == (len(encoded) / 8, record.SENT)
