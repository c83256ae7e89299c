"""Remembers which differences in bytes were no difference, since a long run has the same few again and again."""

from functools import lru_cache

from interpose.compare import launch_diff
from interpose.compare.launch_diff import Difference
from interpose.model import record
from interpose.model.slots import WORD
from interpose.runs.launch import StoredLaunch

_CASES_KEPT = 20_000
_LONGEST_CASE = 4096


class KnownEqual:
    """For the launches of one pair of processes. Mostly only their addresses differ."""

    def __init__(self) -> None:
        self._cases: set[object] = set()
        self.other_code: dict[str, None] = {}  # the kernels whose code differs

    def compare(self, a: StoredLaunch, b: StoredLaunch) -> list[Difference]:
        """As `launch_diff.compare`."""
        if len(a.data) > _LONGEST_CASE or len(b.data) > _LONGEST_CASE:
            return self.compare_anew(a, b)
        (our_form, our_time, _), (their_form, their_time, _) = a.split(), b.split()
        ours = int.from_bytes(a.data[record.LAUNCH.size :], "little")
        changed = ours ^ int.from_bytes(b.data[record.LAUNCH.size :], "little")
        tables = a.process.allocations.version_at(our_time), b.process.allocations.version_at(their_time)
        # Words that are equal play no part, so a step's number among the arguments does not make a new case.
        case = our_form, their_form, tables, changed, ours & _whole_words(changed)
        if case in self._cases:
            return []
        if not (differences := self.compare_anew(a, b)):
            if len(self._cases) >= _CASES_KEPT:
                self._cases.clear()
            self._cases.add(case)
        return differences

    def compare_anew(
        self, a: StoredLaunch, b: StoredLaunch, tilings: tuple[bytes | None, bytes | None] = (None, None)
    ) -> list[Difference]:
        if a.kernel.code_hash != b.kernel.code_hash:
            self.other_code[a.kernel.label] = None
        return launch_diff.compare(a, b, tilings)


@lru_cache(maxsize=4096)
def _whole_words(bits: int) -> int:
    """All bits of each word that has one."""
    words = (((1 << 8 * WORD) - 1) << shift for shift in range(0, bits.bit_length(), 8 * WORD))
    return sum(word for word in words if word & bits)
