"""Launches a dumped kernel again, in a child process, and reports how it went."""

from __future__ import annotations

import ctypes
import multiprocessing
import os
import re
import resource
import signal
import statistics
import sys
import tempfile
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from interpose.compare.buffers import comparison_lines
from interpose.compare.relocation import Move
from interpose.dumps import reproducer
from interpose.dumps.views import views
from interpose.errors import Error, InputError
from interpose.replay.session import Plan, Session
from interpose.text import counted, printable

_FAULT_ADDRESS = re.compile(rb"Memory access fault.*? on address (0x[0-9a-f]+)")
_LARGEST_OVERRUN = 4 << 20
_MOST_EQUAL_SHOWN = 20


def replay(plan: Plan) -> dict[str, Any]:
    manifest = plan.dump.manifest
    reproducer.check_complete(plan.dump)
    told, status, printed = _run_in_child(plan)
    if "error" in told:
        raise told["error"]
    fault = told.get("fault")
    if "buffers" not in told and not fault:
        ending = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exit status {status}"
        if not told.get("running"):
            raise Error(f"the runtime ended the replay with {ending}, outside the launch")
        fault = f"the runtime ended the process with {ending}"
    address = int(line[1], 16) if (line := _FAULT_ADDRESS.search(printed)) else told.get("address")
    if fault and address is not None:
        fault = f"it touched {_locate(address, plan, told['moves'])}"
    buffers = told.get("buffers", [])
    notes = [f"the dump lacks {sentence}" for sentence in manifest.lacks] + told["notes"]
    if plan.overrides.code and not plan.overrides.grid and not all(buffer["equal"] for buffer in buffers):
        notes.append("the grid is the dump's; if a block of the new build does another share of the work, pass --grid")
    return {
        "dump": str(plan.dump.path),
        "kernel": manifest.launch.kernel.symbol,
        "name": manifest.launch.kernel.label,
        "device": told["device"],
        "fault": fault,
        "equal": all(buffer["equal"] for buffer in buffers) if buffers else None,
        "rtol": plan.tolerance.relative,
        "atol": plan.tolerance.absolute,
        "buffers": buffers,
        "uncompared": told.get("uncompared", []),
        "seconds": told.get("seconds", []),
        "varying": told.get("varying", []),
        "notes": notes,
    }


def render(report: dict[str, Any]) -> str:
    lines = [f"{report['name']} on {report['device']}", *(f"note: {note}" for note in report["notes"])]
    if report["fault"]:
        return "\n".join(map(printable, [*lines, f"the kernel failed: {report['fault']}"]))
    buffers, seconds = report["buffers"], report["seconds"]
    differing = [buffer for buffer in buffers if not buffer["equal"]]
    shown = buffers if len(buffers) - len(differing) <= _MOST_EQUAL_SHOWN else differing
    lines += [line for buffer in shown for line in comparison_lines(buffer, ("recorded", "replayed"))]
    if len(seconds) > 1:
        least, median, most = (f"{pick(seconds) * 1e6:,.1f} us" for pick in (min, statistics.median, max))
        lines.append(f"time per launch over {len(seconds)} repeats: median {median}, least {least}, most {most}")
        varying = ", ".join(report["varying"])
        lines.append(f"results vary between repeats: {varying}" if varying else "every repeat gave the same bytes")
    rule = (
        f"within rtol {report['rtol']:g} and atol {report['atol']:g}"
        if report["rtol"] or report["atol"]
        else "bit for bit"
    )
    if not buffers:
        lines.append("the kernel ran; the dump has no outputs to compare with")
    elif differing:
        lines.append(f"differs: {len(differing)} of {counted(len(buffers), 'buffer')}, compared {rule}")
    else:
        lines.append(f"equal: {counted(len(buffers), 'buffer')}, compared {rule}")
    if (report["rtol"] or report["atol"]) and any(not buffer["dtype"] for buffer in differing):
        lines[-1] += "; a buffer of unknown dtype is compared bit for bit"
    if buffers and report["uncompared"]:
        lines[-1] += f"; not compared, for want of recorded outputs: {', '.join(report['uncompared'])}"
    return "\n".join(map(printable, lines))


def _run_in_child(plan: Plan) -> tuple[dict[str, Any], int, bytes]:
    """What the child told us, how it ended, and what the runtime and the kernel printed."""
    told: dict[str, Any] = {}
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryFile() as output, receiver:
        child = context.Process(target=_child, args=(plan, sender, output.fileno()), daemon=True)
        child.start()
        sender.close()
        with suppress(EOFError):
            while True:
                told |= receiver.recv()
        child.join()
        output.seek(0)
        printed = output.read()
    sys.stderr.write("".join(f"{printable(line)}\n" for line in printed.decode(errors="replace").splitlines()))
    return told, child.exitcode or 0, printed


def _child(plan: Plan, parent: Connection, output: int) -> None:
    os.dup2(output, 1)  # stdout is the report's
    os.dup2(output, 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    libc = ctypes.CDLL(None)
    try:
        if Session(plan, parent.send).run():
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
