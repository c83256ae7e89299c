"""A hook that counts the bytes that interpose copies from the device, and the bytes of each launch's float tensors."""

import json
from collections import Counter
from pathlib import Path

import interpose
from interpose.runtimes.hip.device import HipDevice

counts = Counter()
start_read = HipDevice.start_read


def counting_read(device, address, into):
    counts["copied"] += len(into)
    start_read(device, address, into)


HipDevice.start_read = counting_read


@interpose.on_launch
def count(launch):
    floats = [use for use in interpose.Check.uses(launch) if "float" in (use.buffer.dtype or "")]
    tensors = {use.buffer.address: use.buffer.window for use in floats}
    written = {use.buffer.address for use in floats if not use.is_read_only}
    inputs = {use.buffer.address for use in floats if use.buffer.role != "output"}
    counts["all"] += sum(tensors.values())
    counts["written"] += sum(tensors[address] for address in written)
    counts["overwritten"] += sum(tensors[address] for address in written & inputs)


@interpose.on_exit
def end():
    Path("bytes.json").write_text(json.dumps(counts))
