"""What each pointer of a launch leads to. One chain of sources answers, in a running program and for a dump alike."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from interpose.caching import cached_property
from interpose.datatypes import dtypes
from interpose.datatypes.arrangement import Shape, elements_spanned
from interpose.errors import InputError
from interpose.expressions import Expression
from interpose.model.description import LaunchDescription, Tiling
from interpose.model.scope import scope
from interpose.model.slots import WORD, Slot, labelled

# What the user declares wins, wherever its source stands in the chain. The higher number wins.
DECLARED_SOURCES: dict[str | None, int] = {"signature": 1, "configuration": 2}


class PointerArgument(NamedTuple):
    """A device address among the arguments. `inner` is "+8" for one in a struct, and "[2]" for one in a list."""

    slot: Slot
    offset: int | None  # in the argument block; None for a pointer in device memory
    address: int
    room: int  # up to the end of its allocation
    inner: str = ""


class Tensor(NamedTuple):
    """What is known of the memory behind a pointer, each fact with its source. `Buffer` explains the fields."""

    size: int
    size_source: str = "allocation"
    dtype: str | None = None
    dtype_source: str | None = None
    shape: Shape | None = None
    strides: Shape | None = None
    role: str | None = None

    def with_dtype(self, dtype: str | None, source: str | None) -> Tensor:
        if dtype is None or DECLARED_SOURCES.get(source, 0) < DECLARED_SOURCES.get(self.dtype_source, 0):
            return self
        recounted = self.size_source == "tensor" and _item_size(dtype) != _item_size(self.dtype)
        return (self._without_view() if recounted else self)._replace(dtype=dtype, dtype_source=source)

    def with_size(self, size: int | None, source: str) -> Tensor:
        if size is None:
            return self
        no_longer_fits = self.size_source == "tensor" and size != self.size
        return (self._without_view() if no_longer_fits else self)._replace(size=size, size_source=source)

    def with_view(self, dtype: str, shape: Shape, strides: Shape | None, role: str | None = None) -> Tensor:
        """With a framework's tensor that starts at the pointer. No stride may be negative."""
        if strides is not None and _is_row_major(shape, strides):
            strides = None
        size = elements_spanned(shape, strides) * dtypes.item_size(dtype)
        view = Tensor(size, "tensor", dtype, "tensor", shape, strides, role)
        return view.with_dtype(self.dtype, self.dtype_source) if self.dtype_source in DECLARED_SOURCES else view

    def _without_view(self) -> Tensor:
        return self._replace(shape=None, strides=None)


def _is_row_major(shape: Shape, strides: Shape) -> bool:
    steps = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return 0 in shape or all(n == 1 or stride == step for n, stride, step in zip(shape, strides, steps, strict=True))


def _item_size(dtype: str | None) -> int | None:
    return dtypes.item_size(dtype) if dtype else None


#: Adds what it knows to the answer so far. None says that the word is no pointer after all.
Source = Callable[["Tensors", PointerArgument, Tensor], Tensor | None]


class DeclaredTensor(Protocol):
    @property
    def dtype(self) -> str | None: ...

    @property
    def size(self) -> Expression | None: ...

    @property
    def shape(self) -> tuple[Expression, ...] | None: ...


class Declared(Protocol):
    """What the user says of a kernel."""

    @property
    def symbols(self) -> Mapping[str, int]: ...

    def argument(self, position: int | None, name: str | None, inner: str = "") -> DeclaredTensor: ...


class Tensors:
    """The chain is the parameter's type, then `sources` in order, then the user's declarations.

    `read_tiling` may wait for the device, so it is called only if some answer depends on the tiling data.
    """

    def __init__(
        self,
        launch: LaunchDescription,
        sources: Sequence[Source],
        declared: Declared,
        read_tiling: Callable[[], Tiling | None],
        warn: Callable[[str, object], None],
    ) -> None:
        self.launch = launch
        self.warn = warn  # takes a message and its kind, and says each kind once
        self._sources = (_from_type, *sources)
        self._declared = declared
        self._read_tiling = read_tiling
        self._evaluating: list[Expression] = []

    @cached_property
    def tiling(self) -> Tiling | None:
        return self._read_tiling()

    def behind(self, pointer: PointerArgument) -> Tensor | None:
        tensor = Tensor(pointer.room)
        for source in (*self._sources, Tensors._from_user):
            if (answer := source(self, pointer, tensor)) is None:
                return None
            if not 0 <= answer.size <= pointer.room or min(answer.shape or (0,)) < 0:
                self._warn_of_misfit(pointer, answer)
                answer = tensor.with_dtype(answer.dtype, answer.dtype_source)
            tensor = answer
        return tensor

    def evaluate(self, expression: Expression) -> int:
        if expression in self._evaluating:
            raise InputError(f"the expression {str(expression)!r} depends on its own value")
        self._evaluating.append(expression)
        try:
            return expression.evaluate(scope(self.launch, lambda: self.tiling, self._declared.symbols, self._shape))
        finally:
            self._evaluating.pop()

    def _shape(self, slot: Slot) -> Shape | None:
        """Without the sizes, which may be what is being worked out from it."""
        pointer = PointerArgument(slot, slot.offset, int.from_bytes(self.launch.raw(slot), "little"), 0)
        if (lengths := self._declaration(pointer).shape) is not None:
            return tuple(map(self.evaluate, lengths))
        tensor = Tensor(0)
        for source in self._sources:
            tensor = source(self, pointer, tensor) or tensor
        return tensor.shape

    def _declaration(self, pointer: PointerArgument) -> DeclaredTensor:
        slot, declared = pointer.slot, self.launch.declared
        return self._declared.argument(declared.index(slot) if slot in declared else None, slot.name, pointer.inner)

    def _from_user(self, pointer: PointerArgument, tensor: Tensor) -> Tensor:
        given = self._declaration(pointer)
        if pointer.inner:  # a whole parameter's dtype is its slot's already
            tensor = tensor.with_dtype(given.dtype, "configuration")
        if given.shape is not None:
            shape = tuple(map(self.evaluate, given.shape))
            size = math.prod(shape) * dtypes.item_size(tensor.dtype) if tensor.dtype else None
            tensor = tensor.with_size(size, "shape")._replace(shape=shape, strides=None)
        return tensor if given.size is None else tensor.with_size(self.evaluate(given.size), "expression")

    def _warn_of_misfit(self, pointer: PointerArgument, tensor: Tensor) -> None:
        name = next((name for name, slot in labelled(self.launch.slots) if slot == pointer.slot), pointer.slot.name)
        self.warn(
            f"by its {tensor.size_source.replace('_', ' ')}, {name}{pointer.inner} has {tensor.size:,} bytes, but its "
            f"allocation ends after {pointer.room:,}, so that size is not used",
            ("size", pointer.offset),
        )


def _from_type(tensors: Tensors, pointer: PointerArgument, tensor: Tensor) -> Tensor | None:
    slot = pointer.slot
    if pointer.offset is None:
        return tensor
    inside = pointer.offset - slot.offset
    if slot.is_pointer or inside >= slot.size or (slot.is_pointer is None and not pointer.inner):
        return tensor.with_dtype(slot.dtype, slot.dtype_source)
    if inside + WORD > slot.size:
        return None
    if slot.layout:
        from interpose.datatypes.layouts import may_hold_address

        if not may_hold_address(slot.layout, inside):
            return None
    return tensor.with_dtype(*slot.pointee(inside))


def inner_name(slot: Slot, offset: int) -> str:
    """The `inner` of a pointer that stands at an offset of the argument block, within a slot."""
    return "" if slot.size == WORD and slot.layout is None else f"+{offset - slot.offset}"
