"""Applies what the user declares now to a dump that was taken without it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from interpose.config import KernelEntry
from interpose.config.declarations import Declarations
from interpose.config.kernel_entries import split_argument_key
from interpose.datatypes import dtypes
from interpose.dumps.dump import Dump, folder_of
from interpose.dumps.folder import DumpFolder
from interpose.dumps.naming import pointer_names
from interpose.dumps.views import find_slot, up_to_neighbours, views
from interpose.errors import InputError
from interpose.model.description import LaunchDescription
from interpose.model.manifest import Manifest, Pointer
from interpose.model.slots import Slot, slot_names, tiling_slot
from interpose.model.tensors import DECLARED_SOURCES, PointerArgument, Tensor, Tensors, inner_name
from interpose.text import say


def with_declarations(dump: Dump, entries: Sequence[KernelEntry], warn: Callable[[str], None] = say) -> DumpFolder:
    folder = folder_of(dump)
    old = folder.manifest
    declarations = Declarations(entries, old.launch.kernel.names, old.launch.kernel.code_hash)
    if not declarations:
        return folder
    slots = declarations.apply(old.launch.slots, old.launch.arguments.parameters_end, old.launch.conventions)
    launch = _with_tiling(old.launch._replace(slots=slots), folder, declarations)
    manifest = replace(old, launch=launch, pointers=[_in_its_slot(pointer, launch) for pointer in old.pointers])
    manifest.buffers = [
        replace(region, dtype=declarations.argument(None, region.variable).dtype) for region in old.buffers
    ]
    unused = list(_unused_keys(manifest, entries))
    manifest.pointers = list(_described_again(manifest, old.launch.slots, declarations))
    _forget_pointers_among_values(manifest)
    for problem in declarations.problems:
        warn(problem)
    for key in unused:
        warn(f"this dump has no argument or buffer {key}; its arguments are {', '.join(slot_names(slots)) or 'none'}")
    return folder.with_manifest(manifest)


def _with_tiling(launch: LaunchDescription, dump: DumpFolder, declarations: Declarations) -> LaunchDescription:
    layout = declarations.tiling_layout
    if launch.tiling:
        return launch._replace(tiling=launch.tiling._replace(layout=layout or launch.tiling.layout))
    slot, saved = tiling_slot(launch.slots, launch.arguments), None
    if slot and slot.is_pointer is not False and (struct := layout or slot.layout):
        saved = dump.read(int.from_bytes(launch.raw(slot), "little"), struct.size, "before") or None
    return launch.with_tiling(layout, saved)


def _in_its_slot(pointer: Pointer, launch: LaunchDescription) -> Pointer:
    """A signature may have divided the argument block differently."""
    at = pointer.offset if pointer.offset < launch.arguments.parameters_end else pointer.slot
    slot = next((slot for slot in launch.slots if at is not None and slot.offset <= at < slot.end), None)
    return pointer if pointer.holder is not None or slot is None else replace(pointer, slot=slot.offset)


def _described_again(manifest: Manifest, old_slots: Sequence[Slot], declarations: Declarations) -> Iterator[Pointer]:
    """Asks the chain of sources, in which the dump's record stands for all that only the application knew."""
    arguments = list(zip(_arguments(manifest), manifest.pointers, strict=True))
    recorded = {(argument.slot.offset, argument.slot.name, argument.inner): each for argument, each in arguments}

    def from_dump(_tensors: Tensors, argument: PointerArgument, tensor: Tensor) -> Tensor:
        if (pointer := recorded.get((argument.slot.offset, argument.slot.name, argument.inner))) is None:
            return tensor
        saved = Tensor(**{fact: getattr(pointer, fact) for fact in Tensor._fields})
        is_retyped = tensor.dtype_source in DECLARED_SOURCES and argument.slot not in old_slots
        return saved.with_dtype(tensor.dtype, tensor.dtype_source) if is_retyped else saved

    launch, problems = manifest.launch, declarations.problems
    tensors = Tensors(launch, [from_dump], declarations, lambda: launch.tiling, lambda text, _: problems.append(text))
    for (argument, pointer), name in zip(arguments, pointer_names(manifest), strict=True):
        try:
            if tensor := tensors.behind(argument):
                yield replace(pointer, **tensor._asdict())
        except InputError as error:
            problems.append(f"the size of argument {name} is left as it was: {error}")
            yield pointer


def _arguments(manifest: Manifest) -> Iterator[PointerArgument]:
    """Each pointer by the parameter, or failing that the variable, through which it is reached."""
    launch = manifest.launch
    by_name = dict(zip(slot_names(launch.slots), launch.slots, strict=True))
    for pointer, name in zip(manifest.pointers, pointer_names(manifest), strict=True):
        owner = re.split(r"[+\[]", name, maxsplit=1)[0]
        slot, inner = by_name.get(owner), name.removeprefix(owner)
        offset = pointer.offset if slot and pointer.holder is None else None
        if slot and offset is not None and offset < slot.end:
            inner = inner_name(slot, offset)
        room = manifest.buffers[pointer.buffer].allocation_end - pointer.address
        yield PointerArgument(slot or Slot(0, 0, name=owner), offset, pointer.address, room, inner)


def _unused_keys(manifest: Manifest, entries: Sequence[KernelEntry]) -> Iterator[str | int]:
    names = {*pointer_names(manifest), *(region.variable for region in manifest.buffers)}
    labels = dict(zip(manifest.launch.slots, slot_names(manifest.launch.slots), strict=True))
    kernel = manifest.launch.kernel
    matching = (entry for entry in entries if entry.matches(kernel.names, kernel.code_hash))
    for key in dict.fromkeys(key for entry in matching for key in entry.args):
        parameter, rest = split_argument_key(key)
        slot = find_slot(manifest, parameter)
        name = re.sub(r"\+0\b", "", f"{labels[slot] if slot else parameter}{rest}")
        if name not in names and (rest or slot is None):
            yield key


def _forget_pointers_among_values(manifest: Manifest) -> None:
    """Had the type been known, the dump would not have looked for pointers in a buffer of floats."""
    typed = [view for view in up_to_neighbours(views(manifest)) if view.dtype not in (None, *dtypes.ADDRESS_HOLDERS)]
    told = [view for view in typed if view.pointer and view.pointer.dtype_source in DECLARED_SOURCES]

    def is_value(pointer: Pointer) -> bool:
        if pointer.holder is None:
            return False
        place = manifest.buffers[pointer.holder].address + pointer.offset
        return any(view.address <= place < view.end for view in told)

    manifest.pointers = [pointer for pointer in manifest.pointers if not is_value(pointer)]
