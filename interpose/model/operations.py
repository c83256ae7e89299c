"""What a runtime call does to the order of work, in terms that are the same for every vendor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from interpose.model.launch import Event
    from interpose.model.memory import Allocation


@dataclass(frozen=True, eq=False)
class Stream:
    """One object for each stream. A handle would not do: handles are reused, and 0 differs by device."""

    device: int
    handle: int
    label: str
    #: The runtime's calls that record an event, make a stream wait for one, and make the host wait for a stream.
    calls: tuple[str, str, str] = field(repr=False)


class Region(NamedTuple):
    """Bytes that a copy, a fill or a free is sure to touch."""

    name: str
    access: Literal["read", "write", "free"]
    address: int
    size: int
    allocation: Allocation


class Step(NamedTuple):
    """A `stream` of None is the host. An int as `target` is the handle of an event or a notify.

    run      the stream does the call's work, on `regions` or on what the kernels' arguments point to
    record   `target` now stands for the stream's work so far
    wait     the stream's later work follows what `target` stands for or, if that is a stream, its work so far
    unknown  the stream waits for something that cannot be followed
    signal   the end of the stream's work so far may be noticed in a way that cannot be followed
    forget   `target` is gone
    """

    kind: Literal["run", "record", "wait", "unknown", "signal", "forget"]
    stream: Stream | None
    target: Stream | int | None = None
    regions: tuple[Region, ...] = ()


class Operation(NamedTuple):
    """`event` is a `Launch`, a `GraphLaunch`, an `AllocationCall`, or for other calls what all of those share."""

    event: Event
    steps: Sequence[Step]
