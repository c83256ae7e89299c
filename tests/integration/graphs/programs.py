"""programs.py CODE SCENARIO: the scenarios of programs.hip, on CANN."""

import ctypes
import sys
from contextlib import contextmanager

from tests.integration.checks.devices import Cann

N, BYTES = 64, 256
TO_HOST, ON_DEVICE = 2, 3
device = Cann(sys.argv[1])
call, launch, stream = device.call, device.launch, device.stream


def show(x):
    device.wait()
    first = ctypes.c_float()
    call("aclrtMemcpy", ctypes.byref(first), 4, x, 4, TO_HOST)
    print(f"{first.value:g}")


def three_kernels(x):
    for name in ("add_one", "spoil", "mend"):
        launch(name, x)


def chain(run=device.launch_graph):
    x = device.upload([0] * N)
    with device.capture():
        three_kernels(x)
    for _ in range(3):
        run()
    show(x)


def blocking():
    chain(lambda: call("aclmdlRIExecute", device.graph, -1))


def without_graph():
    x = device.upload([0] * N)
    for _ in range(3):
        three_kernels(x)
    show(x)


def stale():
    x = device.upload([0] * N)
    with device.capture():
        launch("add_one", x)
    device.launch_graph()
    show(x)
    device.free(x)
    assert any(device.allocate(BYTES) == x for _ in range(1000))
    device.launch_graph()
    device.wait()


def fault():
    x = device.upload([0] * N)
    with device.capture():
        launch("add_one", x)
        launch("add_far", x, 1 << 30)
        launch("mend", x)
    device.launch_graph()
    show(x)


@contextmanager
def on(other):
    device.stream = other
    yield
    device.stream = stream


def follow(earlier, later):
    event = device.make("aclrtCreateEvent", (), ())
    call("aclrtRecordEvent", event, earlier)
    call("aclrtStreamWaitEvent", later, event)


def mixed():
    x, y = device.upload([5] * N), device.upload([0] * N)
    side = device.make("aclrtCreateStream", (), ())
    with device.capture():
        call("aclrtMemsetAsync", x, BYTES, 0, BYTES, stream)
        call("aclmdlRICaptureTaskGrpBegin", stream)
        launch("add", x, 10)
        group = device.make("aclmdlRICaptureTaskGrpEnd", (stream,), ())
        call("aclrtMemcpyAsync", y, BYTES, x, BYTES, ON_DEVICE, stream)
        follow(stream, side)
        with on(side):
            launch("add", y, 100)
        launch("add_one", x)
        follow(side, stream)
        call("aclrtMemcpyAsync", x, BYTES, y, BYTES, ON_DEVICE, stream)
        launch("add", x, 1000)
    device.launch_graph()
    show(x)
    call("aclmdlRICaptureTaskUpdateBegin", stream, group)
    launch("add", x, 20)
    call("aclmdlRICaptureTaskUpdateEnd", stream)
    device.launch_graph()
    show(x)


def held_up():
    """The graph can end only after its launch call has returned."""
    x, flag = device.upload([0] * N), device.upload([0], kind="q")
    runtime = ctypes.CDLL("libruntime.so")
    with device.capture():
        launch("add_one", x)
        assert runtime.rtsValueWait(*map(ctypes.c_uint64, (flag, 1, 0, stream))) == 0
        launch("spoil", x)
        launch("mend", x)
    device.launch_graph()
    device.upload([1], flag, kind="q")
    show(x)


def shared_group():
    x = device.upload([0] * N)
    with device.capture():
        launch("add_one", x)
        call("aclmdlRICaptureTaskGrpBegin", stream)
        launch("spoil", x)
        launch("mend", x)
        device.make("aclmdlRICaptureTaskGrpEnd", (stream,), ())
    device.launch_graph()
    show(x)


globals()[sys.argv[2]]()
