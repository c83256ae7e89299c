"""The little that faults.py needs of each runtime, in a Python that any version from 2.7 on can run."""

import ctypes
import struct
from contextlib import contextmanager
from ctypes import byref, c_int64, c_void_p

KERNELS = {
    "divide": "_Z6dividePKfS0_Pfl",
    "accumulate": "_Z10accumulatePKfPfl",
    "copy": "_Z4copyPKfPfl",
    "store": "_Z5storePfl",
    "store_through": "_Z13store_throughPPfl",
    "hold": "_Z4holdPf",
    "hold_pair": "_Z9hold_pair4Pair",
    "spin": "_Z4spinPVKl",
}


class Runtime:
    def call(self, name, *arguments):
        words = [c_int64(each) if isinstance(each, int) else each for each in arguments]
        status = getattr(self.library, name)(*words)
        if status:
            raise SystemExit(name + " failed with " + str(status))

    def make(self, name, before, after):
        result = c_void_p()
        self.call(name, *(before + (byref(result),) + after))  # noqa: RUF005
        return result.value

    def upload(self, values, address=None, kind="f"):
        data = struct.pack(str(len(values)) + kind, *values)
        address = address or self.allocate(len(data))
        self.write(address, data)
        return address


class Hip(Runtime):
    def __init__(self, code):
        self.library = ctypes.CDLL("libamdhip64.so")
        self.kernels = ctypes.CDLL(code)
        self.stream = self.make("hipStreamCreate", (), ())

    def allocate(self, size):
        return self.make("hipMalloc", (), (size,))

    def free(self, address):
        self.call("hipFree", address)

    def write(self, address, data):
        self.call("hipMemcpy", address, data, len(data), 1)

    def extent(self, address):
        size = c_int64()
        return self.make("hipMemGetAddressRange", (), (byref(size), address)), size.value

    def select(self, device):
        self.call("hipSetDevice", device)

    def enable_peer(self, device):
        self.library.hipDeviceEnablePeerAccess(device, 0)

    def launch(self, name, *words):
        block = (c_int64 * len(words))(*words)
        pointers = (c_int64 * len(words))(*[ctypes.addressof(block) + 8 * n for n in range(len(words))])
        one = (1 << 32 | 1, 1)  # a dim3 takes two registers
        self.call("hipLaunchKernel", self.kernels[KERNELS[name]], *(one + one + (pointers, 0, self.stream)))

    def wait(self):
        self.call("hipStreamSynchronize", self.stream)

    @contextmanager
    def capture(self):
        self.call("hipStreamBeginCapture", self.stream, 0)
        yield
        graph = self.make("hipStreamEndCapture", (self.stream,), ())
        self.graph = self.make("hipGraphInstantiate", (), (graph, 0, 0, 0))

    def launch_graph(self):
        self.call("hipGraphLaunch", self.graph, self.stream)


class Cann(Runtime):
    def __init__(self, code):
        self.library = ctypes.CDLL("libascendcl.so")
        self.call("aclInit", 0)
        self.select(0)
        self.binary = self.make("aclrtBinaryLoadFromFile", (code.encode(), 0), ())
        self.stream = self.make("aclrtCreateStream", (), ())
        self.callback = ctypes.CFUNCTYPE(None, c_void_p)(self.on_exception)
        self.call("aclrtSetExceptionInfoCallback", self.callback)

    def on_exception(self, info):
        print("exception " + str(self.library.aclrtGetErrorCodeFromExceptionInfo(c_void_p(info))))

    def allocate(self, size):
        return self.make("aclrtMalloc", (), (size, 0))

    def free(self, address):
        self.call("aclrtFree", address)

    def write(self, address, data):
        self.call("aclrtMemcpy", address, len(data), data, len(data), 1)

    def extent(self, address):
        start, size = c_int64(), c_int64()
        self.call("aclrtMemGetAddressRange", address, byref(start), byref(size))
        return start.value, size.value

    def select(self, device):
        self.call("aclrtSetDevice", device)

    def launch(self, name, *words):
        function = self.make("aclrtBinaryGetFunction", (self.binary, name.encode()), ())
        block = (c_int64 * len(words))(*words)
        self.call("aclrtLaunchKernelWithHostArgs", function, 1, self.stream, 0, block, 8 * len(words), 0, 0)

    def wait(self):
        self.call("aclrtSynchronizeStream", self.stream)

    @contextmanager
    def capture(self):
        self.call("aclmdlRICaptureBegin", self.stream, 0)
        yield
        self.graph = self.make("aclmdlRICaptureEnd", (self.stream,), ())

    def launch_graph(self):
        self.call("aclmdlRIExecuteAsync", self.graph, self.stream)
