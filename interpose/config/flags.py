"""The command line as shorthand for the configuration file."""

import argparse
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from interpose.config.configuration import Config
from interpose.config.file import CONFIG_VARIABLE, load, verify
from interpose.config.hook_entries import CHECKS, HookEntry, parse_use
from interpose.config.kernel_entries import ArgumentEntry, KernelEntry, parse_argument_key
from interpose.config.settings import SETTINGS
from interpose.config.values import Value, parse_path, under
from interpose.datatypes import dtypes
from interpose.errors import InputError
from interpose.model.selectors import PARSERS, Selectors, parse_globs
from interpose.suggestions import suggestion

# name: (metavar, help)
_HOOK_FLAGS = {
    "hook": ("FILE.py", "run the hooks of a Python file, or of an installed entry point"),
    "dump": ("GLOB", "save the code, arguments and buffers of matching kernels"),
    "print": ("GLOB", "print the launches of matching kernels"),
    "meminfo": ("GLOB", "give matching kernels an extra pointer to a scratch buffer, and save that buffer"),
    "digest": ("GLOB", "record hashes of the buffers of matching kernels, for diff"),
    "check": (",".join(CHECKS), "check every launch"),
}
_SELECTOR_FLAGS = {
    "rank": ("R", "only in these ranks, such as 0 or 0,2-4"),
    "operator": ("GLOB", "only launches of a framework's matching operators, such as aten::add"),
    "module": ("GLOB", "only launches inside a model's matching modules, such as layers.3.mlp"),
    "code_hash": ("HASH", "only kernels whose code hash starts like this, to tell builds of one name apart"),
    "when": ("EXPR", "only launches for which the expression is not 0"),
    "unique": (None, "only the first launch with each code, name, tiling and geometry"),
    "skip": ("N", "leave out the first N launches of each kernel"),
    "count": ("N|all", "at most N launches of each kernel (default: 1 for --dump, else all)"),
}


def add_run_options(parser: argparse.ArgumentParser) -> None:
    hooks = parser.add_argument_group("hooks (each may be repeated; they run in the order given)")
    for name, (metavar, summary) in _HOOK_FLAGS.items():
        tag = partial(_tagged, name)
        hooks.add_argument(f"--{name}", dest="hook_flags", action="append", type=tag, metavar=metavar, help=summary)
    hooks.add_argument("--dump-findings", action="store_true", help="dump each launch that a --check reports")
    selectors = parser.add_argument_group("selectors, applied to every hook given by a flag")
    for name, (placeholder, summary) in _SELECTOR_FLAGS.items():
        selectors.add_argument(_spelled(name), help=summary, **_takes(placeholder))
    settings = parser.add_argument_group("settings, which override the configuration file")
    for setting in SETTINGS:
        short = ["-o"] if setting.key == "output" else []
        settings.add_argument(*short, setting.flag, help=setting.help, **_takes(setting.metavar))
    add_declaration_options(parser)


def add_declaration_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-c", "--config", metavar="FILE", help="a configuration file")
    parser.add_argument(
        "--dtype", action="append", metavar="ARG=TYPE", help="an argument's element type, by name or index; repeatable"
    )


def from_run_options(options: argparse.Namespace) -> Config:
    file = options.config if options.config is not None else os.environ.get(CONFIG_VARIABLE) or None
    config = load(file) if file is not None else Config()
    settings: dict[str, Any] = {
        setting.key: _flag(setting.flag, setting.parse, value)
        for setting in SETTINGS
        if (value := getattr(options, setting.key)) is not None
    }
    if "output" in settings:
        settings["output"] = _flag("--output", partial(parse_path, folder=Path.cwd()), options.output)
    hooks = config.hooks + _hooks(options)
    return replace(config, **settings, hooks=hooks, kernels=_with_dtypes(config.kernels, options))


def from_declaration_options(options: argparse.Namespace) -> tuple[KernelEntry, ...]:
    config = load(options.config) if options.config is not None else Config()
    verify(replace(config, hooks=()))
    return _with_dtypes(config.kernels, options)


def _tagged(name: str, value: str) -> tuple[str, str]:
    return name, value


def _spelled(name: str) -> str:
    return "--" + name.replace("_", "-")


def _takes(metavar: str | None) -> dict[str, Any]:
    return {"metavar": metavar} if metavar else {"action": "store_const", "const": True}


def _flag(flag: str, parse: Callable[[Any], Value], value: object) -> Value:
    with under(flag):
        return parse(value)


def _hooks(options: argparse.Namespace) -> tuple[HookEntry, ...]:
    given = {
        name: _flag(_spelled(name), PARSERS[name], value)
        for name in _SELECTOR_FLAGS
        if (value := getattr(options, name)) is not None
    }
    if given and not options.hook_flags:
        raise InputError(
            f"{_spelled(next(iter(given)))} applies to hooks given by flags such as --dump, and there is none; "
            "a hook in a configuration file takes its selectors from its [[hook]] table"
        )
    folder = Path.cwd()
    # A repeated flag widens one hook, so that a kernel which fits two globs is not dumped twice.
    globs: dict[str, tuple[str, ...]] = {}
    for name, value in options.hook_flags or ():
        with under(f"--{name}"):
            if name == "hook":
                globs.setdefault(parse_use(value, folder), ())
            elif name == "check":
                globs.update(dict.fromkeys(_parse_checks(value), ()))
            else:
                globs[name] = globs.get(name, ()) + parse_globs(value)
    if options.dump_findings and globs.keys().isdisjoint(CHECKS):
        raise InputError("--dump-findings needs --check; in a [[hook]] table, write options = { dump = true }")
    for_checks = {name: {"dump": True} for name in CHECKS if options.dump_findings and name != "races"}
    return tuple(
        HookEntry(use, Selectors(**given, kernel=kernel or None), for_checks.get(use, {}), folder)
        for use, kernel in globs.items()
    )


def _parse_checks(text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")]
    for name in names:
        if name not in CHECKS:
            raise InputError(f"unknown check {name!r}{suggestion(name, CHECKS)}")
    return names


def _with_dtypes(kernels: tuple[KernelEntry, ...], options: argparse.Namespace) -> tuple[KernelEntry, ...]:
    """--dtype overrides every entry, and a last entry carries it to the kernels that no other matches."""
    chosen = dict(_flag("--dtype", _parse_dtype, text) for text in options.dtype or ())
    if not chosen:
        return kernels

    def overridden(kernel: KernelEntry) -> KernelEntry:
        typed = {key: replace(kernel.args.get(key, ArgumentEntry()), dtype=dtype) for key, dtype in chosen.items()}
        return replace(kernel, args={**kernel.args, **typed})

    return tuple(map(overridden, (*kernels, KernelEntry(("*",)))))


def _parse_dtype(text: str) -> tuple[str | int, str]:
    argument, equals, dtype = text.partition("=")
    if not equals:
        raise InputError(f"expected ARG=TYPE, such as 0=float16 or x=bf16, not {text!r}")
    return parse_argument_key(argument.strip()), dtypes.canonical(dtype)
