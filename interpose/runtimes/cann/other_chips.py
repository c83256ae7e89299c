"""Finds libraries built for another chip. They register nothing, and yet their launch functions report success."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from interpose.errors import Error, Unavailable
from interpose.runtimes.callers import OwnThread
from interpose.runtimes.cann.device import CannDevice
from interpose.runtimes.shim import Shim


def finder(shim: Shim) -> Callable[[], Iterable[str]]:
    """The chip is asked for now, since the runtime may have shut down by the time that it matters."""
    try:
        return partial(_libraries, shim, CannDevice(OwnThread(shim), 0).target)
    except Unavailable:
        return tuple


def _libraries(shim: Shim, soc: str) -> Iterator[str]:
    from interpose.binaries import ascend_socs

    for line in Path("/proc/self/maps").read_bytes().splitlines():
        addresses, permissions, _, _, _, *path = os.fsdecode(line).split(maxsplit=5)
        if "x" not in permissions or not path or not os.path.isfile(path[0]):
            continue
        with suppress(Error, OSError):
            socs = ascend_socs(Path(path[0]))
            address = int(addresses.partition("-")[0], 16)
            if socs and soc.lower() not in socs and not shim.agent.gave_cann_code(address):
                yield (
                    f"{path[0]} registered no kernel: it was built for {', '.join(socs)}, but this device is {soc}; "
                    f"build it with SOC_VERSION={soc}"
                )
