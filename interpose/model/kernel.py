"""The kernel that a launch runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from interpose.caching import cached_property
from interpose.model.selectors import spellings
from interpose.text import file_name

if TYPE_CHECKING:
    from interpose.binaries import Image, KernelCode

_LONGEST_NAME = 120
_NAME_START, _NAME_END = 56, 32


@dataclass(frozen=True)
class Kernel:
    """A name is no identity, since Triton reuses names across specialisations: `code_hash` and `symbol` together are.

    `name` is the symbol, on CANN without its key and mix suffixes. `library` is the file that the code came from.
    `image` and `code` are None where the code object could not be read, and `problem` then says why.
    """

    symbol: str
    name: str
    demangled: str
    code_hash: str | None = None
    library: str | None = None
    problem: str | None = None
    image: Image | None = field(default=None, repr=False, compare=False)
    code: KernelCode | None = field(default=None, repr=False, compare=False)
    tiling_key: int | None = field(default=None, repr=False)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Every name that selects it."""
        return spellings(self.symbol, self.name, self.demangled)

    @cached_property
    def label(self) -> str:
        """The name that reports print: demangled, without the parameter list."""
        return short_name(self.symbol, self.name, self.demangled)


def short_name(symbol: str, name: str, demangled: str | None) -> str:
    """The name as its author wrote it, without the parameter list. It selects the kernel when used as a glob."""
    if not demangled or demangled in (symbol, name):
        return _abridged(name)
    written = [spelling for spelling in spellings(symbol, name, demangled) if spelling not in (symbol, name)]
    without_parameters = [spelling for spelling in written if not spelling.endswith((")", "]"))] or written
    templates = [spelling for spelling in without_parameters if spelling.endswith(">")]
    readable = [spelling for spelling in templates if len(spelling) <= _LONGEST_NAME]
    return _abridged(min(readable or without_parameters, key=len))


def _abridged(name: str) -> str:
    """A generated name lists many settings. The first say what the kernel does, and the last tell it from others."""
    return name if len(name) <= _LONGEST_NAME else f"{name[:_NAME_START]}*{name[-_NAME_END:]}"


def launch_file_name(index: int, kernel: Kernel) -> str:
    return f"{index}-{file_name(kernel.label)}"
