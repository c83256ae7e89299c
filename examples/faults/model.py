"""Python's side of libmodel.so: tensors are rows of 16 numbers on the GPU."""

import ctypes
from array import array

WIDTH = 16
_TO_DEVICE, _TO_HOST = 1, 2
_library = ctypes.CDLL("./libmodel.so")


class Tensor:
    def __init__(self, values, kind="f"):
        self.host, self.device = array(kind, values), ctypes.c_void_p()
        self.rows = len(self.host) // WIDTH
        self._start, self._size = ctypes.c_void_p(self.host.buffer_info()[0]), ctypes.c_size_t(4 * len(self.host))
        _library.hipMalloc(ctypes.byref(self.device), self._size)
        _library.hipMemcpy(self.device, self._start, self._size, _TO_DEVICE)

    def sum(self):
        _library.hipMemcpy(self._start, self.device, self._size, _TO_HOST)
        return sum(self.host)


def zeros(rows):
    return Tensor([0] * rows * WIDTH)


def embed(table, tokens):
    out = zeros(len(tokens.host))
    _library.run_embed(out.rows, table.device, tokens.device, out.device)
    return out


def softmax(scores):
    out = zeros(scores.rows)
    _library.run_softmax(out.rows, scores.device, out.device)
    return out


def scale(x, factor):
    out = zeros(x.rows)
    _library.run_scale(out.rows, x.device, ctypes.c_float(factor), out.device)
    return out
