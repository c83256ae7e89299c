"""Crash reports as lines of text."""

import signal
from collections.abc import Iterator
from typing import Any

from interpose.model.frames import best_places, shortest
from interpose.reports.crash import PROCESSES_IN_FULL, STREAMS_LISTED
from interpose.reports.summary_text import who
from interpose.runtimes.error_codes import TIMED_OUT
from interpose.text import byte_count, counted, printable

_LAUNCHES_SHOWN = 20
_MEMBERS_SHOWN = 40
_FRAMES_SHOWN = 3


def render(reports: list[dict[str, Any]]) -> list[str]:
    """When one rank fails, the launcher kills the others. Those get a line each."""
    telling_more = [report for report in reports if report["fault"] or report["errors"] or _knows_address(report)]
    in_full = (telling_more or reports)[:PROCESSES_IN_FULL]
    lines = [line for report in in_full for line in _report(report)]
    for report in reports:
        if not any(report is shown for shown in in_full):
            lines.append(f"{_headline(report)}, with {counted(report['unfinished_count'], 'unfinished launch')}")
    for step in next((report["advice"] for report in in_full if report["advice"]), ()):
        lines += [f"{step['why']}:", f"  {step['command']}"]
    rerun = next((report for report in in_full if report["rerun"] and _went_wrong(report)), None)
    if rerun and not _is_caught(rerun):
        lines += ["to catch the inputs next time:", f"  {rerun['rerun']}"]
    return [printable(line) for line in lines]


def _knows_address(report: dict[str, Any]) -> bool:
    return bool(report["address"] and report["address"]["relation"] != "unknown")


def _is_caught(report: dict[str, Any]) -> bool:
    culprit = report["culprit"]
    launches = [each for each in report["unfinished"] if not culprit or each["index"] == culprit["index"]]
    knows_member = culprit and culprit["member"] is not None
    return all(each["dump"] and (knows_member or "launches" not in each) for each in launches)


def _went_wrong(report: dict[str, Any]) -> bool:
    return bool(report["fault"] or report["errors"] or report["address"] or report["state"] in ("died", "unknown"))


def _headline(report: dict[str, Any]) -> str:
    status = report["status"]
    if report["state"] == "running":
        ending = "is still running"
    elif report["state"] == "unknown":
        ending = "has not exited: it is still running on its host, or died"
    elif status is not None and status < 0:
        ending = f"was ended by signal {-status} ({signal.strsignal(-status)})"
    elif status is not None:
        ending = f"exited with status {status}"
    elif report["state"] == "exited":
        ending = "exited"
    else:
        ending = "did not exit normally: it crashed, was killed or called _exit"
    return f"{who(report)} {ending}"


def _report(report: dict[str, Any]) -> Iterator[str]:
    yield _headline(report)
    if fault := report["fault"]:
        if fault["address"]:
            what = f"GPU memory fault at {fault['address']}"
        elif fault["task"] is None:
            what = "the runtime aborted after an error on the device"
        else:
            what = f"task {fault['task']} of stream {fault['task_stream']} failed with {fault['code']}"
        yield f"  {what}{_because(fault)}"
    for error in report["errors"]:
        if error["code"] == TIMED_OUT:
            yield f"  {error['explanation']}"
        else:
            explained = fault and fault["code"] == error["code"]
            if error["call"] or not explained:
                call = error["call"] or "waiting for a launch"
                yield f"  {call} returned {error['code']}{'' if explained else _because(error)}"
    if report["address"]:
        yield from _address(report["address"])
    if not (report["fault"] or report["errors"]):  # else the hook only waited for the kernel that failed
        yield from _hooks(report)
    yield from _launches(report)


def _hooks(report: dict[str, Any]) -> Iterator[str]:
    verb = "is" if report["state"] == "running" else "was"
    for hook in report["running_hooks"]:
        waiting = ", and may only be waiting for the device" if report["unfinished_count"] else ""
        yield f"  hook {hook['hook']} {verb} running{waiting}"
        if launch := hook["before"]:
            yield f"    before the real call of {launch['text'].removesuffix(' [call has not returned]')}"


def _because(error: dict[str, Any]) -> str:
    return f": {error['explanation']}" if error["explanation"] else ""


def _address(place: dict[str, Any]) -> Iterator[str]:
    relation, distance = place["relation"], place["distance"]
    if allocation := place["allocation"]:
        state = "freed" if allocation["freed"] else "live"
        owner = (
            f"alloc{allocation['serial']} ({state}, {byte_count(allocation['size'])} of {allocation['kind']} memory "
            f"at {allocation['address']})"
        )
        where = {
            "inside": f"at offset {distance} in",
            "before": f"{counted(distance, 'byte')} before the start of",
            "after": f"{counted(distance, 'byte')} past the end of" if distance else "the first byte past the end of",
        }
        yield f"  {place['address']} is {where[relation]} {owner}"
    elif relation == "null":
        yield f"  {place['address']} is a null pointer" + (" plus an offset" if distance else "")
    else:
        yield f"  {place['address']} is in or near no recorded allocation: a host pointer, or a wild one"
    for user in place["launches"]:
        state = "unfinished" if user["unfinished"] else "finished"
        yield f"    #{user['index']} {user['name']} ({state}) had {user['argument']}={user['pointer']}"
    if not place["launches"]:
        yield "    no recent launch had a pointer there among its arguments"
    for each in place["overflows"]:
        unit = "bytes" if each["element_size"] == 1 else f"elements of {each['element_size']} bytes"
        away = f"2^{abs(each['elements']).bit_length() - 1} {unit} {'before' if each['elements'] < 0 else 'after'}"
        inside = f"offset {each['offset']:,} in {each['argument']} of #{each['index']} {each['name']}"
        yield f"    it is {away} {inside}: an index of 32 bits may have overflowed"


def _launches(report: dict[str, Any]) -> Iterator[str]:
    launches, count, culprit = report["unfinished"], report["unfinished_count"], report["culprit"]
    if culprit:
        reason = "the runtime named its task" if culprit["known_by"] == "task" else "--sync waited for each launch"
        yield f"  the culprit ({reason}):"
        yield from _launch(next(each for each in launches if each["index"] == culprit["index"]), culprit["member"])
        count -= 1
    amount = ("at least " if report["older_dropped"] else "") + counted(count, "launch")
    if not count:
        if not culprit:
            host_side = report["state"] == "died" and not (
                report["fault"] or report["errors"] or report["running_hooks"]
            )
            yield "  no recorded launch is unfinished" + (", so the cause is probably on the host" if host_side else "")
    elif culprit:
        yield f"  also not known to have finished: {amount}, which `interpose trace` lists"
    elif not _went_wrong(report):
        yield f"  {amount} not known to have finished, oldest first; each stream is at its oldest or beyond:"
    else:
        advice = "" if report["sync"] or count == 1 else " (only --sync tells which is the culprit)"
        yield f"  suspects: {amount} not known to have finished, oldest first{advice}:"
    if not culprit:
        yield from _streams(report["streams"], {launch["index"]: launch for launch in launches})
    if report["launched_after_failure"]:
        yield f"  {counted(report['launched_after_failure'], 'launch')} came after the failure"


def _streams(streams: list[dict[str, Any]], launches: dict[int, dict[str, Any]]) -> Iterator[str]:
    """A stream that hangs or dies does so at one of its oldest launches. The newest shows where the host had got to."""
    shown = streams[:STREAMS_LISTED]
    for stream in shown:
        count, oldest = stream["unfinished_count"], stream["oldest"][: _LAUNCHES_SHOWN // len(shown)]
        if len(streams) > 1:
            yield f"   stream {stream['stream']} of device {stream['device']}, with {counted(count, 'launch')}:"
        for index in oldest:
            yield from _launch(launches[index])
        if (between := count - len(oldest) - 1) > 0:
            yield f"    ... {between:,} more, which `interpose trace` lists, and last:"
        if between >= 0:
            yield from _launch(launches[stream["newest"]])
    if rest := streams[STREAMS_LISTED:]:
        yield f"   ... and {counted(len(rest), 'more stream')}: `interpose show --json` lists them"


def _launch(launch: dict[str, Any], failed_member: int | None = None) -> Iterator[str]:
    yield f"    {launch['text']}"
    if "sent" in launch:
        yield f"      sent as {launch['sent']['text']}"
    yield from (f"      from {place}" for place in best_places(launch["stack"], _FRAMES_SHOWN))
    if launch["dump"]:
        yield f"      saved in {shortest(launch['dump'])}"
    members = [each for each in launch.get("launches", ()) if failed_member in (None, each["index"])][::-1]
    yield from (f"      {member['text']}" for member in members[:_MEMBERS_SHOWN])
    if members[_MEMBERS_SHOWN:]:
        yield f"      ... and {len(members) - _MEMBERS_SHOWN:,} earlier kernels: `interpose trace` lists them"
