"""Our rules of order, against what the real runtimes do and what they export."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.bed import debian, hip, product
from tests.integration.checks import planted
from tests.integration.hip import call_table
from tests.integration.hip.bench import symbols

WAITING = {
    *("null stream after blocking", "blocking after null stream", "synchronize the null stream"),
    *("null stream after per-thread", "per-thread after null stream", "hipFree", "hipHostFree"),
    *("hipMemcpy up", "hipMemcpy down", "hipMemcpyWithStream", "hipMemset at an offset", "hipMemset, pinned"),
}
WAITING_IN_5_2 = {"hipMemset", "hipMemcpy within the device"}

MAY_ORDER = re.compile(r"Memcpy|Memset|Event|Stream|Sync|Async|Wait|Semaphore|HostFunc|HostNode|BatchMemOp|Free|Notify")
# Calls that sound as if they might order work, and why they are not followed.
LEFT_OUT = {
    "it only reads or sets a property": r"hip\w*Stream\w*(Get|Set|Copy|IsCapturing|CaptureMode)\w*|hip\w*GetStream\w+",
    "it makes or ends a handle": r"hip(EventCreate\w*|(Import|Destroy)ExternalSemaphore|MemAddressFree)",
    "it changes a graph, and the node was seen when it was added": r"hip\w*Graph\w*Node(Get|Set)\w*",
    "it stays within its graph": r"hip\w*GraphAddMem(cpy|set|Free)Node\w*|hipStreamUpdateCaptureDependencies",
    "the runtime does not implement it": r"hipCtxSynchronize|hipMemMapArrayAsync",
}


@pytest.mark.parametrize("version", hip.EVERY_VERSION)
def test_there_is_a_race_exactly_where_the_real_runtime_does_not_wait(tmp_path, version):
    waiting = WAITING | (WAITING_IN_5_2 if version == "5.2.3" else set())
    command = [sys.executable, "-B", Path(__file__).with_name("hip_waits.py"), planted.command("hip")[-1], *waiting]
    # Streams that share a hardware queue would hold each other up by chance.
    variables = hip.environment(version, latency=0) | {"GPU_MAX_HW_QUEUES": "16"}
    result = product.run(tmp_path, command, "--check", "races", env=variables)
    waited = json.loads(result.stdout)
    assert {name for name in waited if waited[name]} == waiting
    racing = [frame["file"] for each in result.events("finding") for frame in each["stack"] if frame["file"] in waited]
    assert racing == [name for name in waited if not waited[name]], result.stderr
    assert result.events("warning") == []


def test_hip_exports_no_ordering_call_that_we_miss():
    with debian.trial(hip.newest_packages()):
        exports = set().union(*(symbols(hip.library(version), "--defined-only") for version in hip.EVERY_VERSION))
        others = {name for name in exports if name.startswith("hip") and MAY_ORDER.search(name)}
        others -= {line.name for line in call_table.lines()}
        assert {name for name in others if not re.fullmatch("|".join(LEFT_OUT.values()), name)} == set()
    assert [reason for reason, rule in LEFT_OUT.items() if not any(re.fullmatch(rule, name) for name in others)] == []
