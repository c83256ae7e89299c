"""Keeps a hook from ending the application with os._exit, as catching SystemExit does for sys.exit."""

import os
from typing import NoReturn

_real_exit = os._exit
_applications: set[int] = set()  # process ids; a child that a hook forks is not one, and may exit


def forbid_exit() -> None:
    """In this process. Called before hooks are imported, and again in each child that the application forks."""
    _applications.add(os.getpid())
    os._exit = _exit


def _exit(status: int) -> NoReturn:
    if os.getpid() not in _applications:
        _real_exit(status)
    raise SystemExit(status)
