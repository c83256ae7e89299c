"""Checks and digests read a large buffer through pinned memory, which is reused from one piece to the next."""

import sys

import numpy
import pytest

import interpose
from tests.bed import product
from tests.integration.checks import planted

COUNT = (9 << 18) + 128  # of floats; the last piece is short
START = f"""
import ctypes, sys
from devices import Cann, Hip

device = {{"hip": Hip, "cann": Cann}}[sys.argv[1]](sys.argv[2])
values = [1] * {COUNT}
values[1000] = values[-1] = float("nan")
out, a = device.upload(values), device.upload([0, 1, 0])
"""
DIVIDES = """
device.launch("divide", a, a, out, 3)
device.wait()
"""
BEHIND_BLOCKED_STREAMS = """
own, flag = device.stream, device.make("hipHostMalloc", (), (8, 0))
ctypes.c_int64.from_address(flag).value = 0
for _ in range(4):
    device.stream = device.make("hipStreamCreateWithPriority", (), (1, 1))
    device.launch("spin", flag)
device.stream = own
for _ in range(3):
    device.launch("hold", out)
ctypes.c_int64.from_address(flag).value = 1
device.call("hipDeviceSynchronize")
device.launch("hold", out)
"""
READING = """
@interpose.on_launch("hold")
def read(launch):
    try:
        launch.annotate("read", sum(map(len, launch.args[0].buffers[0].pieces())))
    except interpose.Unavailable as error:
        launch.annotate("read", str(error))
"""


def run(folder, vendor, script, *flags, **options):
    program = [sys.executable, "-Bc", START + script, vendor, planted.command(vendor)[-1]]
    variables = planted.environment(vendor) | {"PYTHONPATH": str(planted.HERE)}
    result = product.run(folder, program, *flags, config=planted.SIGNATURES, env=variables, **options)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.parametrize("vendor", planted.VENDORS)
def test_old_nans_stay_old_and_the_digest_covers_every_piece(tmp_path, vendor):
    result = run(tmp_path, vendor, DIVIDES, "--check", "nan", "--digest", "*")
    (finding,) = result.events("finding")
    assert "got 2 NaN, the first at index 0;" in finding["message"]

    values = numpy.ones(COUNT, "float32")
    values[[1000, -1]] = numpy.nan
    out = result.notes["digest"][0]["buffers"][2]
    assert out["before"] == [interpose.hasher(values.tobytes()).hexdigest()] != out["after"]
    assert out["written"]["size"] == 12


def test_only_the_first_read_behind_blocked_streams_takes_the_whole_timeout(tmp_path):
    result = run(tmp_path, "hip", BEHIND_BLOCKED_STREAMS, "--wait-timeout=2", hook=READING)
    first, *later, last = result.notes["read"]
    assert "did not return in 2 s" in first and last == 4 * COUNT
    assert ["share a hardware queue" in each for each in later] == [True, True]
