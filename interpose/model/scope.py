"""The names that expressions take from a launch. Each is worked out only when it is asked for."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from interpose.model.description import LaunchDescription, Tiling
from interpose.model.slots import WORD, Slot

_TENSOR_ORDER = ("input", "output")


class Lazy(Mapping[Any, Any]):
    def __init__(self, values: Mapping[Any, Callable[[], Any]]) -> None:
        self._values = values

    def __getitem__(self, key: Any) -> Any:
        return self._values[key]()

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def scope(
    launch: LaunchDescription,
    tiling: Callable[[], Tiling | None],
    symbols: Mapping[str, int],
    shape: Callable[[Slot], Sequence[int] | None],
) -> Lazy:
    slots = launch.declared

    def arguments() -> dict[Any, Any]:
        by_position = {position: slot.typed(launch.raw(slot)) for position, slot in enumerate(slots)}
        by_name = {slot.name: by_position[position] for position, slot in enumerate(slots) if slot.name}
        return {**by_position, **{n - len(by_position): value for n, value in by_position.items()}, **by_name}

    def shapes() -> Lazy:
        with_roles = [slot for kind in _TENSOR_ORDER for slot in slots if slot.kind == kind]
        pointers = [slot for slot in slots if slot.is_pointer is not False and slot.size == WORD]
        return Lazy({n: lambda slot=slot: shape(slot) for n, slot in enumerate(with_roles or pointers)})

    return Lazy(
        {
            **{name: lambda value=value: value for name, value in symbols.items()},
            "blocks": lambda: math.prod(launch.geometry.grid),
            "grid": lambda: launch.geometry.grid,
            "block": lambda: launch.geometry.block,
            "args": arguments,
            "tiling": lambda: (found := tiling()) and found.values,
            "tiling_key": lambda: launch.kernel.tiling_key,
            "shapes": shapes,
        }
    )
