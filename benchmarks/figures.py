"""A measured figure, its target, and the table that shows them."""

import math
from collections.abc import Iterable
from typing import NamedTuple

#: Stands for a figure whose tool is missing. It carries through arithmetic, into the targets that depend on it.
UNMEASURED = math.nan

_SCALES = {"ns": 1e9, "µs": 1e6, "ms": 1e3, "s": 1, "kB": 1e-3, "MB": 1e-6, "GB/s": 1e-9}
# The most that any row could measure, in the unit's base: a launch, a process's start, a command, a machine, a bus.
_MOST = {"ns": 0.1, "µs": 1, "ms": 60, "s": 3600, "kB": 1e12, "MB": 1e12, "GB/s": 1e12}


class Failed(Exception):
    """A program failed, a count is wrong or a value is implausible, so there is no figure to trust."""


class Target(NamedTuple):
    limit: float
    basis: str = ""
    is_least: bool = False

    def is_met(self, value: float) -> bool:
        return value >= self.limit if self.is_least else value <= self.limit


class Figure(NamedTuple):
    what: str
    value: float  # in seconds and bytes
    unit: str
    targets: tuple[Target, ...] = ()

    def check(self) -> None:
        """Noise can make a difference negative. Such a time must not meet a target, or set one."""
        most = _MOST[self.unit]
        least = 0 if self.targets and self.unit != "MB" else -most
        for value in self.value, *(target.limit for target in self.targets):
            if not math.isnan(value) and not least < value <= most:
                raise Failed(f"{self.what}: {value * _SCALES[self.unit]:g} {self.unit} is implausible")

    @property
    def result(self) -> str:
        if any(map(math.isnan, [self.value, *(target.limit for target in self.targets)])):
            return "not measured"
        return ", ".join("met" if target.is_met(self.value) else "**missed**" for target in self.targets)


HEADING = "| Row | Measured | Figure | Target | Result |\n|---|---|--:|---|---|"


def lines(row: str, figures: Iterable[Figure]) -> Iterable[str]:
    for figure in figures:
        figure.check()
        targets = "; ".join(
            f"{'≥' if target.is_least else '≤'} {_amount(target.limit, figure.unit)}"
            + f" ({target.basis})" * bool(target.basis)
            for target in figure.targets
        )
        yield f"| {row} | {figure.what} | {_amount(figure.value, figure.unit)} | {targets} | {figure.result} |"


def _amount(value: float, unit: str) -> str:
    scaled = value * _SCALES[unit]
    decimals = 0 if abs(scaled) >= 100 else 1 if abs(scaled) >= 10 else 2
    return "?" if math.isnan(value) else f"{scaled:,.{decimals}f} {unit}"
