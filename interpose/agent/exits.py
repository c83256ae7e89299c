"""Keeps a hook from ending the application with os._exit, as catching SystemExit does for sys.exit."""

import os
from typing import NoReturn

_real_exit = os._exit


def forbid_exit() -> None:
    application = os.getpid()

    def _exit(status: int) -> NoReturn:
        if os.getpid() != application:  # a child that a hook has forked
            _real_exit(status)
        raise SystemExit(status)

    os._exit = _exit
