"""One kernel of one process: what is known of its arguments, and which of its launches each hook wants."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from interpose.agent.loading import Hook
from interpose.agent.process import Process
from interpose.config.declarations import Declarations
from interpose.model.description import slot_layout
from interpose.model.kernel import Kernel
from interpose.model.record import ArgumentBlock
from interpose.model.slots import WORD, Slot
from interpose.runtimes.runtime import runtime_named
from interpose.runtimes.shim import NEVER_WANTED, Entry, Plan, Upcall

if TYPE_CHECKING:
    from interpose.model.launch import Launch

_plans: list[Plan] = []  # the shim may use one at any time


def new_plan(number: int, enter: Callable[[int, bytes], object], next_wanted: int) -> Plan:
    _plans.append(plan := Plan(kernel=number, enter=enter, next_wanted=next_wanted))
    return plan


class Selection:
    """One hook's progress through one kernel's launches. The shim's count serves unless Python has to decide."""

    def __init__(self, hook: Hook, *, counted_by_shim: bool) -> None:
        self.hook = hook
        selectors = hook.selectors
        self._when = selectors.when
        self._seen: set[object] | None = set() if selectors.unique else None
        self.first = selectors.skip or 0
        self.end = self.first + selectors.count if isinstance(selectors.count, int) else NEVER_WANTED
        self._accepts_origin = selectors.accepts_origin if selectors.operator or selectors.module else None
        python_decides = self._when is not None or self._seen is not None or self._accepts_origin
        self._passed = itertools.count() if python_decides or not counted_by_shim else None
        self._exhausted = False

    @property
    def takes_all(self) -> bool:
        return self._passed is None and self.first == 0 and self.end == NEVER_WANTED

    def wants(self, launch: Launch, ordinal: int) -> bool:
        if self._passed is None:
            return self.first <= ordinal < self.end
        if self._exhausted or (self._accepts_origin and not self._accepts_origin(launch.operator, launch.module)):
            return False
        if self._when is not None and not launch.evaluate(self._when):
            return False
        if self._seen is not None:
            geometry = (launch.work_items or launch.grid, launch.block, launch.shared_memory)
            identity = hash((*geometry, *launch.attributes.items(), launch.tiling_data))
            if identity in self._seen:
                return False
            self._seen.add(identity)
        ordinal = next(self._passed)
        self._exhausted = ordinal + 1 >= self.end
        return self.first <= ordinal < self.end

    def may_want(self, ordinal: int) -> bool:
        return self.next_wanted(ordinal) <= ordinal

    def next_wanted(self, ordinal: int) -> int:
        """The first launch, from `ordinal` on, that Python must see."""
        if self._passed is not None:
            return NEVER_WANTED if self._exhausted else 0
        return NEVER_WANTED if ordinal >= self.end else self.first


def _is_counted_by_shim(hook: Hook) -> bool:
    """The shim's count takes in the kernels of graphs."""
    return hook.in_graphs or (not hook.selectors.skip and not isinstance(hook.selectors.count, int))


class KernelState:
    def __init__(self, process: Process, runtime: str, kernel: Kernel, target: str | None) -> None:
        self.process = process
        self.runtime = runtime
        self._conventions = runtime_named(runtime).conventions
        self.kernel = kernel
        self.target = target
        self.id = next(process.ids)
        names = kernel.names
        self.declarations = Declarations(process.config.kernels, names, kernel.code_hash)
        hooks = process.launch_hooks
        self._matching = [index for index, hook in enumerate(hooks) if hook.accepts_kernel(names, kernel.code_hash)]
        active = [hooks[index] for index in self._matching if hooks[index].accepts_rank(process.rank)]
        # A captured launch does not run, so it must not use up a hook's count.
        self.captured_selections = [Selection(hook, counted_by_shim=False) for hook in active]
        if process.config.sync:
            from interpose.agent.events import SYNC

            active.insert(0, SYNC)
        self.selections = [Selection(hook, counted_by_shim=_is_counted_by_shim(hook)) for hook in active]
        self.plan: Plan | None = None
        self.fixed_args: Sequence[Slot] = ()  # where the shim puts every launch's together by the plan
        self.args_by_shape: dict[object, Sequence[Slot]] = {}
        self._slots: dict[tuple[int, int], tuple[Slot, ...]] = {}

    def make_plan(self, enter: Callable[[int, bytes], object], exact_metadata: bool) -> Plan:
        plan = new_plan(self.id, enter, self.next_wanted(0))
        plan.keeps_captures = self._keeps_captures(plan)
        code = self.kernel.code
        if code and code.parameters is not None and (exact_metadata or code.has_parameter_table):
            places = [number for parameter in code.parameters for number in (parameter.offset, parameter.size)]
            plan.parameters = (ctypes.c_uint32 * (len(places) + 1))(*places)
            plan.parameter_count = len(code.parameters)
            plan.parameters_size = self.parameters_size
        plan.sync_slot_size = WORD if code and code.needs_sync_slot else 0
        return plan

    @property
    def parameters_size(self) -> int:
        parameters = self.kernel.code.parameters if self.kernel.code else None
        return max((parameter.offset + parameter.size for parameter in parameters or ()), default=0)

    def next_wanted(self, ordinal: int) -> int:
        return min((selection.next_wanted(ordinal) for selection in self.selections), default=NEVER_WANTED)

    def note_launch(self, ordinal: int | None) -> None:
        """Tell the shim what is still wanted. A captured launch has no ordinal."""
        if self.plan and ordinal is not None:
            self.plan.next_wanted = self.next_wanted(ordinal + 1)
        if self.plan:
            self.plan.keeps_captures = self._keeps_captures(self.plan)

    def _keeps_captures(self, plan: Plan) -> bool:
        is_wanted = self.may_stop_graphs(plan) or any(each.may_want(0) for each in self.captured_selections)
        return is_wanted or bool(self.process.hooks["on_graph_launch"])

    def may_stop_graphs(self, plan: Plan) -> bool:
        """Whether a hook may want this kernel in any later launch of a graph."""
        return any(each.hook.in_graphs and each.next_wanted(plan.launches) != NEVER_WANTED for each in self.selections)

    def may_want_in_graph(self, ordinal: int) -> bool:
        return any(each.hook.in_graphs and each.may_want(ordinal) for each in self.selections)

    def slots(self, block: ArgumentBlock, entry: Entry, upcall: Callable[[], Upcall]) -> tuple[Slot, ...]:
        """Without exact metadata, these can differ from one launch to the next."""
        end = min(block.parameters_end, len(block.data))
        if (key := (entry.variety, end)) not in self._slots:
            found = self.process.adapter(self.runtime).slots(self.kernel.code, block, entry, upcall())
            found = self.process.frameworks.slots(self.kernel, found)
            slots = slot_layout(found, block, self._conventions(entry.name), self.declarations)
            while self.declarations.problems:
                problem = self.declarations.problems.pop()
                if block.data:
                    self.process.journal.warn(f"[[kernel]] does not fit {self.kernel.label}: {problem}")
            self._slots[key] = slots
        return self._slots[key]

    def announce(self, number: int, slots: tuple[Slot, ...], by_hook: bool) -> None:
        kernel, layout, stored = self.kernel, self.declarations.tiling_layout, None
        try:
            stored = self.process.folder.store_code(kernel.image) if kernel.image else None
        except OSError as error:
            self.process.journal.storage_failed(error)
        self.process.journal.append(
            "kernel",
            id=number,
            runtime=self.runtime,
            **{
                name: getattr(kernel, name)
                for name in ("symbol", "name", "demangled", "code_hash", "library", "problem")
            },
            code=stored,
            target=self.target,
            tiling_key=None if kernel.tiling_key is None else f"{kernel.tiling_key:#x}",
            parameters=[slot.to_json() for slot in slots],
            tiling=layout and layout.to_json(),
            hooks=self._matching,
            by_hook=by_hook,
        )
