"""Imports the hooks that a configuration names."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from interpose.config import BUILT_IN_HOOKS, Config, HookEntry
from interpose.config.hook_entries import CHECKS, is_hook_file
from interpose.errors import Error, InputError
from interpose.model.hooks import Registration, collecting
from interpose.model.options import Options
from interpose.model.selectors import Selectors
from interpose.suggestions import suggestion

_GROUP = "interpose.hooks"
_POISON = "poison"
_BUILT_IN = {
    use: f"interpose.{'checks' if use in (*CHECKS, _POISON) else 'hooks'}.{use}" for use in (*BUILT_IN_HOOKS, _POISON)
}


class Hook(NamedTuple):
    """`own` are the decorator's selectors and `given` the configuration's. Both must accept the rank and the kernel;
    for the other selectors the configuration has the last word."""

    name: str
    event: str
    function: Callable[..., Any]
    own: Selectors = Selectors()
    given: Selectors = Selectors()
    in_graphs: bool = False  # whether it gets a graph's kernels each time that they run

    @property
    def selectors(self) -> Selectors:
        return self.own.override(self.given)

    def accepts_rank(self, rank: int | None) -> bool:
        return self.own.accepts_rank(rank) and self.given.accepts_rank(rank)

    def accepts_kernel(self, names: Sequence[str], code_hash: str | None) -> bool:
        return self.own.accepts_kernel(names, code_hash) and self.given.accepts_kernel(names, code_hash)


def can_use_frameworks(config: Config, hooks: Sequence[Hook]) -> bool:
    return not config.no_frameworks and any(
        hook.event in ("on_launch", "on_graph_launch", "on_block") for hook in hooks
    )


def load_hooks(config: Config) -> list[Hook]:
    """Raises InputError, with the file and line where there is one."""
    hooks = []
    for position, entry in enumerate([HookEntry(_POISON)] * config.poison + list(config.hooks)):
        is_file = is_hook_file(entry.use)
        given = entry.selectors
        if entry.use == "dump" and config.keep_last is not None:
            given = Selectors(count="all").override(given)
        registrations = _registrations(entry, position)
        # Such a file deals with graphs itself, and would see their kernels twice.
        has_graph_hook = any(each.event == "on_graph_launch" for each in registrations)
        for event, function, own, choice in registrations:
            in_graphs = event == "on_launch" and (not has_graph_hook if choice is None else choice)
            name = f"{Path(entry.use).name}:{getattr(function, '__name__', event)}" if is_file else entry.use
            hooks.append(Hook(name, event, function, own, given, in_graphs))
    return hooks


def with_new_checks(hooks: list[Hook], config: Config) -> list[Hook]:
    """For a forked child, whose allocations and launches are numbered afresh. Other hooks keep their state."""
    checks = tuple(entry for entry in config.hooks if entry.use in CHECKS)
    new = iter(load_hooks(replace(config, hooks=checks, poison=False)))
    return [next(new) if hook.name in CHECKS else hook for hook in hooks]


def _registrations(entry: HookEntry, position: int) -> list[Registration]:
    try:
        with collecting() as registrations:
            module, setup_name = _import_afresh(entry.use, position)
            if setup := getattr(module, setup_name, None):
                setup(Options(entry.options, entry.folder))
            elif entry.options:
                raise InputError("it was given options, but has no setup(options) function to take them")
    except BaseException as error:
        raise InputError(f"{_place(error, entry.use)}: {_cause(error)}") from None
    if not registrations:
        raise InputError(f"{entry.use} defines no hook: put @interpose.on_launch above a function")
    return registrations


def _import_afresh(use: str, position: int) -> tuple[ModuleType, str]:
    """Each entry gets a module of its own, so that one hook can be used twice with different options."""
    if is_hook_file(use):
        module = sys.modules[f"interpose_hook_{position}"] = ModuleType(f"interpose_hook_{position}")
        module.__file__ = use
        sys.path.append(os.path.dirname(use))
        exec(compile(Path(use).read_bytes(), use, "exec", dont_inherit=True), vars(module))
        return module, "setup"
    name, setup_name = (_BUILT_IN[use], None) if use in _BUILT_IN else _entry_point(use)
    spec = importlib.util.find_spec(name)
    if spec is None or spec.loader is None:
        raise InputError(f"there is no module {name}: install its package again")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module, setup_name or "setup"


def _entry_point(name: str) -> tuple[str, str | None]:
    from importlib.metadata import entry_points

    installed = entry_points(group=_GROUP)
    if name not in installed.names:
        hint = suggestion(name, [*BUILT_IN_HOOKS, *installed.names])
        raise InputError(f"it is no built-in hook, no .py file and no entry point in {_GROUP}{hint}")
    return installed[name].module, installed[name].attr


def _place(error: BaseException, use: str) -> str:
    import traceback

    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno or 1}"
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == use]
    return f"{use}:{lines[-1]}" if lines else f"hook {use}"


def _cause(error: BaseException) -> str:
    if isinstance(error, Error):
        return str(error)
    cause = f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"
    return (
        f"{cause}; hooks run in {sys.executable}, so install it there" if type(error) is ModuleNotFoundError else cause
    )
