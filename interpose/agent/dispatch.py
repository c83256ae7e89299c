"""Answers the shim's question at a kernel's or a graph's first launch."""

from __future__ import annotations

import ctypes
from functools import partial

from interpose.agent.code import Code
from interpose.agent.events import SYNC, Resume
from interpose.agent.graphs import Graph, Graphs, Member
from interpose.agent.kernel_state import new_plan
from interpose.agent.kernels import Kernels
from interpose.agent.launch_entry import launch_entry
from interpose.agent.process import Process
from interpose.model import record
from interpose.model.slots import WORD
from interpose.runtimes.runtime import runtime_named
from interpose.runtimes.shim import NEVER_WANTED, Entry, Passing, Plan, Upcall

_GRAPH_BYTES_WITHOUT_TRACE = 64 << 20


class Dispatcher:
    def __init__(self, process: Process, code: Code) -> None:
        self._process = process
        self._code = code
        self.graphs = Graphs(process)
        self._kernels = Kernels(process)
        self._graph_bytes = 0

    def plan(self, upcall: Upcall, data: bytes) -> None:
        entry = self._process.shim.entry_of(upcall.call.contents)
        if entry.variety == Passing.GRAPH:
            plan = self._plan_graph(self.graphs[upcall.call.contents.launched_graph], entry.runtime)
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
            plan = state.make_plan(launch_entry(state, self._kernels, self.graphs), is_exact)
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

    def _plan_graph(self, graph: Graph, runtime: str) -> Plan:
        if graph.plan is None:
            process, members = self._process, graph.members
            watched = process.config.sync or process.hooks["on_graph_launch"]
            enter = partial(self._enter_graph, members) if watched else lambda address, data: None
            graph.plan = new_plan(next(process.ids), enter, 0 if watched else NEVER_WANTED)
            launches = [member.data.hex() for member in members]
            self._graph_bytes += sum(map(len, launches))
            if self._graph_bytes > _GRAPH_BYTES_WITHOUT_TRACE and not process.config.trace:
                process.journal.warn("graphs change so often that their kernels are no longer recorded; use --trace")
                launches = []
            process.journal.append("graph", id=graph.plan.kernel, runtime=runtime, launches=launches)
        return graph.plan

    def _enter_graph(self, members: list[Member], address: int, data: bytes) -> Resume:
        from interpose.agent.graph_launch import LiveGraphLaunch

        event = LiveGraphLaunch(self._process, members, address, data)
        event.run_hooks([SYNC] * self._process.config.sync + self._process.hooks["on_graph_launch"])
        return event.resume
