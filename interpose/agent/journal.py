"""What a process has to tell: its events, and their messages. Only a field that is no JSON value raises."""

from __future__ import annotations

import os
import time
from collections import Counter
from contextlib import suppress
from typing import Any

from interpose.agent.output import Lines
from interpose.errors import Error
from interpose.model.origin import Origin
from interpose.runs.writer import ProcessFolder
from interpose.runtimes.shim import Shim
from interpose.text import printable

_FINDINGS_PRINTED = 50
_FRAMES_PRINTED = 3
_FINDINGS_KEPT = 10_000
_MOST_WARNINGS = 200
_SECONDS_BETWEEN_COUNTS = 1.0
_KINDS_OF_FILES = {"dumps": "dumps", "code": "code objects"}
_PACKAGE = os.path.dirname(os.path.dirname(__file__))


def say(message: str, rank: int | None) -> None:
    lines = Lines("interpose: " if rank is None else f"interpose: [rank {rank}] ")
    lines.write("".join(f"{printable(line)}\n" for line in message.split("\n")))


class Journal:
    def __init__(self, shim: Shim, folder: ProcessFolder, rank: int | None) -> None:
        self._shim = shim
        self._folder = folder
        self._rank = rank
        self._warned: set[object] = set()
        self._findings = 0
        self._counts: Counter[str] = Counter()
        self._counts_written = 0.0
        self._lost: Counter[str] = Counter()

    def append(self, event: str, **fields: Any) -> None:
        try:
            self._folder.append(event, **fields)
        except OSError as error:
            self.storage_failed(error, "findings" if event == "finding" else "events")

    def storage_failed(self, error: OSError, lost: str | None = None) -> None:
        """`lost` says of what the run now lacks one more. The shim shares the flag, so a full disk gets one message."""
        if lost := lost or self._kind_of_file(str(error.filename)):
            self._lost[lost] += 1
            with suppress(OSError):
                self._folder.overwrite("lost", counts=dict(self._lost))
        if not self._shim.agent.storage_failed:
            self._shim.agent.storage_failed = 1
            say(
                f"cannot write in {self._folder.path}: {error.strerror}; the application goes on, "
                "but its run is incomplete; choose another folder with -o",
                self._rank,
            )
            with suppress(OSError):
                self._folder.overwrite("storage_failed", errno=error.errno)

    def _kind_of_file(self, path: str) -> str | None:
        if not path.startswith(inside := f"{self._folder.path}/"):
            return None
        return _KINDS_OF_FILES.get(path.removeprefix(inside).partition("/")[0], "saved files")

    def warn(self, message: str, kind: object = None, details: str = "", *, stops_launches: bool = False) -> None:
        """Once for each `kind`, by default the message. `stops_launches` marks a cause of a run without launches."""
        if (kind or message) in self._warned:
            return
        if len(self._warned) >= _MOST_WARNINGS:
            self.count(f"warnings after the first {_MOST_WARNINGS}")
            return
        self._warned.add(kind or message)
        say(message + details, self._rank)
        self.append("warning", message=message, stops_launches=stops_launches)

    def failed(self, who: str, subject: str, error: BaseException) -> None:
        """A hook, or the agent itself, raised. Each place that raises is shown once."""
        import traceback

        if isinstance(error, OSError) and str(error.filename).startswith(str(self._folder.path)):
            self.storage_failed(error)
            return
        self.count(f"failures of {who}")
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if not frame.filename.startswith(_PACKAGE)]
        kind = (who, type(error), *((frame.filename, frame.lineno) for frame in (own or frames)[-1:]))
        if isinstance(error, Error):
            place = f" ({own[-1].filename}:{own[-1].lineno})" if own else ""
            self.warn(f"{who} stopped at {subject}: {error}{place}", kind if own else (who, str(error)))
        elif kind not in self._warned:
            summary = traceback.format_exception_only(error)[-1].strip()
            lines = traceback.StackSummary.from_list(own or frames).format()
            details = "".join(["\nTraceback (most recent call last):\n", *lines, summary])
            self.warn(f"{who} raised {type(error).__name__} at {subject}; the call goes through", kind, details)

    def finding(self, heading: str, **fields: Any) -> None:
        self._findings += 1
        if self._findings <= _FINDINGS_PRINTED:
            from interpose.model.frames import callers

            places = [*callers(fields, _FRAMES_PRINTED), *Origin.among(fields).places]
            say("\n  ".join([*f"{heading}: {fields['message']}".split("\n"), *places]), self._rank)
        elif self._findings == _FINDINGS_PRINTED + 1:
            say("further findings are recorded without being printed", self._rank)
        if self._findings <= _FINDINGS_KEPT:
            self.append("finding", **fields)
        else:
            self.count(f"findings after the first {_FINDINGS_KEPT:,}")

    def count(self, what: str, amount: int = 1) -> None:
        is_new = what not in self._counts
        self._counts[what] += amount
        if is_new or time.monotonic() - self._counts_written > _SECONDS_BETWEEN_COUNTS:
            self.write_counts()

    def write_counts(self) -> None:
        self._counts_written = time.monotonic()
        if self._counts:
            self.append("counts", counts=dict(self._counts))
