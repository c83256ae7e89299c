"""The one table of top-level settings. It drives the file's keys, the flags and the manual."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from interpose.config.values import parse_seconds, parse_text
from interpose.model.options import parse_size
from interpose.model.selectors import parse_integer, parse_switch


class Setting(NamedTuple):
    key: str  # also the field of Config, which holds the default
    parse: Callable[[object], object]
    metavar: str | None  # None for a switch
    help: str

    @property
    def flag(self) -> str:
        return "--" + self.key.replace("_", "-")


SETTINGS = (
    Setting("output", parse_text, "DIR", "the run folder (default: a new one under interpose.out/)"),
    Setting("trace", parse_switch, None, "keep every launch in the log, not only the latest"),
    Setting("sync", parse_switch, None, "wait for each kernel, so that a fault is blamed on the right launch"),
    Setting("poison", parse_switch, None, "fill new device memory with a pattern, to expose reads of unwritten bytes"),
    Setting("no_frameworks", parse_switch, None, "ask no framework about tensors, operators or modules"),
    Setting("quiet", parse_switch, None, "print no summary"),
    Setting(
        "error_exitcode", partial(parse_integer, least=1, most=255), "N", "exit with N if a hook reported a finding"
    ),
    Setting("wait_timeout", parse_seconds, "SECONDS", "give up a wait for the device after this long (default: 30)"),
    Setting("max_size", parse_size, "SIZE", "most bytes that one process dumps (default: 10 GiB)"),
    Setting("max_buffer", parse_size, "SIZE", "most bytes dumped of a buffer of inexact size (default: 256 MiB)"),
    Setting("keep_last", partial(parse_integer, least=1), "N", "dump every selected launch and keep the newest N"),
)
# TOML gives a key to the table above it, which surprises those who add a setting at the end of the file.
BELONG_AT_THE_TOP = dict.fromkeys(
    (setting.key for setting in SETTINGS), "it is a top-level setting, so move it above the first [[...]] line"
)
