"""Which launches are not known to have finished."""

from collections.abc import Iterable

from interpose.runs.lanes import Wait
from interpose.runs.launch import StoredLaunch

_PER_THREAD_STREAM = 2
_LEGACY_STREAM = 1


def queue(device: int, stream: int, thread: int) -> tuple[int, ...]:
    """A handle names one stream, except for the default streams: each device, or each thread, has its own."""
    if stream == _PER_THREAD_STREAM:
        return stream, device, thread
    return (0, device) if stream in (0, _LEGACY_STREAM) else (stream,)


def queue_of(launch: StoredLaunch) -> tuple[int, ...]:
    return queue(launch.record.device, launch.record.stream, launch.thread)


def by_stream(launches: Iterable[StoredLaunch]) -> list[list[StoredLaunch]]:
    """In the order given, both the streams and each one's launches."""
    streams: dict[tuple[int, ...], list[StoredLaunch]] = {}
    for launch in launches:
        streams.setdefault(queue_of(launch), []).append(launch)
    return list(streams.values())


def covers(wait: Wait, launch: StoredLaunch) -> bool:
    if wait.stream is None:
        return wait.device == launch.record.device
    return queue(wait.device, wait.stream, wait.thread) == queue_of(launch)


def unfinished(launches: Iterable[StoredLaunch], waits: Iterable[Wait]) -> list[StoredLaunch]:
    """The launches that reached the device, and after which no successful wait began. `waits` is oldest first."""
    devices: dict[int, int] = {}
    queues: dict[tuple[int, ...], int] = {}
    for wait in waits:
        if wait.status != 0:
            continue
        if wait.stream is None:
            devices[wait.device] = wait.time
        else:
            queues[queue(wait.device, wait.stream, wait.thread)] = wait.time

    def waited_for(launch: StoredLaunch) -> bool:
        last_wait = max(devices.get(launch.record.device, -1), queues.get(queue_of(launch), -1))
        return launch.status == 0 and last_wait >= launch.record.time

    return [
        launch for launch in launches if not (launch.captured or launch.skipped or launch.status or waited_for(launch))
    ]
