"""How long a wait for a stream may take. After one has timed out, later waits like it are short."""

from __future__ import annotations

from collections.abc import Hashable

from interpose.runtimes.device import BRIEF_WAIT

_WITH_A_STALLED_STREAM = 0.01


class Timeouts:
    """A collective can wait for a launch that its own thread has yet to make, and does so again at every step."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._stalled: set[Hashable] = set()  # streams that have not been idle since a wait timed out
        self._timed_out: set[Hashable] = set()  # places where a wait has taken the whole timeout

    def seconds(self, stream: Hashable, place: Hashable) -> float:
        if stream in self._stalled:
            return min(self._timeout, _WITH_A_STALLED_STREAM)
        return min(self._timeout, BRIEF_WAIT) if place in self._timed_out else self._timeout

    def note_timeout(self, stream: Hashable, place: Hashable) -> None:
        if stream not in self._stalled:
            self._timed_out.add(place)
        self._stalled.add(stream)

    def note_idle(self, stream: Hashable) -> None:
        self._stalled.discard(stream)

    def forget_streams(self) -> None:
        self._stalled.clear()
