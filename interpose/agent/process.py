"""What the agent holds for one process. A forked child gets a new one."""

from __future__ import annotations

import itertools
import os
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from interpose.agent.journal import Journal
from interpose.agent.loading import Hook, can_use_frameworks
from interpose.agent.scratch import Scratch
from interpose.agent.timeouts import Timeouts
from interpose.caching import cached_property
from interpose.config import Config
from interpose.frameworks.registry import Frameworks
from interpose.runs import job
from interpose.runs.writer import ProcessFolder
from interpose.runtimes.adapter import Adapter
from interpose.runtimes.runtime import runtime_named
from interpose.runtimes.shim import Shim

if TYPE_CHECKING:
    from interpose.dumps.dumper import Dumper


class Process:
    def __init__(self, shim: Shim, config: Config, hooks: list[Hook], run: Path, invocation: str | None) -> None:
        self.shim = shim
        self.config = config
        self.invocation = invocation
        self.rank = job.rank()
        self.launch_hooks = [hook for hook in hooks if hook.event == "on_launch"]
        self.hooks: defaultdict[str, list[Hook]] = defaultdict(list)  # by event: those that select this rank
        for hook in hooks:
            if hook.accepts_rank(self.rank):
                self.hooks[hook.event].append(hook)
        description = {
            "rank": self.rank,
            "invocation": invocation,
            "trace": config.trace,
            "sync": config.sync,
            "calls": [entry[:2] for entry in shim.entries],
            "hooks": [
                {
                    "name": hook.name,
                    "kernel": hook.selectors.kernel,
                    "code_hash": hook.selectors.code_hash,
                    "active": hook.accepts_rank(self.rank),
                }
                for hook in self.launch_hooks
            ],
        }
        self.folder = ProcessFolder(run, description)
        self.journal = Journal(shim, self.folder, self.rank)
        self.opens_graphs = config.sync or any(hook.in_graphs for hook in self.hooks["on_launch"])
        self.ids = itertools.count(1)  # of kernels and graphs
        self.scratch = Scratch()
        self.timeouts = Timeouts(config.wait_timeout)
        self.adapters: dict[str, Adapter] = {}
        self.frameworks = Frameworks(self.journal.warn)

    def start_frameworks(self) -> None:
        if can_use_frameworks(self.config, [hook for hooks in self.hooks.values() for hook in hooks]):
            self.frameworks.start(self.shim)

    def make_folder(self) -> None:
        """Without it, hooks still run and the log is kept in memory."""
        try:
            job.run_folder(self.folder.path.parent, Path())
            self.folder.create()
        except OSError as error:
            self.journal.storage_failed(error)
        self.shim.agent.folder = os.fsencode(self.folder.path)

    def adapter(self, runtime: str) -> Adapter:
        if runtime not in self.adapters:
            self.adapters.setdefault(runtime, runtime_named(runtime).adapter(self.shim, self.config.wait_timeout))
        return self.adapters[runtime]

    @cached_property
    def dumper(self) -> Dumper:
        from interpose.dumps.dumper import Dumper

        return Dumper(self.folder, self.config, self.frameworks)

    def release_devices(self) -> None:
        self.scratch.free_idle()
        self.timeouts.forget_streams()
        for adapter in self.adapters.values():
            adapter.reset()
