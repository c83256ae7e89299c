"""A dump's buffers as safetensors files."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator
from typing import Any

import numpy

from interpose.datatypes import dtypes
from interpose.datatypes.arrangement import Arrangement
from interpose.dumps.folder import DumpFolder
from interpose.dumps.views import View, tensors
from interpose.errors import InputError
from interpose.model.manifest import Export
from interpose.model.memory import CHUNK_SIZE
from interpose.text import printable

_LARGEST_BROADCAST = 1 << 30
_TYPES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    "complex64": "C64",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    "float8_e4m3fnuz": "F8_E4M3FNUZ",
    "float8_e5m2fnuz": "F8_E5M2FNUZ",
    "float8_e8m0fnu": "F8_E8M0",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}


def export_safetensors(dump: DumpFolder) -> Export:
    export = Export("load them with safetensors.safe_open")
    views = list({view.name: view for view in reversed(tensors(dump.manifest))}.values())[::-1]
    for moment in ("before", "after"):
        saved = [
            view._replace(size=size) for view in views if (size := dump.saved_size(view.address, view.size, moment))
        ]
        if saved:
            export.files[f"{moment}.safetensors"] = _file(dump, saved, moment)
    if not export.files:
        raise InputError(
            f"the dump {dump.path} holds no buffer" + "".join(f"; it lacks {what}" for what in dump.manifest.lacks)
        )
    if untyped := [view.name for view in views if view.dtype not in _TYPES]:
        export.warnings.append(
            f"saved as bytes, for want of a dtype that safetensors has: {', '.join(untyped[:8])}; see --dtype"
        )
    return export


def _file(dump: DumpFolder, views: list[View], moment: str) -> Iterator[bytes]:
    typed = [(view, view.dtype if view.dtype and view.dtype in _TYPES else "uint8") for view in views]
    typed.sort(key=lambda entry: -dtypes.item_size(entry[1]))  # keeps each aligned, as the format allows no gaps
    header: dict[str, Any] = {}
    end = 0
    for view, dtype in typed:
        arrangement = _arrangement(view, dtypes.item_size(dtype))
        start, end = end, end + arrangement.elements * dtypes.item_size(dtype)
        name = printable(view.name) + "_" * (view.name == "__metadata__")
        header[name] = {"dtype": _TYPES[dtype], "shape": arrangement.shape, "data_offsets": [start, end]}
    header["__metadata__"] = {"kernel": printable(dump.manifest.launch.kernel.symbol)}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    yield struct.pack("<Q", len(text)) + text
    for view, dtype in typed:
        yield from _elements(dump, view, dtypes.item_size(dtype), moment)


def _arrangement(view: View, item_size: int) -> Arrangement:
    arrangement = view.arrangement(view.size // item_size)
    return arrangement if arrangement.elements * item_size <= _LARGEST_BROADCAST else arrangement.without_repeats()


def _elements(dump: DumpFolder, view: View, item_size: int, moment: str) -> Iterator[bytes]:
    """In row-major order, which is the only one that the format has."""
    arrangement = _arrangement(view, item_size)
    if arrangement.strides is None:
        yield from dump.chunks(view.address, arrangement.elements * item_size, moment)
        return
    elements = arrangement.array(dump.read(view.address, view.size, moment), numpy.dtype(f"V{item_size}"))
    step = CHUNK_SIZE // item_size
    for start in range(0, arrangement.elements, step):
        yield elements.flat[start : start + step].tobytes()
