import numpy
import pytest

from interpose.model.memory import Allocation, Buffer
from interpose.model.origin import Origin
from interpose.model.tensors import Tensor

POOL = Tensor(1 << 21)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x.T,
        lambda x: x[1:, 2:5],
        lambda x: x[::2, ::3],
        lambda x: x[:1, :4],
        lambda x: x[:, :1],
        lambda x: numpy.broadcast_to(x[0], (3, 7)),
    ],
)
def test_a_view_reads_back_as_numpy_sees_it(view):
    base = numpy.arange(35, dtype="float32").reshape(5, 7)
    wanted = view(base)
    tensor = POOL.with_view("float32", wanted.shape, tuple(step // 4 for step in wanted.strides))
    assert (tensor.strides is None) == wanted.flags.c_contiguous
    assert tensor.size == 4 * (wanted.max() - wanted.min() + 1)

    class Memory:
        def read(self, address, size):
            return bytearray(base.tobytes()[address : address + size])

    whole = Allocation(1, 0, base.nbytes, "device", 0)
    buffer = Buffer(Memory(), 4 * int(wanted.min()), allocation=whole, **tensor._asdict())
    assert numpy.array_equal(buffer.array(), wanted)


def test_an_empty_view_spans_nothing():
    assert POOL.with_view("float32", (0, 7), (1, 9)).size == 0


def test_declarations_win_over_a_view():
    view = POOL.with_view("float16", (4, 6), (1, 4), "input")
    assert view.with_dtype("bfloat16", "configuration")[2:] == ("bfloat16", "configuration", (4, 6), (1, 4), "input")
    as_bytes = Tensor(48, "tensor", "uint8", "signature", role="input")
    assert view.with_dtype("uint8", "signature") == as_bytes
    assert POOL.with_dtype("uint8", "signature").with_view("float16", (4, 6), (1, 4), "input") == as_bytes
    assert view.with_size(20, "expression") == Tensor(20, "expression", "float16", "tensor", role="input")


@pytest.mark.parametrize(
    ("origin", "text"),
    [
        (Origin(), "add"),
        (Origin("aten::add", None, False), "add (aten::add)"),
        (Origin("aten::add", "layers.3", False), "add (aten::add, in layers.3)"),
        (Origin("aten::add", "layers.3", True), "add (aten::add, backward of layers.3)"),
        (Origin(None, None, True), "add (backward)"),
    ],
)
def test_origins_in_words(origin, text):
    assert origin.after("add") == text
