"""The whole configuration, and its JSON form, which `run` hands to the application."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from interpose.config.hook_entries import HookEntry
from interpose.config.kernel_entries import KernelEntry
from interpose.config.settings import SETTINGS
from interpose.config.values import WrongValue, optional, parse_path, parse_table, parse_text, under
from interpose.errors import InputError
from interpose.model.selectors import PARSERS

FORMAT = 1
_MISPLACED = dict.fromkeys(("use", "options", *PARSERS), "it belongs below a [[hook]] line")


@dataclass(frozen=True)
class Config:
    output: Path | None = None
    trace: bool = False
    sync: bool = False
    poison: bool = False
    no_frameworks: bool = False
    quiet: bool = False
    error_exitcode: int | None = None
    wait_timeout: float = 30.0
    max_size: int = 10 << 30
    max_buffer: int = 256 << 20
    keep_last: int | None = None
    hooks: tuple[HookEntry, ...] = ()
    kernels: tuple[KernelEntry, ...] = ()
    source: Path | None = field(default=None, compare=False)  # the file it was loaded from, for messages

    @classmethod
    def from_table(cls, value: object, folder: Path) -> "Config":
        """Check a parsed configuration file whose relative paths start from folder. No other file is opened."""
        table = parse_table(value, [*(setting.key for setting in SETTINGS), "hook", "kernel"], _MISPLACED)
        settings: dict[str, Any] = {
            setting.key: optional(table, setting.key, setting.parse) for setting in SETTINGS if setting.key in table
        }
        settings["output"] = optional(table, "output", lambda output: parse_path(output, folder))
        hooks, kernels = [], []
        for index, entry in enumerate(_entries(table, "hook")):
            with under("hook", index):
                hooks.append(HookEntry.from_table(entry, folder))
        for index, entry in enumerate(_entries(table, "kernel")):
            with under("kernel", index):
                kernels.append(KernelEntry.from_table(entry, folder))
        return cls(**settings, hooks=tuple(hooks), kernels=tuple(kernels))

    def to_json(self) -> str:
        settings = {setting.key: getattr(self, setting.key) for setting in SETTINGS}
        stored = {"format": FORMAT, **{key: value for key, value in settings.items() if value is not None}}
        stored["hook"] = [{**hook.to_table(), "folder": hook.folder} for hook in self.hooks]
        stored["kernel"] = [kernel.to_table() for kernel in self.kernels]
        return json.dumps(stored, default=lambda path: str(path.absolute()))

    @classmethod
    def from_json(cls, text: str | bytes) -> "Config":
        try:
            stored = parse_table(json.loads(text))
            version = stored.pop("format", None)
            if version != FORMAT:
                raise InputError(f"it has format {version!r}, and this release of interpose reads format {FORMAT}")
            hooks = []
            for entry in map(parse_table, _entries(stored, "hook")):
                folder = Path(parse_text(entry.pop("folder", None)))
                hooks.append(HookEntry.from_table(entry, folder))
            return cls(**{**vars(cls.from_table({**stored, "hook": []}, Path("/"))), "hooks": tuple(hooks)})
        except (InputError, ValueError, RecursionError) as error:
            raise InputError(f"cannot read a stored configuration: {error}") from None


def _entries(table: dict[str, Any], key: str) -> list[object]:
    entries = table.get(key, [])
    if not isinstance(entries, list):
        raise WrongValue((key,), f"start each entry with a [[{key}]] line, in double brackets")
    return entries
