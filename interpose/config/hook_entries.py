"""One [[hook]] table: which hook to load, for which launches, with which options."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from interpose.config.settings import BELONG_AT_THE_TOP
from interpose.config.values import optional, parse_path, parse_table, parse_text, under
from interpose.errors import InputError
from interpose.model.selectors import PARSERS, Selectors

CHECKS = ("nan", "bounds", "pointers", "memory", "races", "launch")
BUILT_IN_HOOKS = ("dump", "print", "meminfo", "swap", "digest", *CHECKS)
_MISPLACED = {
    **BELONG_AT_THE_TOP,
    **{key: f"a hook's own settings go in options = {{ {key} = ... }}" for key in ("size", "code", "offset", "fill")},
    "match": "a hook selects with 'kernel'",
}


@dataclass(frozen=True)
class HookEntry:
    use: str  # a built-in, the absolute path of a .py file, or the name of an entry point
    selectors: Selectors = field(default_factory=Selectors)
    options: Mapping[str, Any] = field(default_factory=dict)
    folder: Path = field(default_factory=Path.cwd)  # what relative paths in options start from

    @classmethod
    def from_table(cls, value: object, folder: Path) -> "HookEntry":
        table = parse_table(value, ["use", *PARSERS, "options"], _MISPLACED)
        use = optional(table, "use", lambda use: parse_use(use, folder))
        if use is None:
            raise InputError(f"'use' is missing; give a .py file, an entry point or one of {', '.join(BUILT_IN_HOOKS)}")
        selectors: dict[str, Any] = {key: optional(table, key, parse) for key, parse in PARSERS.items()}
        return cls(use, Selectors(**selectors), optional(table, "options", _parse_options) or {}, folder)

    def to_table(self) -> dict[str, Any]:
        return {"use": self.use, **self.selectors.keywords(), "options": dict(self.options)}


def is_hook_file(use: str) -> bool:
    return use.lower().endswith(".py")


def parse_use(value: object, folder: Path) -> str:
    text = parse_text(value)
    if text.lower() in BUILT_IN_HOOKS:
        return text.lower()
    path = parse_path(text, folder)
    if is_hook_file(text):
        return str(path)
    if not re.fullmatch(r"[\w.-]+", text):
        raise InputError(f"{text!r} is not a .py file, an entry point's name or one of {', '.join(BUILT_IN_HOOKS)}")
    return text


def _parse_options(value: object) -> dict[str, Any]:
    options = parse_table(value)
    for key, option in options.items():
        with under(key):
            try:
                json.dumps(option)
            except TypeError:
                raise InputError("dates and times cannot be passed to a hook; put the value in quotes") from None
    return options
