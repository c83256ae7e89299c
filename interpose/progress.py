"""Shows on a terminal how far long work has come. Quick work shows nothing, and does not pay for importing rich."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

from interpose.text import printable

T = TypeVar("T")
QUIET_SECONDS = 2.0
_SECONDS_BETWEEN_UPDATES = 0.2


class Task:
    """The work may change these at any time. With no total, the bar only shows that work goes on."""

    def __init__(self, description: str, total: int | None) -> None:
        self.description = description
        self.total = total
        self.done = 0


_tasks: list[Task] = []


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Task]:
    """A line on stderr until the block ends. Blocks may nest: the outermost starts the clock, the innermost shows."""
    task, finished = Task(description, total), threading.Event()
    display = (
        None if _tasks or not sys.stderr.isatty() else threading.Thread(target=_show, args=[finished], daemon=True)
    )
    _tasks.append(task)
    if display:
        display.start()
    try:
        yield task
    finally:
        finished.set()
        if display:
            display.join()
        _tasks.remove(task)


def tracked(items: Collection[T], description: str) -> Iterator[T]:
    """The items, with progress that counts them."""
    with progress(description, len(items)) as task:
        for item in items:
            yield item
            task.done += 1


def _show(finished: threading.Event) -> None:
    start = time.monotonic()
    finished.wait(QUIET_SECONDS)
    if time.monotonic() - start < QUIET_SECONDS:
        return
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    # What is printed to the terminal meanwhile has to pass through rich, which keeps it above the bar.
    console = Console(stderr=True, soft_wrap=True, highlight=False)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=sys.stdout.isatty()) as live:
        while True:
            task, line = _tasks[-1], Table.grid(padding=(0, 1))
            bar = ProgressBar(task.total or None, task.done, width=30)
            line.add_row(Text(printable(task.description)), bar, f"{time.monotonic() - start:.0f} s")
            live.update(line, refresh=True)
            if finished.wait(_SECONDS_BETWEEN_UPDATES):
                return
