"""The .json that describes an Ascend operator's kernel file: tensor names and dtypes, and how to register it."""

from dataclasses import replace
from typing import Any, NamedTuple

from interpose.binaries.ascend_meta import SLOT_SIZE
from interpose.binaries.code import Parameter
from interpose.binaries.span import MAX_ENTRIES, MAX_METADATA_SIZE, Span

MAGIC_MIX, MAGIC_VECTOR, MAGIC_CUBE = 0x43554245, 0x41415246, 0x41494343
MAGICS = {
    "RT_DEV_BINARY_MAGIC_ELF": MAGIC_MIX,
    "RT_DEV_BINARY_MAGIC_ELF_AIVEC": MAGIC_VECTOR,
    "RT_DEV_BINARY_MAGIC_ELF_AICUBE": MAGIC_CUBE,
    "RT_DEV_BINARY_MAGIC_ELF_AICPU": 0x41415243,
}
_SAME_IN_NUMPY = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64 "
    "complex64 complex128 float8_e4m3fn float8_e5m2"
)
# Packed types and hifloat8 have no counterpart, and stay unknown.
_DTYPES = {name: name for name in _SAME_IN_NUMPY.split()}
_DTYPES |= {"float": "float32", "double": "float64", "float8_e8m0": "float8_e8m0fnu"}


class Description(NamedTuple):
    magic: int | None = None
    cross_core_sync: bool = False
    tensors: tuple[Parameter, ...] = ()  # inputs, then outputs, without offsets
    workspaces: int = 0
    tiling_size: int = 0

    def named(self, slots: list[Parameter]) -> list[Parameter]:
        """The slots with their tensors' names and dtypes, if the two lists line up."""
        tensor_slots = [slot for slot in slots if slot.kind in ("input", "output", "tensor")]
        pairs = list(zip(tensor_slots, self.tensors, strict=False))
        if len(tensor_slots) != len(self.tensors) or any(slot.kind not in ("tensor", t.kind) for slot, t in pairs):
            return slots
        named = {slot: replace(slot, kind=t.kind, name=t.name, dtype=t.dtype) for slot, t in pairs}
        return [named.get(slot, slot) for slot in slots]

    def layout(self, *, sync_slot: bool) -> list[Parameter]:
        """The slots in the order that operators use, for kernel files that do not list their own."""
        if not self.tensors:
            return []
        slots = [Parameter(0, SLOT_SIZE, "ffts")] * sync_slot + list(self.tensors)
        slots += [Parameter(0, SLOT_SIZE, "workspace")] * self.workspaces
        slots += [Parameter(0, SLOT_SIZE, "tiling", buffer_size=self.tiling_size)] * (self.tiling_size > 0)
        return [replace(slot, offset=SLOT_SIZE * index) for index, slot in enumerate(slots)]


def read_description(span: Span) -> Description:
    import json

    span.limit(0, "the size of a kernel's description", span.size, MAX_METADATA_SIZE)
    try:
        document = json.loads(span.whole())
        support = document.get("supportInfo") or {}
        tensors = [_tensor(kind, entry) for kind in ("input", "output") for entry in support.get(f"{kind}s") or []]
        workspaces = int((document.get("workspace") or {}).get("num", 0))
        span.limit(0, "a kernel's parameter count", len(tensors) + abs(workspaces), MAX_ENTRIES)
        return Description(
            magic=MAGICS.get(document.get("magic")),
            cross_core_sync=document.get("intercoreSync") == 1,
            tensors=tuple(tensors),
            workspaces=workspaces,
            tiling_size=int(document.get("opParaSize") or 0),
        )
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise span.error(getattr(error, "pos", 0), f"not a kernel's description in JSON: {error}") from None


def _tensor(kind: str, entry: Any) -> Parameter:
    """An absent optional tensor is null, and a list of tensors is one slot."""
    is_list = isinstance(entry, list)
    fields = (entry[0] if is_list and entry else entry) or {}
    name = fields.get("name")
    return Parameter(
        0,
        SLOT_SIZE,
        kind,
        name=name if isinstance(name, str) else None,
        # Such a kernel serves every dtype of the width of the one that is named.
        dtype=None if fields.get("dtype_match_mode") == "DtypeByte" else _DTYPES.get(fields.get("dtype", "")),
        indirection="list" if is_list or fields.get("paramType") == "dynamic" else None,
    )
