"""Which kernel crashed or hangs, from the latest launches and waits of each process."""

import os
from bisect import insort
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from interpose.errors import InputError
from interpose.progress import tracked
from interpose.reports import fault_address, refusals
from interpose.reports.advice import Advisor
from interpose.reports.source_lines import SourceLines
from interpose.reports.unfinished import by_stream, covers, unfinished
from interpose.runs.lanes import Wait
from interpose.runs.launch import StoredLaunch
from interpose.runs.process import Process
from interpose.runtimes.error_codes import ErrorCodes
from interpose.runtimes.runtime import runtime_named

_LAUNCHES_LISTED = 200
_OLDEST_LISTED = 20
STREAMS_LISTED = 8
PROCESSES_IN_FULL = 8
_END_OF_TIME = 1 << 64


def crashes(
    processes: Sequence[Process],
    *,
    address: int | None = None,
    command: Sequence[str] | None = None,
    status: int | None = None,
    for_text: bool = False,
) -> list[dict[str, Any]]:
    """A report on each process that failed or has not ended. `command` and `status` are known only to `run`.

    The text gives only a line to most processes that were merely stopped, so `for_text` does not list their launches.
    """
    reports: list[tuple[tuple[bool, int], dict[str, Any]]] = []
    sources = SourceLines()
    for process in tracked(processes, "Looking for crashes"):
        own_status = status if process.parent == os.getpid() else None
        state = "died" if own_status is not None and own_status < 0 else process.state
        # Workers often leave by _exit, which looks like a death. In a job that succeeded it is none.
        cut_short = state != "exited" if status is None else state == "died" and status != 0
        troubled = process.events["fault"] or any(lane.has_failed_call() for lane in process.lanes)
        if not (cut_short or troubled or address is not None):
            continue
        analysis = _Analysis(process, address, sources)
        in_full = not for_text or len(reports) < PROCESSES_IN_FULL or analysis.has_failed or address is not None
        report = analysis.report(command, in_full)
        if cut_short or report["errors"] or report["fault"] or address is not None:
            reports.append((analysis.urgency, {**report, "state": state, "status": own_status}))
    return [report for _, report in sorted(reports, key=lambda entry: entry[0])]


def refused_launches(process: Process) -> list[dict[str, Any]]:
    """Launch calls in the rings that the runtime turned down: the latest for each kernel, code and cause."""
    if not any(lane.has_failed_call() for lane in process.lanes):
        return []
    # A loop can repeat one refused launch thousands of times.
    alike = {(each.kernel, each.status, each.record.geometry): each for each in process.latest()[0] if each.status}
    refused = (each for each in alike.values() if refusals.is_refused(each))
    latest = {(each.kernel, each.status, *refusals.broken_limits(each)): each for each in refused}
    return [{**process.identity, **_launch_json(launch), **refusals.explained(launch)} for launch in latest.values()]


class _Analysis:
    def __init__(self, process: Process, address: int | None, sources: SourceLines) -> None:
        self._process = process
        self._sources = sources
        self._address = address
        self._launches, waits = process.latest()
        self._hooks = list(process.running_hooks())
        # A graph is another matter: its hooks may have run some of its kernels.
        held = {hook.held.data for hook in self._hooks if hook.held and not hook.held.is_graph}
        self._launches = [launch for launch in self._launches if launch.data not in held]
        self._dumps = process.dumps_by_launch()
        launch_calls = {launch.record.call for launch in self._launches}
        self._our_waits = {wait for wait in waits if wait.status and wait.call in launch_calls}
        self._fault = next(iter(process.events["fault"]), None)
        failed_calls = (_as_wait(each) for each in self._launches if each.status and not refusals.is_misleading(each))
        failures = sorted((call for call in (*waits, *failed_calls) if call.status), key=lambda call: call.time)
        self._errors = [call for call in failures if call.status in self._codes(call).on_device]
        first_error = self._errors[0].time if self._errors else _END_OF_TIME
        self._failed_at: int = self._fault["time"] if self._fault else first_error
        # Once the device has failed, a wait that succeeds says nothing about the work before it.
        pending = unfinished(self._launches, (wait for wait in waits if wait.time < min(self._failed_at, first_error)))
        self._suspects = [launch for launch in pending if launch.record.time <= self._failed_at]
        self._later = len(pending) - len(self._suspects)
        if not self._errors:
            timeouts = (call for call in failures if self._codes(call).is_timeout(call.status))
            self._errors = [call for call in timeouts if self._still_stands(call)]
        self._named = self._failed_task()
        # A call that runs a graph to its end returns that graph's own failure.
        failed = [launch for launch in self._launches if launch.is_graph and _as_wait(launch) in self._errors[:1]]
        for launch in filter(None, [self._named, *failed]):
            if launch not in self._suspects:
                insort(self._suspects, launch, key=lambda suspect: suspect.record.time)

    @property
    def has_failed(self) -> bool:
        return bool(self._fault or self._errors)

    @property
    def urgency(self) -> tuple[bool, int]:
        """One rank's failure brings on those of the others, so the earliest comes first."""
        if self._failed_at == _END_OF_TIME:
            return not self._errors, _END_OF_TIME
        return False, self._failed_at + self._process.clock_offset

    def _codes(self, call: Wait) -> ErrorCodes:
        return _codes(self._process.runtime_of(call.call))

    def _still_stands(self, timeout: Wait) -> bool:
        return any(launch.record.time <= timeout.time and covers(timeout, launch) for launch in self._suspects)

    def _failed_task(self) -> StoredLaunch | None:
        """CANN names the task that failed. Ids wrap around, so the latest launch with them is meant."""
        if not self._fault or self._fault["task"] is None:
            return None
        task = self._fault["task"], self._fault["task_stream"]
        for launch in reversed(self._launches):
            if launch.record.time > self._failed_at or launch.captured or launch.status != 0:
                continue
            if self._fault["device"] in (None, launch.record.device) and any(
                (each.record.task, each.record.task_stream) == task for each in (launch, *launch.members)
            ):
                return launch
        return None

    def _culprit(self) -> tuple[StoredLaunch | None, str | None]:
        if self._named:
            return self._named, "task"
        if not self._process.sync or not self.has_failed:
            return None, None
        # A launch that hangs is followed by others, each of which times out too.
        in_flight = [launch for launch in self._suspects if self._fault or launch.record.time <= self._errors[0].time]
        return (in_flight[0], "sync") if len(in_flight) == 1 else (None, None)

    def report(self, command: Sequence[str] | None, in_full: bool) -> dict[str, Any]:
        culprit, known_by = self._culprit()
        address = self._address
        if address is None and self._fault and self._fault["address"]:
            address = int(self._fault["address"], 16)
        place = None
        if address is not None:
            place = fault_address.describe(self._process, address, self._failed_at, self._ran(), self._suspects)
        streams = by_stream(self._suspects)
        listed = self._listed(streams, culprit) if in_full else []
        # The application's own call is the one that its user knows.
        by_preference = sorted(self._errors, key=self._is_our_wait)
        first_of_each = {error.status: error for error in reversed(by_preference)}
        advisor = Advisor(self._process, command)
        names = self._likeliest_kernels(culprit, place) if in_full else []
        report = {
            **self._process.identity,
            "sync": self._process.sync,
            "fault": self._fault_json(),
            "errors": [self._error_json(error) for error in sorted(first_of_each.values(), key=lambda e: e.time)],
            "address": place,
            "running_hooks": [
                {"hook": name, "before": None if held is None else _launch_json(held)} for name, held in self._hooks
            ],
            "culprit": culprit
            and {"index": culprit.record.launch_index, "known_by": known_by, **self._member(culprit)},
            "unfinished": [{**_launch_json(launch), **self._saved(launch)} for launch in listed],
            "unfinished_count": len(self._suspects),
            "streams": [_stream_json(launches) for launches in streams],
            "older_dropped": self._older_dropped(),
            "launched_after_failure": self._later,
            "rerun": advisor.rerun(names, has_culprit=culprit is not None) if names else None,
        }
        return {**report, "advice": advisor.next_steps(report, self._symptoms())}

    def _listed(self, streams: list[list[StoredLaunch]], culprit: StoredLaunch | None) -> list[StoredLaunch]:
        """Newest first. A stream stops at its oldest launches, so those are listed however many came after them."""
        ends = (launch for each in streams[:STREAMS_LISTED] for launch in (*each[:_OLDEST_LISTED], each[-1]))
        listed = {culprit, *ends, *self._suspects[-_LAUNCHES_LISTED:]}
        return [launch for launch in reversed(self._suspects) if launch in listed]

    def _saved(self, launch: StoredLaunch) -> dict[str, Any]:
        """The log has no call stacks, but a launch's dump or finding does."""
        index = launch.record.launch_index
        kernels = self._failed_members(launch) or launch.members[::-1] or [launch]
        folder = next(filter(None, (self._dumps.get(kernel.record.launch_index) for kernel in kernels)), None)
        stack = next((event["stack"] for event in self._process.events["finding"] if event["launch"] == index), None)
        if folder and not stack:
            from interpose.dumps.dump import Dump

            with suppress(InputError):
                stack = Dump(folder).manifest["stack"]
        return {"dump": folder and str(folder), "stack": self._sources.added_to(stack or [])}

    def _ran(self) -> list[StoredLaunch]:
        before = (launch for launch in self._launches if launch.record.time <= self._failed_at)
        return [launch for launch in before if not (launch.captured or launch.skipped or launch.status)]

    def _older_dropped(self) -> bool:
        """Whether the unfinished launches reach back to where the rings begin."""
        oldest = {launch.thread: launch for launch in reversed(self._launches)}
        reach_back = any(oldest[launch.thread] is launch for launch in self._suspects)
        return reach_back and any(lane.dropped for lane in self._process.lanes)

    def _failed_members(self, graph: StoredLaunch) -> list[StoredLaunch]:
        if self._process.sync and not self._named and (running := graph.running_member) is not None:
            return [member for member in graph.members if member.record.launch_index == running][:1]
        task = (self._fault["task"], self._fault["task_stream"]) if self._fault else None
        return [member for member in graph.members if (member.record.task, member.record.task_stream) == task]

    def _member(self, culprit: StoredLaunch) -> dict[str, Any]:
        members = self._failed_members(culprit)
        return {"member": members[0].record.launch_index if len(members) == 1 else None}

    def _fault_json(self) -> dict[str, Any] | None:
        if not (fault := self._fault):
            return None
        codes = _codes(fault["runtime"])
        reasons = codes.fault_reasons(fault["reason"] or 0)
        explanation = ", ".join(reasons) or (fault["code"] and codes.explain(fault["code"]))
        explanation = codes.queue_error if fault["queue_error"] else explanation
        kept = {key: fault[key] for key in ("runtime", "address", "task", "task_stream", "device", "code")}
        return {**kept, "explanation": explanation or None}

    def _error_json(self, error: Wait) -> dict[str, Any]:
        explanation = self._codes(error).explain(error.status)
        call = None if self._is_our_wait(error) else self._process.call_name(error.call)
        return {"call": call, "code": error.status, "explanation": explanation}

    def _is_our_wait(self, error: Wait) -> bool:
        """The wait of a hook, or of --sync, is logged under the call of its launch."""
        return error in self._our_waits

    def _likeliest_kernels(self, culprit: StoredLaunch | None, place: dict[str, Any] | None) -> list[str]:
        is_one_kernel = culprit is not None and (not culprit.is_graph or self._failed_members(culprit))
        users = place["launches"] if place and not is_one_kernel else []
        if names := [user["name"] for user in users if user["unfinished"]]:
            return names
        launches = [culprit] if culprit else self._suspects[::-1]
        return [each.kernel.label for one in launches for each in self._failed_members(one) or one.members or [one]]

    def _symptoms(self) -> list[str]:
        codes: list[tuple[ErrorCodes, int | None]] = [(self._codes(error), error.status) for error in self._errors]
        if fault := self._fault:
            table = _codes(fault["runtime"])
            codes.append((table, table.memory_fault if fault["address"] else fault["code"]))
        found = (symptom for table, code in codes for symptom, among in table.symptoms.items() if code in among)
        return list(dict.fromkeys(found))


def _codes(runtime: str) -> ErrorCodes:
    return runtime_named(runtime).error_codes


def _as_wait(launch: StoredLaunch) -> Wait:
    """A launch call can report an earlier kernel's failure, as a wait does."""
    logged = launch.record
    return Wait(launch.thread, logged.call, logged.device, logged.time, logged.stream, logged.status)


def _stream_json(launches: list[StoredLaunch]) -> dict[str, Any]:
    first = launches[0].record
    oldest = [launch.record.launch_index for launch in launches[:_OLDEST_LISTED]]
    ends = {"oldest": oldest, "newest": launches[-1].record.launch_index}
    return {"device": first.device, "stream": f"{first.stream:#x}", "unfinished_count": len(launches), **ends}


def _launch_json(launch: StoredLaunch) -> dict[str, Any]:
    fields = {**launch.to_json(), "text": launch.line()}
    if launch.sent:
        fields["sent"]["text"] = launch.as_sent.line()
    for stored, member in zip(fields.get("launches", ()), launch.members, strict=True):
        stored["text"] = member.line()
    return fields
