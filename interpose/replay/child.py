"""Runs one replay in a process of its own, since a device fault ends a process or leaves its runtime useless."""

from __future__ import annotations

import ctypes
import multiprocessing
import os
import re
import resource
import signal
import tempfile
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from interpose.compare.relocation import Move
from interpose.dumps.views import views
from interpose.errors import Error, InputError
from interpose.replay.plan import Plan, Trial
from interpose.replay.session import Session

_FAULT_ADDRESS = re.compile(rb"Memory access fault.*? on address (0x[0-9a-f]+)")
_LARGEST_OVERRUN = 4 << 20


class Ending(NamedTuple):
    told: dict[str, Any]  # by the session
    printed: str  # by the runtime and the kernel
    cause: str | None  # of a failure, in the same words wherever it happened
    address: int | None
    fault: str | None  # the best that we can say of it


def run(plan: Plan, trial: Trial | None = None) -> Ending:
    told, status, printed = _fork(plan, trial)
    if "error" in told:
        raise told["error"]
    cause = told.get("fault")
    if not told.get("finished") and not cause:
        ending = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exit status {status}"
        if not told.get("running"):
            said = "".join(f"\n  {line}" for line in printed.decode(errors="replace").splitlines()[-5:])
            raise Error(f"the runtime ended the replay with {ending}, outside the launch{said}")
        cause = f"the runtime ended the process with {ending}"
    address = int(line[1], 16) if (line := _FAULT_ADDRESS.search(printed)) else told.get("address")
    fault = f"it touched {_locate(address, plan, told['moves'])}" if cause and address is not None else cause
    return Ending(told, printed.decode(errors="replace"), cause, address, fault)


def _fork(plan: Plan, trial: Trial | None) -> tuple[dict[str, Any], int, bytes]:
    told: dict[str, Any] = {}
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryFile() as output, receiver:
        child = context.Process(target=_child, args=(plan, trial, sender, output.fileno()), daemon=True)
        child.start()
        sender.close()
        with suppress(EOFError):
            while True:
                told |= receiver.recv()
        child.join()
        output.seek(0)
        return told, child.exitcode or 0, output.read()


def _child(plan: Plan, trial: Trial | None, parent: Connection, output: int) -> None:
    os.dup2(output, 1)  # stdout is the report's
    os.dup2(output, 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    libc = ctypes.CDLL(None)
    try:
        if Session(plan, trial, parent.send).run():
            libc.exit(0)  # as a program would, so that profilers write their results; after a fault this could hang
    except (InputError, OSError) as error:
        parent.send({"error": InputError(str(error))})
    except Error as error:
        parent.send({"error": Error(f"cannot replay: {error}")})
    except Exception:
        parent.send({"error": Error(f"this is a fault in interpose; please report it\n{traceback.format_exc()}")})
    finally:
        libc.fflush(None)  # a kernel's printf


def _locate(address: int, plan: Plan, moves: list[Move]) -> str:
    """A fault's address in terms of the arguments. The driver rounds it down to its page."""
    manifest = plan.dump.manifest
    past_end = {move: address - move.new_start - move.size for move in moves if move.new_start <= address}
    move = min(past_end, key=lambda move: max(past_end[move], 0), default=None)
    if move is None or past_end[move] > _LARGEST_OVERRUN:
        return f"the page at {address:#x}, far from every buffer of the dump"
    inside = [view for view in views(manifest) if move.start <= view.address < move.start + move.size]
    name = max(inside, key=lambda view: view.address).name if inside else f"{move.start:#x}"
    if past_end[move] < 0:
        return f"the page at {address:#x}, inside the allocation of {name}"
    return f"the page that starts {past_end[move]:,} bytes past the end of the allocation of {name}"
