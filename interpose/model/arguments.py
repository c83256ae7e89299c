"""A launch's parameters, to read and to assign. The classes have no __init__, which would double a read's cost."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex, overload

from interpose.datatypes import dtypes
from interpose.errors import InputError, Unavailable

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from interpose.model.memory import Buffer
    from interpose.model.record import ArgumentBlock
    from interpose.model.slots import Slot

_from_bytes = int.from_bytes


class Owner(Protocol):
    @property
    def argument_block(self) -> ArgumentBlock: ...

    def _raw(self, slot: Slot) -> bytes: ...

    def _label(self, slot: Slot) -> str: ...

    def _assign(self, offset: int, raw: bytes) -> None: ...

    def _buffers(self, slot: Slot) -> tuple[Buffer, ...]: ...


class Argument:
    """One parameter. `slot` holds all that is known about it."""

    __slots__ = ("_owner", "slot")

    _owner: Owner
    slot: Slot

    @property
    def offset(self) -> int:
        return self.slot.offset

    @property
    def size(self) -> int:
        return self.slot.size

    @property
    def name(self) -> str | None:
        return self.slot.name

    @property
    def label(self) -> str:
        """What reports call it: its name or, failing that, its position, as in arg2."""
        return self._owner._label(self.slot)

    @property
    def raw(self) -> bytes:
        return self._owner._raw(self.slot)

    @raw.setter
    def raw(self, raw: bytes) -> None:
        raw = bytes(memoryview(raw))
        if len(raw) != self.size:
            raise InputError(f"the argument at offset {self.offset} takes {self.size} bytes, not {len(raw)}")
        self._owner._assign(self.offset, raw)

    @property
    def value(self) -> int:
        """The bytes as an unsigned integer."""
        return _from_bytes(self._owner._raw(self.slot), "little")

    @value.setter
    def value(self, value: int) -> None:
        if not hasattr(value, "__index__"):
            raise InputError(f"value takes an integer, not {value!r}: assign to typed or raw instead")
        try:
            self.raw = int(value).to_bytes(self.size, "little", signed=value < 0)
        except OverflowError:
            raise InputError(f"{value} does not fit the {self.size} bytes at offset {self.offset}") from None

    @property
    def typed(self) -> Any:
        """A number for a scalar, a dict for a declared struct, bytes for another, else `value`."""
        return self.slot.typed(self.raw)

    @typed.setter
    def typed(self, value: Any) -> None:
        if self.slot.dtype and self.slot.is_pointer is False:
            self.raw = dtypes.encode_scalar(value, self.slot.dtype)
        elif hasattr(value, "__index__"):
            self.value = value
        else:
            raise InputError(f"the type at offset {self.offset} is unknown: give a signature, or assign to raw")

    @property
    def host_data(self) -> bytes | None:
        """CANN: the host input or tiling data that the runtime will point this slot to."""
        return self._owner.argument_block.data_behind(self.offset)

    @host_data.setter
    def host_data(self, data: bytes) -> None:
        data, old = bytes(memoryview(data)), self.host_data
        if old is None or len(data) > len(old):
            raise InputError(f"the argument at offset {self.offset} has room for {len(old or '')} bytes of host data")
        self._owner._assign(dict(self._owner.argument_block.patches)[self.offset], data)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        """The device memory that this argument points to, also from inside a struct or a tensor list."""
        return self._owner._buffers(self.slot)

    def array(self, dtype: Any = None, count: int | None = None) -> NDArray[Any]:
        return self._only_buffer().array(dtype, count)

    def write(self, data: Any, offset: int = 0) -> None:
        self._only_buffer().write(data, offset)

    def _only_buffer(self) -> Buffer:
        buffers = self.buffers
        if len(buffers) > 1:
            raise InputError(f"the argument at offset {self.offset} has {len(buffers)} buffers: pick one of .buffers")
        if not buffers:
            raise Unavailable(f"the argument at offset {self.offset} ({self.value:#x}) points to no device memory")
        return buffers[0]

    def __repr__(self) -> str:
        return f"Argument(offset={self.offset}, size={self.size}, name={self.name!r}, raw={self.raw.hex()})"


class Arguments(Sequence[Argument]):
    __slots__ = ("_owner", "_slots")

    _owner: Owner
    _slots: Sequence[Slot]

    @classmethod
    def of(cls, owner: Owner, slots: Sequence[Slot]) -> Arguments:
        arguments = cls()
        arguments._owner, arguments._slots = owner, slots
        return arguments

    def __len__(self) -> int:
        return len(self._slots)

    def __iter__(self) -> Iterator[Argument]:
        return map(self.__getitem__, range(len(self)))

    @overload
    def __getitem__(self, key: SupportsIndex | str) -> Argument: ...

    @overload
    def __getitem__(self, key: slice) -> Arguments: ...

    def __getitem__(self, key: SupportsIndex | str | slice) -> Argument | Arguments:
        if not isinstance(key, int):
            if isinstance(key, slice):
                return Arguments.of(self._owner, self._slots[key])
            return self[operator.index(key)] if hasattr(key, "__index__") else self._named(key)
        argument = Argument()
        argument._owner = self._owner
        try:
            argument.slot = self._slots[key]
        except IndexError:
            raise IndexError(f"there is no argument {key}: this launch has {len(self)}") from None
        return argument

    def _named(self, key: str) -> Argument:
        for position, slot in enumerate(self._slots):
            if key == (slot.kind if slot.hidden else slot.name):
                return self[position]
        raise KeyError(f"no argument is named {key!r}: a signature in [[kernel]] gives names")

    def __repr__(self) -> str:
        return repr(list(self))
