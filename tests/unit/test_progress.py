"""Progress shows only on a terminal, and only once the work has taken a while."""

import io
import sys
import threading

import pytest

from interpose import progress


class Terminal(io.StringIO):
    def __init__(self, awaited=""):
        super().__init__()
        self.awaited, self.seen = awaited, threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        count = super().write(text)
        if self.awaited in text:
            self.seen.set()
        return count


def test_long_work_shows_its_innermost_task_as_plain_text(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", terminal := Terminal("Reading [bold]\\x1b"))
    threads = threading.active_count()
    with progress.progress("Comparing"):
        for _ in progress.tracked([1, 2], "Reading [bold]\x1b"):
            assert terminal.seen.wait(60)
    assert threading.active_count() == threads


@pytest.mark.parametrize(("stream", "seconds"), [(Terminal, 3600), (io.StringIO, 0)])
def test_quick_work_and_work_without_a_terminal_show_nothing(monkeypatch, stream, seconds):
    monkeypatch.setattr(progress, "QUIET_SECONDS", seconds)
    monkeypatch.setattr(sys, "stderr", stream())
    assert list(progress.tracked([1, 2], "Reading")) == [1, 2]
    assert sys.stderr.getvalue() == ""
