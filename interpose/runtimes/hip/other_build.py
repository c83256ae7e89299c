"""What may differ between two builds of a HIP kernel: one more pointer, the block and the shared memory."""

from __future__ import annotations

from collections.abc import Sequence

from interpose.binaries import Image, KernelCode, Parameter
from interpose.errors import Refused
from interpose.model.record import Geometry
from interpose.runtimes.hip.machine_code import may_use_shared_memory
from interpose.runtimes.other_build import OtherBuild, written_name

_SHARED_MEMORY_OF_EVERY_DEVICE = 64 << 10


class HipBuild(OtherBuild):
    def geometry(self, old: Geometry) -> tuple[Geometry, str | None]:
        code = self.code
        geometry = old.changed(block=code.required_block, shared_memory=code.dynamic_shared_memory)
        if not code.by_triton or code.dynamic_shared_memory is not None:
            return geometry, None
        if not may_use_shared_memory(self.image, code.symbol):
            return geometry, None
        # Too much only costs time. Too little gives wrong results, with no error.
        size = max(old.shared_memory, _SHARED_MEMORY_OF_EVERY_DEVICE - (code.shared_memory or 0))
        return geometry.changed(shared_memory=size), (
            f"the new build does not say how much shared memory it needs, so it gets {size:,} bytes: "
            f"copy {code.symbol}.json from Triton's cache to beside it, and give both files the same stem"
        )

    def _namesakes(self, image: Image) -> list[KernelCode]:
        """One more parameter changes the mangled name."""
        name = written_name(self.old.symbol)
        return [kernel for each in image.symbols if written_name(each) == name and (kernel := image.kernel(each))]

    def _compare(self) -> bool:
        old, new = self.old.parameters, self.code.parameters
        if old is None or new is None:
            if self.old.argument_size is not None and (self.old.argument_size != self.code.argument_size or old != new):
                raise Refused("one build does not describe its parameters, and their sizes are not known to agree")
            return False
        if pointer_positions(old, new):
            return True
        if len(new) != len(old) and [each.kind for each in new[len(old) :]] != ["global_buffer"]:
            raise Refused(
                f"the new build has {len(new)} parameters and the application's has {len(old)}: "
                "it may add only one pointer"
            )
        for position, (ours, theirs) in enumerate(zip(old, new, strict=False)):
            if ours.offset != theirs.offset or not _alike(ours, theirs):
                raise Refused(
                    f"parameter {position} is {_shown(theirs)} in the new build, but {_shown(ours)} is passed"
                )
        return False


def pointer_positions(old: Sequence[Parameter], new: Sequence[Parameter]) -> list[int]:
    """Each position at which `new` could be `old` with a pointer put in. Pointers side by side often look alike."""
    if len(new) != len(old) + 1:
        return []
    same_from_start = _run_length(old, new)
    same_from_end = _run_length(old[::-1], new[::-1])
    possible = range(len(old) - same_from_end, same_from_start + 1)
    return [position for position in possible if new[position].kind == "global_buffer"]


def pointer_position(old: KernelCode, new: KernelCode, arguments: bytes, offset: int | None) -> int:
    """Which of the new build's parameters is the added pointer. `arguments` are the old build's."""
    ours, theirs = old.parameters or (), new.parameters or ()
    positions = pointer_positions(ours, theirs)
    by_offset = {theirs[position].offset: position for position in positions}
    places = " or ".join(map(str, by_offset))
    if offset is not None:
        if offset not in by_offset:
            raise Refused(f"the new build can have its added pointer at offset {places}, not {offset}")
        return by_offset[offset]
    if len(positions) == 1:
        return positions[0]
    named = [position for position in positions if _names_agree(ours, theirs, position)]
    usual = len(ours)
    if old.by_triton:
        scratch = ours[len(ours) - old.scratch_pointers :]
        # Releases of Triton add none, one or two. A null pointer is one of them, and another may be the author's.
        is_certain = not any(any(arguments[each.offset : each.offset + each.size]) for each in scratch)
        usual = len(ours) - len(scratch) if is_certain else -1
    if len(named) == 1:
        return named[0]
    if usual not in positions:
        raise Refused(f"the two builds do not tell whether the added pointer is at offset {places}: set `offset`")
    return usual


def moved_arguments(arguments: bytes, old: Sequence[Parameter], new: Sequence[Parameter]) -> bytearray:
    """Each of the old parameters' bytes at the offset of its counterpart."""
    data = bytearray(max((each.offset + each.size for each in new), default=0))
    for ours, theirs in zip(old, new, strict=False):
        raw = arguments[ours.offset : ours.offset + ours.size]
        data[theirs.offset : theirs.offset + len(raw)] = raw
    return data


def _names_agree(old: Sequence[Parameter], new: Sequence[Parameter], position: int) -> bool:
    others = [*new[:position], *new[position + 1 :]]
    return [each.name for each in old] == [each.name for each in others]


def _run_length(old: Sequence[Parameter], new: Sequence[Parameter]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((position for position, pair in pairs if not _alike(*pair)), len(old))


def _alike(ours: Parameter, theirs: Parameter) -> bool:
    types = {_plain(each.type_name) for each in (ours, theirs) if each.type_name}
    return (ours.size, ours.kind) == (theirs.size, theirs.kind) and len(types) < 2


def _plain(type_name: str) -> str:
    return type_name.replace(" const", "").replace(" volatile", "").replace(" restrict", "")


def _shown(parameter: Parameter) -> str:
    kind = "a pointer" if parameter.kind == "global_buffer" else f"{parameter.size} bytes"
    return f"{parameter.type_name or kind} at offset {parameter.offset}"
