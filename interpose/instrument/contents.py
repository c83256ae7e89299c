"""What an instrumented build says about itself. checks/memory_log.py reads it back from the code object."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import NamedTuple

from interpose.instrument.syntax import GLOBAL, LDS, PRIVATE

MARKER = "interpose memory check 1:"
# The rows of the table of objects; templates/checks.ll explains it.
UNKNOWN_ROW, NULL_ROW, FIRST_PARAMETER_ROW = 0, 1, 2
_SPACES = {GLOBAL: "global", LDS: "shared", PRIVATE: "private"}


class Site(NamedTuple):
    """The accesses of one kind at one place in the source. Unrolling and inlining make many of them."""

    kind: str
    function: str
    places: tuple[str, ...]
    is_exact: bool  # else the places are those of a neighbouring operation


class Variable(NamedTuple):
    name: str
    size: int | None  # None for dynamic shared memory
    space: str


@dataclass
class Contents:
    parameter_rows: int
    code_hash: str | None  # of the one build that this stands for, where a name has several
    sites: dict[Site, int] = field(default_factory=dict)
    variables: dict[Variable, int] = field(default_factory=dict)
    unchecked: dict[str, list[str]] = field(default_factory=dict)  # by each kernel's symbol

    def site_number(self, site: Site) -> int:
        return self.sites.setdefault(site, len(self.sites))

    def variable_row(self, name: str, size: int | None, space: int) -> int:
        variable = Variable(name, size, _SPACES.get(space, "global"))
        return FIRST_PARAMETER_ROW + self.parameter_rows + self.variables.setdefault(variable, len(self.variables))

    def as_assembly(self) -> str:
        """A section that is not loaded onto the device. In hex, no name can end the string."""
        fields = vars(self) | {"sites": list(self.sites), "variables": list(self.variables)}
        text = MARKER + json.dumps(fields).encode().hex()
        lines = [".pushsection .interpose", f".asciz \\22{text}\\22", ".popsection"]
        return "\n".join(f'module asm "{line}"' for line in lines)
