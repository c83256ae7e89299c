"""Answers the shim's question at a kernel's first launch, and at the first launch of any graph."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING

from interpose.agent.code import Code
from interpose.agent.graphs import Graphs
from interpose.agent.kernel_state import KernelState, new_plan
from interpose.agent.kernels import Kernels
from interpose.agent.process import Process
from interpose.model import record
from interpose.model.slots import WORD
from interpose.runtimes.runtime import runtime_named
from interpose.runtimes.shim import NEVER_WANTED, Entry, Passing, Plan, Upcall

if TYPE_CHECKING:
    from interpose.agent.events import Resume


class Dispatcher:
    def __init__(self, process: Process, code: Code) -> None:
        self._process = process
        self._code = code
        self.graphs = Graphs(process)
        self._kernels = Kernels(process)
        self._graph_plans: dict[str, Plan] = {}  # by runtime

    def plan(self, upcall: Upcall, data: bytes) -> None:
        entry = self._process.shim.entry_of(upcall.call.contents)
        if entry.variety == Passing.GRAPH:
            plan = self._plan_graphs(entry.runtime)
        else:
            plan = self._plan_kernel(entry, upcall, record.decode(data).arguments)
        upcall.plan = ctypes.addressof(plan)

    def _plan_kernel(self, entry: Entry, upcall: Upcall, block: record.ArgumentBlock) -> Plan:
        kernel = self._code.kernel(self._process, entry, upcall)
        state = self._kernels.state_of(
            entry.runtime, kernel, self._process.adapter(entry.runtime).target(upcall.device)
        )
        if state.plan is None:
            is_exact = runtime_named(entry.runtime).conventions(entry.name).exact_metadata
            plan = state.make_plan(self._entry(state), is_exact)
            state.plan = state.plan or plan  # another thread's may already be counting launches
            # Without a plan, the shim could not yet put the arguments together as it will from now on.
            if entry.variety == Passing.HANDLE and (shift := state.plan.sync_slot_size):
                patches = tuple((slot + shift, data + shift) for slot, data in block.patches)
                block = block._replace(data=bytes(WORD) + block.data, patches=patches)
            elif state.parameters_size and (is_exact or not block.data):
                block = record.ArgumentBlock(bytes(state.parameters_size))
            slots = state.slots(block, entry, lambda: upcall)
            if is_exact and state.parameters_size:
                state.fixed_args = [slot for slot in slots if not slot.hidden]
            self._kernels.announce_once(state, slots)
        return state.plan

    def _entry(self, state: KernelState) -> Callable[[int, bytes], object]:
        if not (self._process.config.hooks or self._process.config.sync):  # so their code is never imported
            return _ignore
        from interpose.agent.launch_entry import launch_entry

        return launch_entry(state, self._kernels, self.graphs)

    def _plan_graphs(self, runtime: str) -> Plan:
        if runtime not in self._graph_plans:
            plan = new_plan(next(self._process.ids), _ignore, NEVER_WANTED)
            self._process.journal.append("graph", id=plan.kernel, runtime=runtime, launches=[])
            self._graph_plans[runtime] = plan
        return self._graph_plans[runtime]

    def launch_graph(self, upcall: Upcall, data: bytes) -> Resume:
        from interpose.agent.graph_launch import LiveGraphLaunch
        from interpose.agent.launch import Tables

        tables = Tables(self._kernels, self.graphs)
        return LiveGraphLaunch(self._process, tables, ctypes.addressof(upcall), data).enter()


def _ignore(address: int, data: bytes) -> None:
    pass
