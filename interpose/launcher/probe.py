"""Asks one runtime for its devices and prints the answer as JSON. `doctor` runs this in a child, which may crash."""

import ctypes
import json
import os
import sys
from pathlib import Path
from typing import Any

from interpose.errors import Error, Unavailable
from interpose.runtimes.library import Library
from interpose.runtimes.runtime import runtime_named


def probe(runtime: str, name: str, answer: dict[str, Any]) -> None:
    call = Library(name)
    first = runtime_named(runtime).device(call, 0)
    count_call = f"{first.PREFIX}GetDeviceCount"
    if not call.has(count_call):
        raise OSError(f"it has no {count_call}, so it is some other library of that name")
    mapped = (line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines())
    stem = Path(name).name.partition(".")[0]
    answer["library"] = next((path for path in mapped if Path(path).name.startswith(f"{stem}.")), name)
    answer["version"], count = first.runtime_version(), ctypes.c_int()
    if (status := call(count_call, count)) or not count.value:
        raise Unavailable(f"it sees no device ({count_call} returned {status})")
    devices = [runtime_named(runtime).device(call, number) for number in range(count.value)]
    answer["devices"] = [device.target for device in devices]
    # An intercepted call, so that under the shim the embedded interpreter starts.
    first.check(f"{first.PREFIX}SetDevice", 0)
    first.free(first.allocate(256))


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
