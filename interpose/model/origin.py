"""Where in a framework's work a launch came from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple


class Origin(NamedTuple):
    """None is unknown. The two lines are written as "FILE:LINE"."""

    operator: str | None = None
    module: str | None = None
    backward: bool | None = None
    #: For a backward launch, the Python line that called the forward operator.
    forward_line: str | None = None
    #: Where the kernel itself is defined.
    source_line: str | None = None

    @classmethod
    def among(cls, fields: Mapping[str, Any]) -> Origin:
        """From the keys of the same names in a stored record."""
        return cls(*map(fields.get, cls._fields))

    def completed_by(self, other: Origin) -> Origin:
        return Origin.among({**other._asdict(), **{k: v for k, v in self._asdict().items() if v is not None}})

    @property
    def label(self) -> str:
        """Such as "aten::add, backward of layers.3.mlp". Empty if nothing is known."""
        if self.backward:
            place = f"backward of {self.module}" if self.module else "backward"
        else:
            place = f"in {self.module}" if self.module else ""
        return ", ".join(filter(None, (self.operator, place)))

    def after(self, subject: str) -> str:
        """The subject, with the label in parentheses if there is one."""
        return f"{subject} ({self.label})" if self.label else subject

    @property
    def places(self) -> list[str]:
        """Lines to print below a call stack."""
        from interpose.model.frames import shortest

        lines = (("forward from", self.forward_line), ("kernel at", self.source_line))
        return [f"{words} {shortest(line)}" for words, line in lines if line]


UNKNOWN_ORIGIN = Origin()
