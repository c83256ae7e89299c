"""What the agent keeps of captured launches that hooks watch. The shim knows which graph holds which."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from interpose.agent.kernel_state import KernelState
from interpose.agent.process import Process
from interpose.agent.scratch import Lease, free
from interpose.model.record import ArgumentBlock
from interpose.runtimes.runtime import runtime_named
from interpose.runtimes.shim import NEVER_WANTED, Call, GraphChange, Upcall

if TYPE_CHECKING:
    from interpose.frameworks.framework import LaunchFacts
    from interpose.model.tensors import Source
    from interpose.runtimes.editor import Edits
    from interpose.runtimes.graphs import GraphStepper


class Change(NamedTuple):
    """A captured launch as one hook left it."""

    edits: Edits | None
    scratch: tuple[tuple[int, int], ...]
    leases: tuple[Lease, ...]  # those that this hook took


@dataclass(frozen=True, eq=False)
class Member:
    """What is left of a captured launch. Only `changes` and what follows them show what hooks made of it."""

    state: KernelState
    data: bytes  # its record
    call: Call
    arguments: ArgumentBlock | None  # None if they lie on the device
    facts: LaunchFacts
    sources: list[Source]
    notes: dict[Any, Any]
    changes: Mapping[int, Change]  # by the id of the hook
    result: Change


class Graphs:
    def __init__(self, process: Process) -> None:
        self._process = process
        self.members: dict[int, Member] = {}  # by launch index
        self._steppers: dict[str, GraphStepper] = {}

    def stepper(self, runtime: str) -> GraphStepper:
        if runtime not in self._steppers:
            self._steppers.setdefault(runtime, runtime_named(runtime).graph_stepper(self._process.adapter(runtime)))
        return self._steppers[runtime]

    def add(self, index: int, member: Member) -> None:
        self.members[index] = member
        self.release_unused()

    def change(self, upcall: Upcall) -> None:
        call = upcall.call.contents
        entry = self._process.shim.entry_of(call)
        if entry.variety == GraphChange.READ_NODE:
            # Set again, a swapped-in kernel would be taken for the application's, and might lack its last argument.
            member = self.members.get(upcall.ordinal)
            if member and member.result.edits and member.result.edits.replacement:
                self._process.adapter(entry.runtime).show_function(call.node_params, member.call.function)
        elif self._process.opens_graphs or entry.variety != GraphChange.BEGIN_GROUP:  # which would add a pause
            self.stepper(entry.runtime).follow(entry, upcall)
        upcall.missed_change = False
        self.release_unused()

    def release_unused(self) -> None:
        while (index := self._process.shim.agent.take_released_kernel()) != NEVER_WANTED:
            if member := self.members.pop(index, None):
                free(member.result.leases)
