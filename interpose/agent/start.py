"""The shim's way in: it calls `start` once, and from then on the functions that are set here."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from interpose.agent import handoff
from interpose.agent.code import Code
from interpose.agent.dispatch import Dispatcher
from interpose.agent.exits import forbid_exit
from interpose.agent.journal import say
from interpose.agent.loading import load_hooks, with_new_checks
from interpose.agent.output import Lines
from interpose.agent.process import Process
from interpose.config import verify
from interpose.errors import Error
from interpose.runs import job
from interpose.runtimes.runtime import all_runtimes
from interpose.runtimes.shim import Shim, Upcall


class Agent:
    def __init__(self, shim: Shim, start_folder: Path) -> None:
        self._shim = shim
        self._start = start_folder
        self._config, self._invocation = handoff.receive(start_folder)
        if self._invocation is None:  # else `run` has done this
            verify(self._config)
        rank = job.rank()
        self._lines = Lines("" if rank is None else f"[rank {rank}] ")
        sys.stdout = sys.stderr = self._lines
        forbid_exit()
        self._hooks = load_hooks(self._config)
        self._hooks_are_used = False
        self._run = self._config.output or job.default_folder(start_folder)
        self._code = Code()

    def open_process(self, _address: int, _record: None) -> None:
        """In the first process, and in each forked child that calls a runtime."""
        shim, code = self._shim, self._code
        forbid_exit()
        if self._hooks_are_used:
            self._hooks = with_new_checks(self._hooks, self._config)
        self._hooks_are_used = True
        hooks = self._hooks
        if any(hook.event == "on_operation" for hook in hooks):
            from interpose.agent.operations import expanded

            hooks = [each for hook in hooks for each in expanded(hook)]
        process = Process(shim, self._config, hooks, self._run, self._invocation)
        dispatcher = Dispatcher(process, code)
        unused_code = [runtime.unused_code_finder(shim) for runtime in all_runtimes().values()]

        def guarded(task: str, function: Callable[[Upcall, Any], Any]) -> Callable[[int, bytes | None], Any]:
            def call(address: int, record: bytes | None) -> Any:
                try:
                    return function(Upcall.from_address(address), record)
                except BaseException as error:
                    process.journal.failed("the agent", task, error)
                    return None

            return call

        def reset(upcall: Upcall, _record: None) -> None:
            if process.hooks["on_other_call"]:
                shim.agent.operation(ctypes.addressof(upcall), None)
            process.release_devices()

        agent = shim.agent
        agent.plan = guarded("a first launch", dispatcher.plan)
        agent.load = guarded("a load", lambda upcall, _: code.load(process, upcall))
        agent.unload = guarded("an unload", lambda upcall, _: code.unload(upcall))
        agent.lookup_failed = guarded("a lookup", lambda upcall, _: code.lookup_failed(process, upcall))
        agent.watches_graphs = self._config.sync or bool(process.hooks["on_graph_launch"])
        if agent.watches_graphs or process.hooks["on_launch"]:
            agent.graph_change = guarded("a change to a graph", lambda upcall, _: dispatcher.graphs.change(upcall))
            agent.graph_launch = guarded("a graph launch", dispatcher.launch_graph)
        agent.reset = guarded("a reset", reset)
        agent.exit = guarded("exit", lambda upcall, _: self._end(process, unused_code))
        for event in ("allocate", "free", "block"):
            if hooks := process.hooks[f"on_{event}"]:
                from interpose.agent import allocations

                kind = allocations.NewBlock if event == "block" else allocations.LiveAllocationCall
                setattr(agent, event, partial(allocations.enter, kind, process, hooks))
        if hooks := process.hooks["on_other_call"]:
            from interpose.agent import operations

            agent.operation = partial(operations.enter, process, hooks)
        agent.trace = self._config.trace
        process.make_folder()
        process.start_frameworks()

    def _end(self, process: Process, unused_code: Iterable[Callable[[], Iterable[str]]]) -> None:
        from interpose.agent.at_exit import end

        end(process, unused_code)
        self._lines.end_lines()
        if self._invocation is None and not self._config.quiet and not self._shim.agent.storage_failed:
            shown = self._run.relative_to(self._start) if self._run.is_relative_to(self._start) else self._run
            say(f"recorded in {shown}; read it with `interpose show`", process.rank)


def start(address: int, start_folder: str) -> None:
    try:
        shim = Shim(address)
        shim.agent.open_process = Agent(shim, Path(start_folder)).open_process
        _alive.append(shim)
    except Error as error:
        say(f"{error}; every call is forwarded unseen", job.rank())


_alive: list[Shim] = []  # it owns the functions that the shim holds
