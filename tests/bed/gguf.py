"""Writes a llama model of 2.9 MB in GGUF version 3, with made-up weights and no tokenizer."""

import struct

import numpy

_EMBEDDING, _FEED_FORWARD, _VOCABULARY, _BLOCKS = 256, 512, 256, 2
_ALIGNMENT = 32
_VALUE_TYPES = {int: (4, "<I"), float: (6, "<f")}
_STRING_TYPE = 8
_TENSOR_TYPES = {"float32": 0, "float16": 1}

_METADATA = {
    "general.architecture": "llama",
    "llama.attention.head_count": 4,
    "llama.attention.layer_norm_rms_epsilon": 1e-5,
    "llama.block_count": _BLOCKS,
    "llama.context_length": 512,
    "llama.embedding_length": _EMBEDDING,
    "llama.feed_forward_length": _FEED_FORWARD,
    "llama.vocab_size": _VOCABULARY,
    "tokenizer.ggml.model": "no_vocab",
}


def tiny_llama():
    """The file's bytes."""
    tensors = dict(_tensors())
    header = [b"GGUF", struct.pack("<IQQ", 3, len(tensors), len(_METADATA))]
    header += [_string(key) + _value(value) for key, value in _METADATA.items()]
    data = bytearray()
    for name, tensor in tensors.items():
        shape = struct.pack(f"<I{tensor.ndim}Q", tensor.ndim, *reversed(tensor.shape))
        header += [_string(f"{name}.weight"), shape, struct.pack("<IQ", _TENSOR_TYPES[tensor.dtype.name], len(data))]
        data += _padded(tensor.tobytes())
    return _padded(b"".join(header)) + data


def _tensors():
    random = numpy.random.default_rng(0)
    norm = numpy.ones(_EMBEDDING, "float32")

    def matrix(rows, columns=_EMBEDDING):
        return random.normal(0, 0.02, (rows, columns)).astype("float16")

    yield "token_embd", matrix(_VOCABULARY)
    for block in range(_BLOCKS):
        yield f"blk.{block}.attn_norm", norm
        for projection in ("q", "k", "v", "output"):
            yield f"blk.{block}.attn_{projection}", matrix(_EMBEDDING)
        yield f"blk.{block}.ffn_norm", norm
        yield f"blk.{block}.ffn_gate", matrix(_FEED_FORWARD)
        yield f"blk.{block}.ffn_up", matrix(_FEED_FORWARD)
        yield f"blk.{block}.ffn_down", matrix(_EMBEDDING, _FEED_FORWARD)
    yield "output_norm", norm
    yield "output", matrix(_VOCABULARY)


def _string(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def _value(value):
    if isinstance(value, str):
        return struct.pack("<I", _STRING_TYPE) + _string(value)
    number, layout = _VALUE_TYPES[type(value)]
    return struct.pack("<I", number) + struct.pack(layout, value)


def _padded(data):
    return data + bytes(-len(data) % _ALIGNMENT)
