"""Streams, events and copies for the devices of tests/integration/checks."""

import ctypes
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "checks"))
import devices

SIZE = 1024
CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda data: None)


class Streams:
    def on(self, stream, kernel, *words):
        self.stream = stream
        self.launch(kernel, *words)

    def record(self, stream, event=None):
        event = event or self.event()
        self.call(self.RECORD, event, stream)
        return event

    def wait_event(self, stream, event):
        self.call(self.WAIT_EVENT, stream, event, 0)

    def synchronize(self, stream):
        self.stream = stream
        self.wait()


class Hip(Streams, devices.Hip):
    RECORD, WAIT_EVENT = "hipEventRecord", "hipStreamWaitEvent"
    SYNCHRONIZE_EVENT, SYNCHRONIZE_DEVICE = "hipEventSynchronize", "hipDeviceSynchronize"
    DESTROY_STREAM, DESTROY_EVENT, FREE_ON_STREAM = "hipStreamDestroy", "hipEventDestroy", "hipFreeAsync"

    def new_stream(self, blocking=False):
        return self.make("hipStreamCreateWithFlags", (), (int(not blocking),))

    def event(self):
        return self.make("hipEventCreate", (), ())

    def pinned(self):
        return self.make("hipHostMalloc", (), (SIZE, 0))

    def allocate_on(self, stream):
        return self.make("hipMallocAsync", (), (SIZE, stream))

    def fill(self, stream, address, size=SIZE):
        self.call("hipMemsetAsync", address, 0, size, stream)

    def copy(self, stream, destination, source, kind, size=SIZE):
        self.call("hipMemcpyAsync", destination, source, size, kind, stream)

    def is_over(self, event):
        return self.library.hipEventQuery(ctypes.c_void_p(event)) == 0

    def is_idle(self, stream):
        return self.library.hipStreamQuery(ctypes.c_void_p(stream)) == 0


class Cann(Streams, devices.Cann):
    RECORD, WAIT_EVENT = "aclrtRecordEvent", "aclrtStreamWaitEvent"
    SYNCHRONIZE_EVENT, SYNCHRONIZE_DEVICE = "aclrtSynchronizeEvent", "aclrtSynchronizeDevice"
    DESTROY_STREAM, DESTROY_EVENT, FREE_ON_STREAM = "aclrtDestroyStream", "aclrtDestroyEvent", "aclrtMemPoolFreeAsync"

    def new_stream(self):
        return self.make("aclrtCreateStream", (), ())

    def event(self):
        return self.make("aclrtCreateEventExWithFlag", (), (1,))

    def pinned(self):
        return self.make("aclrtMallocHost", (), (SIZE,))

    def allocate_on(self, stream):
        return self.make("aclrtMemPoolMallocAsync", (), (SIZE, self.make("aclrtMemPoolCreate", (), (0,)), stream))

    def fill(self, stream, address, size=SIZE):
        self.call("aclrtMemsetAsync", address, size, 0, size, stream)

    def copy(self, stream, destination, source, kind, size=SIZE):
        self.call("aclrtMemcpyAsync", destination, size, source, size, kind, stream)

    def is_over(self, event):
        return self.make("aclrtQueryEventStatus", (event,), ()) == 1

    def is_idle(self, stream):
        return not self.make("aclrtStreamQuery", (stream,), ())
