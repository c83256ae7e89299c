"""Asks one runtime for its devices and prints the answer as JSON. `doctor` runs this in a child, which may crash."""

import ctypes
import json
import os
import sys
from pathlib import Path
from typing import Any

from interpose.errors import Error, Unavailable
from interpose.runtimes.cann.device import CannDevice
from interpose.runtimes.hip.device import HipDevice
from interpose.runtimes.library import Library

# The device's class, then the calls that count devices, select one and give the runtime's version.
_RUNTIMES = {
    "hip": (HipDevice, "hipGetDeviceCount", "hipSetDevice", "hipRuntimeGetVersion"),
    "cann": (CannDevice, "rtGetDeviceCount", "rtSetDevice", None),
}


def probe(runtime: str, name: str, answer: dict[str, Any]) -> None:
    device_class, count_call, select_call, version_call = _RUNTIMES[runtime]
    call = Library(name)
    if not call.has(count_call):
        raise OSError(f"it has no {count_call}, so it is some other library of that name")
    mapped = (line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines())
    stem = Path(name).name.partition(".")[0]
    answer["library"] = next((path for path in mapped if Path(path).name.startswith(f"{stem}.")), name)
    version, count = ctypes.c_int(), ctypes.c_int()
    if version_call and call(version_call, version) == 0:
        answer["version"] = f"{version.value // 10_000_000}.{version.value // 100_000 % 100}"
    if (status := call(count_call, count)) or not count.value:
        raise Unavailable(f"it sees no device ({count_call} returned {status})")
    devices = [device_class(call, number) for number in range(count.value)]
    answer["devices"] = [device.target for device in devices]
    # An intercepted call, so that under the shim the embedded interpreter starts.
    devices[0].check(select_call, 0)
    devices[0].free(devices[0].allocate(256))


if __name__ == "__main__":
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # runtimes print to stdout
    result: dict[str, Any] = {}
    try:
        probe(sys.argv[1], sys.argv[2], result)
    except (OSError, Error) as error:
        result["problem"] = str(error)
    with output:
        json.dump(result, output)
