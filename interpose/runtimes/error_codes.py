"""What one runtime's error codes and fault masks mean."""

from collections.abc import Mapping
from typing import NamedTuple

TIMED_OUT = -1  # our own code, for a wait that we gave up


class ErrorCodes(NamedTuple):
    """`on_device` says that work failed there. It surfaces at a later call, not at the launch that caused it."""

    on_device: Mapping[int, str] = {}
    others: Mapping[int, str] = {}
    timeouts: tuple[int, ...] = ()
    fault_bits: Mapping[int, str] = {}
    #: The codes by their likely causes, for each of which reports/advice.py knows a check.
    symptoms: Mapping[str, tuple[int, ...]] = {}
    #: The code that stands for a fault of which the driver gave the address.
    memory_fault: int | None = None
    #: What it means when the runtime ends the process over an error in one of the device's queues.
    queue_error: str | None = None
    #: Those of `on_device` that a launch also returns when it is refused.
    also_refusals: tuple[int, ...] = ()

    def is_timeout(self, code: int) -> bool:
        return code == TIMED_OUT or code in self.timeouts

    def explain(self, code: int) -> str | None:
        if code == TIMED_OUT:
            return "the device did not finish within wait_timeout"
        return self.on_device.get(code) or self.others.get(code)

    def fault_reasons(self, mask: int) -> list[str]:
        return [reason for bit, reason in self.fault_bits.items() if mask & bit]
