"""The kernel that a launch runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from interpose.caching import cached_property
from interpose.model.formatting import short_name

if TYPE_CHECKING:
    from interpose.binaries import Image, KernelCode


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

    @cached_property
    def label(self) -> str:
        """The name that reports print: demangled, without the parameter list."""
        return short_name(self.symbol, self.name, self.demangled)
