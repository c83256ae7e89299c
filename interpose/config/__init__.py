"""The configuration: its file, the flags' meaning, and the form in which it reaches the application."""

from interpose.config.configuration import Config
from interpose.config.file import load, verify
from interpose.config.hook_entries import BUILT_IN_HOOKS, HookEntry
from interpose.config.kernel_entries import ArgumentEntry, KernelEntry
from interpose.model.options import parse_size

__all__ = ["BUILT_IN_HOOKS", "ArgumentEntry", "Config", "HookEntry", "KernelEntry", "load", "parse_size", "verify"]
