"""Finds two operations that touch the same bytes, one of them writing, with nothing to order them. It never waits."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import interpose
from interpose import GraphLaunch, InputError, Launch, Region, Stream
from interpose.checks.races_accesses import Access, Mode, Work, WorkCache, regions_of
from interpose.checks.races_order import Clock, History, Moment, Order, Timeline

# Kernels that wait for one another through memory: those of RCCL, MSCCL, rocSHMEM, vLLM's all-reduce, and HCCL.
_COLLECTIVES = (
    *("nccl*Kernel*", "rccl*", "msccl*", "*rocshmem*", "*cross_device_reduce*"),
    *("aiv_all_*", "aiv_reduce_scatter*", "aiv_broadcast*", "[Hh]ccl*", "RunAicpu*", "MoeDistribute*"),
)
_UNKNOWN_BYTES = "copies and fills whose bytes races could not check"
_MOST_WARNINGS = 10
_MOST_ADDRESSES = 1 << 14


class _Done(NamedTuple):
    """One operation."""

    work: Work
    is_own: bool  # or else `work` is of an earlier one on the same memory, with its own tensors and callers
    launch: int | None = None  # its index
    arguments: bytes = b""
    graph: int | None = None

    @property
    def subject(self) -> str:
        name = self.work.name if self.launch is None else f"launch #{self.launch} of {self.work.name}"
        graph = "" if self.graph is None else f"in graph launch #{self.graph}"
        notes = ", ".join(filter(None, (self.work.origin * self.is_own, graph)))
        return f"{name} ({notes})" if notes else name

    def deed(self, access: Access) -> str:
        return f"{access.mode.verb} {access.name}" + f" ({access.tensor})" * bool(access.tensor and self.is_own)


class _Conflict(NamedTuple):
    access: Access
    earlier_moment: Moment
    earlier: _Done
    earlier_access: Access


class Races:
    def __init__(self, options: interpose.Options) -> None:
        options.allow("exclude", "exact_stacks")
        excluded = options.get("exclude", [])
        excluded = [excluded] if isinstance(excluded, str) else excluded
        if not isinstance(excluded, list) or not all(isinstance(glob, str) for glob in excluded):
            raise InputError(f'option exclude is a list of kernel names, such as ["ring_*"], not {excluded!r}')
        self._work_cache = WorkCache(
            (*_COLLECTIVES, *excluded), exact_stacks=options.switch("exact_stacks", default=False)
        )
        self._order = Order()
        self._history: History[tuple[_Done, Access]] = History()
        self._timelines: defaultdict[Stream, Timeline] = defaultdict(Timeline)
        self._recorded: dict[int, Clock] = {}
        self._shared: set[int] = set()  # pointers to buffers of which each launch seems to take its own part
        self._block_times: dict[int, int] = {}  # by address: when a framework's pool last handed it out
        self._said: set[Hashable] = set()
        self._warnings: Counter[str] = Counter()

    def on_block(self, call: interpose.AllocationCall) -> None:
        if len(self._block_times) > _MOST_ADDRESSES:
            self._block_times.clear()
        if call.allocation:
            self._block_times[call.allocation.address] = self._order.now

    def on_operation(self, operation: interpose.Operation) -> None:
        event, steps = operation
        for kind, stream, target, regions in steps:
            timeline = None if stream is None else self._timelines[stream]
            if kind == "run":
                self._run(event, stream, timeline, regions)
            elif kind == "wait":
                if isinstance(target, int):
                    self._order.wait(timeline, self._recorded.get(target, {}))
                elif target and target in self._timelines:
                    self._order.wait(timeline, self._order.record(self._timelines[target]))
            elif kind == "record" and timeline and isinstance(target, int):
                self._recorded[target] = self._order.record(timeline)
            elif kind == "unknown":
                self._order.wait_for_unknown(timeline, event.call)
            elif kind == "signal" and timeline:
                self._order.signal(timeline, event.call)
            elif isinstance(target, int):
                self._recorded.pop(target, None)
            elif target and target in self._timelines:
                self._order.end(self._timelines.pop(target))

    def _run(self, event: Any, stream: Stream | None, timeline: Timeline | None, regions: Sequence[Region]) -> None:
        if regions:
            self._run_on_regions(event, stream, timeline, regions)
        elif isinstance(event, Launch):
            self._run_kernel(event, stream, timeline, None)
        elif isinstance(event, GraphLaunch) and timeline:
            self._run_graph(event, stream, timeline)
        else:
            event.count(_UNKNOWN_BYTES)
        if self._history.lost:
            event.count("unfinished accesses that races had to forget", self._history.lost)
            self._history.lost = 0

    def _run_graph(self, graph: GraphLaunch, stream: Stream | None, timeline: Timeline) -> None:
        launches, nodes = graph.launches, graph.nodes
        if nodes is None:
            graph.count("graph launches of which races checked only the kernels, and not against each other")
            for launch in launches:
                self._run_kernel(launch, stream, timeline, graph.index)
            return
        for branch, node in zip(self._order.branch_out(timeline, [node.after for node in nodes]), nodes, strict=True):
            if node.kernel is not None:
                self._run_kernel(launches[node.kernel], stream, branch, graph.index)
            elif node.kind in ("copy", "fill"):
                if regions := regions_of(node.writes, node.reads, graph.memory):
                    work = self._work_cache.of_call(graph, f"a {node.kind} node", stream, regions)
                    self._touch(graph, _Done(*work, graph=graph.index), self._order.run(branch))
                else:
                    graph.count(_UNKNOWN_BYTES)
            elif node.kind != "empty":
                self._order.wait_for_unknown(branch, cause := f"a graph's {node.kind} node")
                self._order.signal(branch, cause)

    def _run_kernel(self, launch: Launch, stream: Stream | None, timeline: Timeline | None, graph: int | None) -> None:
        arguments = launch.argument_block.data
        work, is_own = self._work_cache.of_launch(launch, stream, arguments)
        if work.is_excluded:
            self._order.wait_for_unknown(timeline, f"the kernel {work.name}")
            launch.count("launches that races left out, since they talk across streams")
        self._touch(launch, _Done(work, is_own, launch.index, arguments, graph), self._order.run(timeline))

    def _run_on_regions(
        self, event: Any, stream: Stream | None, timeline: Timeline | None, regions: Sequence[Region]
    ) -> None:
        moment, (_, access, start, size, _) = self._order.run(timeline), regions[0]
        if access != "free":
            self._touch(event, _Done(*self._work_cache.of_call(event, event.call, stream, regions)), moment)
            return
        if self._history.unordered(moment, start, start + size, writes=True):  # else the call stack is not needed
            self._touch(event, _Done(*self._work_cache.of_call(event, event.call, stream, regions)), moment)
        self._history.forget(start, start + size)
        self._work_cache.forget()
        self._shared -= {address for address in self._shared if 0 <= address - start < size}

    def _touch(self, event: Any, done: _Done, moment: Moment) -> None:
        history, conflicts = self._history, []
        for access in done.work.accesses:
            start, end, writes = access.start, access.end, access.mode > 0
            if found := history.unordered(moment, start, end, writes):
                conflicts += [_Conflict(access, when, *what) for when, what in found]
            if done.work.stream:  # what the host does is over when its call returns
                history.add(moment, start, end, writes, access.kind, (done, access))
        if conflicts:
            self._judge(event, done, moment, conflicts)

    def _judge(self, event: Any, done: _Done, moment: Moment, conflicts: list[_Conflict]) -> None:
        """Two operations get one finding, on the surest of their conflicts."""
        for conflict in conflicts:
            self._note_sharing(done, conflict)
        doubts = [(self._doubt(moment, conflict), conflict) for conflict in conflicts]
        doubts.sort(key=lambda each: (each[0] is not None, -max(each[1].access.mode, each[1].earlier_access.mode)))
        judged = set()
        for doubt, conflict in doubts:
            if conflict.earlier_moment.time in judged:
                continue
            judged.add(conflict.earlier_moment.time)
            sides = (conflict.access.kind, done.work.stack), (conflict.earlier_access.kind, conflict.earlier.work.stack)
            pair = (frozenset(sides), doubt is None)
            is_first = pair not in self._said
            self._said.add(pair)
            if doubt is not None:
                event.count("pairs of operations for which races had to say unknown")
                self._warnings[doubt] += is_first
                if is_first and self._warnings[doubt] <= _MOST_WARNINGS:
                    event.warn(f"races: unknown: {done.subject} {_both(done, conflict)}; {doubt}")
            elif is_first:
                _report(event, done, conflict, self._reuse(event, conflict))
            else:
                event.count("repeats of findings of races")

    def _reuse(self, event: Any, conflict: _Conflict) -> list[str]:
        """A line on whether a framework's pool has given the memory to a new tensor since the earlier operation."""
        access = conflict.access
        if block := event.memory.find_block(max(access.start, conflict.earlier_access.start)):
            is_new = self._block_times.get(block.address, 0) >= conflict.earlier_moment.time
            return [f"the pool gave this memory to {block.label}: the old tensor lacks record_stream"] * is_new
        may_be_new = bool(access.tensor and conflict.earlier_access.tensor) and access.mode >= Mode.MAY_WRITE
        return ["if the pool gave this memory to a new tensor, the old one lacks record_stream"] * may_be_new

    def _note_sharing(self, done: _Done, conflict: _Conflict) -> None:
        """Many programs give each stream the same pointers with another offset."""
        earlier, work = conflict.earlier, done.work
        is_same_argument = conflict.access[:4] == conflict.earlier_access[:4] and conflict.access.may_be_part
        if is_same_argument and work.integers(done.arguments) != work.integers(earlier.arguments):
            if len(self._shared) > _MOST_ADDRESSES:
                self._shared.clear()
            self._shared |= {access.start for access in set(work.accesses) & set(earlier.work.accesses)}

    def _doubt(self, moment: Moment, conflict: _Conflict) -> str | None:
        if cause := self._order.doubt(conflict.earlier_moment, moment):
            return f"{cause} may order them in a way that cannot be followed"
        first, second = conflict.access, conflict.earlier_access
        if first.may_be_padding or second.may_be_padding:
            return "a pointer in a struct may be padding or unused, so declare the struct in [[kernel]]"
        if max(first.mode, second.mode) < Mode.MAY_WRITE:
            return "nothing says that either writes, so mark inputs as const, in the source or in [[kernel]]"
        for one, other in (first, second), (second, first):
            covers_all = other.start <= one.start and other.end >= one.allocation.end
            if one.start in self._shared and one.may_be_part and not covers_all:
                return "one kernel gets this pointer on several streams with other numbers: each may use its own part"
        return None


def _both(done: _Done, conflict: _Conflict) -> str:
    access, _, earlier, other = conflict
    streams = (done.work.stream, earlier.work.stream)
    form = "{0.label} of device {0.device}" if len({each.device for each in streams if each}) > 1 else "{0.label}"
    here, there = (form.format(each) if each else "the host" for each in streams)
    start, end, allocation = max(access.start, other.start), min(access.end, other.end), access.allocation
    offset = start - allocation.address
    place = f"bytes {offset:,} to {offset + end - start - 1:,}" if end - start > 1 else f"offset {offset:,}"
    return (
        f"on {here} {done.deed(access)}, and {earlier.subject} on {there} {earlier.deed(other)}; "
        f"they meet at {place} of {allocation.label}"
    )


def _report(event: Any, done: _Done, conflict: _Conflict, remarks: list[str]) -> None:
    first, second = conflict.earlier.work.stream, done.work.stream
    assert first
    record, wait, synchronize = first.calls
    if done.graph is not None and done.graph == conflict.earlier.graph:
        fix = f"add an edge, or capture {record} after the earlier one and {wait}"
    elif second:
        fix = f"call {record}(event, {first.handle:#x}) after the earlier one, and {wait}({second.handle:#x}, event)"
    else:
        fix = f"call {synchronize}({first.handle:#x})"
    lines = [_both(done, conflict), f"nothing orders them: {fix} before this one", *remarks]
    if done.graph is not None:
        lines[0] = f"{done.work.name if done.launch is None else f'in graph launch #{done.graph},'} {lines[0]}"
    if not conflict.earlier.is_own:
        lines.append("the earlier one is a repeat on the same memory, and its call stack is that of an earlier time")
    event.report("\n".join(lines), earlier_stack=conflict.earlier.work.stack)


def setup(options: interpose.Options) -> None:
    races = Races(options)
    interpose.on_operation(races.on_operation)
    interpose.on_block(races.on_block)
