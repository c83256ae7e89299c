"""A graph on its way to the runtime. If hooks want some of its kernels, we run it from one of those to the next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from interpose.agent.events import SYNC, Resume
from interpose.agent.graph_kernel import GraphEvent, ListedKernel, RunningKernel
from interpose.agent.graphs import Member
from interpose.agent.launch import Tables
from interpose.agent.process import Process
from interpose.caching import cached_property
from interpose.errors import Unavailable
from interpose.model import record
from interpose.model.graph_node import GraphNode
from interpose.model.launch import Launch
from interpose.runtimes.graphs import SteppedLaunch
from interpose.runtimes.shim import GraphReference


class _Wanted(NamedTuple):
    member: Member
    ordinal: int


class LiveGraphLaunch(GraphEvent):
    def __init__(self, process: Process, tables: Tables, address: int, data: bytes) -> None:
        self._process, self._tables, self._address, self._data = process, tables, address, data
        upcall, members = self._upcall, tables.graphs.members
        steps = [(step, member) for step in upcall.steps[: upcall.step_count] if (member := members.get(step.index))]
        self._members = [member for _, member in steps]
        self._wanted = {
            step.position: _Wanted(member, step.ordinal)
            for step, member in steps
            if step.is_wanted and member.state.may_want_in_graph(step.ordinal)
        }
        self._spanning: list[RunningKernel] = []

    @property
    def _subject(self) -> str:
        return f"graph launch #{self.index}"

    @property
    def _identity(self) -> dict[str, Any]:
        return {"launch": self.index, "kernel": None}

    @cached_property
    def _launches(self) -> list[ListedKernel]:
        return [ListedKernel(self, member) for member in self._members]

    @property
    def launches(self) -> Sequence[Launch]:
        return tuple(self._launches)

    @cached_property
    def nodes(self) -> Sequence[GraphNode] | None:
        return None if self._upcall.missed_change else self._tables.graphs.stepper(self.runtime).nodes(self._upcall)

    def enter(self) -> Resume:
        try:
            self.run_hooks([SYNC] * self._process.config.sync + self._process.hooks["on_graph_launch"])
            self._hook = None
            stepped = self._prepare() if self._wanted else None
            self._span(stepped.stops if stepped else ())
            if stepped:
                self._run(stepped)
        except BaseException as error:
            self._failed(error)
        return self.resume

    def _prepare(self) -> SteppedLaunch | None:
        try:
            if self._upcall.missed_change:
                raise Unavailable("a change to it could not be followed")
            return self._tables.graphs.stepper(self.runtime).prepare(self._upcall, list(self._wanted), self.wait)
        except Unavailable as error:
            self.warn(f"hooks see the memory before and after a whole graph, and not at its kernels: {error}")
            return None

    def _span(self, stops: Sequence[int]) -> None:
        for position in sorted(self._wanted.keys() - set(stops)):
            member, ordinal = self._wanted[position]
            self._spanning.append(kernel := RunningKernel(self, member, None))
            kernel.run_selected(ordinal)
            self.count("kernels whose hooks spanned a whole graph")

    def _run(self, stepped: SteppedLaunch) -> None:
        upcall, left = self._upcall, len(stepped.stops)
        try:
            stepped.begin()
            upcall.skip = True  # not sooner: if we cannot begin, the application's own call must run the graph
            for position in stepped.stops:
                stepped.run_up_to(position)
                if stepped.status:
                    break
                left -= 1
                if not self._run_kernel(stepped, position):
                    break
        finally:
            try:
                stepped.finish()
            finally:
                upcall.status = stepped.status
                if left:
                    self.count("kernels that hooks did not see, since their graph failed or stalled before them", left)

    def _run_kernel(self, stepped: SteppedLaunch, position: int) -> bool:
        """Whether the device still answers."""
        member, ordinal = self._wanted[position]
        kernel = RunningKernel(self, member, stepped)
        logged = GraphReference.from_address(self._upcall.record + record.LAUNCH.size)
        kernel.run_selected(ordinal)
        failed_before = kernel.has_failed
        logged.running = 0 if failed_before else kernel.index + 1
        try:
            kernel.run(stepped, position)
        finally:
            kernel.end(stepped.status)
        if not kernel.has_failed:
            logged.running = 0
        return not (failed_before or kernel.has_failed)

    def _before_resuming(self) -> None:
        for kernel in self._spanning:
            kernel.end(self._upcall.status)

    def _after_hooks(self) -> None:
        for launch in vars(self).get("_launches", ()):
            launch._finish_dump()
        self._tables.graphs.release_unused()
