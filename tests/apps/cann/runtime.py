"""The CANN runtime through ctypes, for programs and tests that make their own calls."""

import ctypes
import os
import struct
import threading
from ctypes import byref, c_int, c_uint32, c_uint64, c_void_p, create_string_buffer

VECTOR_MAGIC = 0x41415246
TO_DEVICE, TO_HOST = 1, 2


class Runtime:
    """Has a device set, a stream, and the kernel with tiling key 0 loaded."""

    def __init__(self, kernel, folder=""):
        names = ("libruntime.so", "libascendcl.so", "libascend_dump.so")
        self.libraries = [ctypes.CDLL(os.path.join(folder, name)) for name in names]
        assert self.rtSetDevice(0) == 0
        self.kernel = kernel
        self.stream = self.make("aclrtCreateStream")
        self.binary = self.make("aclrtBinaryLoadFromFile", os.fsencode(kernel), None)
        self.function = self.make("aclrtBinaryGetFunctionByEntry", self.binary, 0)

    def __getattr__(self, name):
        function = getattr(self.libraries[{"r": 0, "a": 1, "A": 2}[name[0]]], name)
        function.restype = c_void_p if name.startswith("Adump") else c_int
        return lambda *args: function(*(c_uint64(a) if isinstance(a, int) else a for a in args))

    def make(self, name, *args, then=()):
        result = c_uint64()
        assert getattr(self, name)(*args, byref(result), *then) == 0
        return result.value

    def allocate(self, size, data=b""):
        address = self.make("aclrtMalloc", then=(size, 0))
        assert not data or self.rtMemcpy(address, size, data, len(data), TO_DEVICE) == 0
        return address

    def read(self, address, size):
        data = create_string_buffer(size)
        assert self.rtMemcpy(data, size, address, size, TO_HOST) == 0
        return data.raw

    def launch(self, args, blocks=1, function=None):
        return self.rtLaunchKernelByFuncHandleV3(function or self.function, blocks, args, self.stream, None)

    def add(self, x, z, length=1):
        return self.launch(args_ex(buffer(x, x, z, 0, 0, length), tiling=(32, 40)))

    def stub(self):
        """An address that stands for add_custom_0 in the calls that take a stub."""
        with open(self.kernel, "rb") as file:
            _, binary = self.register("rtDevBinaryRegister", file.read())
        assert self.rtFunctionRegister(binary, 16, b"stub", b"add_custom_0", 0) == 0
        return 16

    def register(self, name, image, magic=VECTOR_MAGIC):
        data, binary = create_string_buffer(image), c_uint64()
        status = getattr(self, name)(struct.pack("IIPQ", magic, 0, ctypes.addressof(data), len(image)), byref(binary))
        return status, binary.value


def buffer(*words):
    return (c_uint64 * len(words))(*words)


def args_ex(block, size=None, tiling=None, inputs=(), on_device=0):
    holders = (c_uint32 * (2 * len(inputs)))(*(offset for pair in inputs for offset in pair))
    address = block if isinstance(block, int) else ctypes.addressof(block)
    size = ctypes.sizeof(block) if size is None else size
    fields = (address, ctypes.addressof(holders), size, *(tiling or (0, 0)), len(inputs), bool(tiling), on_device)
    described = create_string_buffer(struct.pack("PPIIIHBB8x", *fields))
    described.keep = block, holders
    return described


def in_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]
