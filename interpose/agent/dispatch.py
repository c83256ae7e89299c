"""Answers the shim's question at a kernel's or a graph's first launch."""

from __future__ import annotations

import ctypes
import os
from functools import partial
from pathlib import Path

from interpose import binaries
from interpose.agent.code import Code, kernel_of
from interpose.agent.events import SYNC, Resume
from interpose.agent.graphs import Graph, Graphs, Member
from interpose.agent.kernel_state import Site, new_plan
from interpose.agent.launch_entry import entrance
from interpose.agent.process import Process
from interpose.binaries import Image
from interpose.errors import InputError, Refused
from interpose.model import record
from interpose.model.kernel import Kernel
from interpose.model.slots import WORD, Slot
from interpose.runtimes.adapter import Replacement
from interpose.runtimes.shim import NEVER_WANTED, Entry, Passing, Plan, Upcall

_GRAPH_BYTES_WITHOUT_TRACE = 64 << 20


class Dispatcher:
    def __init__(self, process: Process, code: Code) -> None:
        self._process = process
        self._code = code
        self.graphs = Graphs(process)
        self._sites: dict[tuple[str | None, ...], Site] = {}
        self._announced: dict[Site, dict[object, int]] = {}
        self._replacements: dict[object, Image] = {}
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
        site = self._site(entry.runtime, kernel, self._process.adapter(entry.runtime).target(upcall.device))
        if site.plan is None:
            plan = site.make_plan(entrance(self, site))
            site.plan = site.plan or plan  # another thread's may already be counting launches
            # Without a plan, the shim could not yet put the arguments together as it will from now on.
            if entry.variety == Passing.HANDLE and (shift := site.plan.sync_slot_size):
                patches = tuple((slot + shift, data + shift) for slot, data in block.patches)
                block = block._replace(data=bytes(WORD) + block.data, patches=patches)
            elif site.parameters_size and (entry.runtime == "hip" or not block.data):
                block = record.ArgumentBlock(bytes(site.parameters_size))
            slots = site.slots(block, entry, lambda: upcall)
            if entry.runtime == "hip" and site.parameters_size:
                site.fixed_args = [slot for slot in slots if not slot.hidden]
            self.announce_once(site, slots)
        return site.plan

    def _site(self, runtime: str, kernel: Kernel, target: str | None) -> Site:
        key = (runtime, kernel.code_hash or kernel.library, kernel.symbol)
        return self._sites.get(key) or self._sites.setdefault(key, Site(self._process, runtime, kernel, target))

    def announce_once(self, site: Site, slots: tuple[Slot, ...], *, by_hook: bool = False) -> int:
        """The number under which the run knows the kernel with these slots, which an appended pointer changes."""
        numbers, shape = self._announced.setdefault(site, {}), tuple((slot.offset, slot.kind) for slot in slots)
        if shape not in numbers:
            numbers[shape] = next(self._process.ids) if numbers else site.id
            site.announce(numbers[shape], slots, by_hook)
        return numbers[shape]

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

    def replacement_image(self, code: str | os.PathLike[str] | bytes, runtime: str, device: int) -> Image:
        """A file is read again when it changes, so that a kernel can be rebuilt while the application runs."""
        adapter = self._process.adapter(runtime)
        target = adapter.target(device)
        name = "the given code" if isinstance(code, bytes) else os.fspath(code)
        try:
            key = (code if isinstance(code, bytes) else (name, os.stat(name).st_mtime_ns), runtime, target)
            if key not in self._replacements:
                data, path = (code, None) if isinstance(code, bytes) else (Path(name).read_bytes(), name)
                binary = binaries.parse(data, path)
                if binary.runtime != runtime:
                    raise InputError(f"it is {binary.runtime.upper()} code")
                self._replacements[key] = adapter.choose_image(binary, target)
        except (InputError, OSError) as error:
            raise Refused(f"cannot swap in {name}: {error}") from None
        return self._replacements[key]

    def site_of_replacement(self, original: Site, replacement: Replacement) -> Site:
        return self._site(original.runtime, kernel_of(replacement.image, replacement.code, None), original.target)
