"""unharmed.py hip|cann CODE SCENARIO: correct programs that the checks must leave as they are."""

import ctypes
import os
import subprocess
import sys
import threading
from ctypes import byref, c_int32, c_int64, c_void_p

from devices import Cann, Hip

IS_HIP = sys.argv[1] == "hip"
device = (Hip if IS_HIP else Cann)(sys.argv[2])
call, make, launch, upload, library = device.call, device.make, device.launch, device.upload, device.library
MEBIBYTE = 1 << 20
NON_BLOCKING, RANGE_START, RANGE_SIZE = 1, 11, 12


class Handle(ctypes.Structure):
    _fields_ = (("words", c_int64 * 8),)


def floats(address, count):
    values = (ctypes.c_float * count)()
    call("hipMemcpy", values, address, 4 * count, 2)
    return list(values)


def attributes(address):
    """As vLLM finds the base of a tensor that it shares."""
    start, size, both = c_int64(), c_int64(), (c_int64 * 2)()
    call("hipPointerGetAttribute", byref(start), RANGE_START, address)
    call("hipPointerGetAttribute", byref(size), RANGE_SIZE, address)
    places = (c_int64 * 2)(ctypes.addressof(both), ctypes.addressof(both) + 8)
    call("hipDrvPointerGetAttributes", 2, (c_int32 * 2)(RANGE_SIZE, RANGE_START), places, address)
    return address - start.value, size.value, address - both[1], both[0]


def share(environment=None):
    data, handle = upload(range(256)), Handle((-1,) * 8)
    print(attributes(data + 8), attributes(device.allocate((4 << 30) - MEBIBYTE)), flush=True)
    call("hipIpcGetMemHandle", byref(handle), data)
    subprocess.run([sys.executable, "-B", *sys.argv[:3], "open_shared"], input=bytes(handle), env=environment)
    launch("hold", data)
    print(floats(data, 3))
    device.free(data)


def share_with_a_process_without_the_shim():
    share({**os.environ, "LD_PRELOAD": os.environ["LD_PRELOAD"].replace(":", " ").split()[-1]})


def open_shared():
    lazy_peer_access = int(hasattr(library, "hipGetDevicePropertiesR0600"))  # the flag is 0 in HIP 5
    data = make("hipIpcOpenMemHandle", (), (Handle.from_buffer_copy(sys.stdin.buffer.read()), lazy_peer_access))
    start, size = device.extent(data + 8)
    print(floats(data, 3), data - start, size, attributes(data + 8), flush=True)
    launch("store", data, 1)
    device.wait()
    call("hipIpcCloseMemHandle", data)


def share_from_a_pool():
    properties, handle = (c_int32 * 32)(1, 1, 1, 0), Handle()
    pool = make("hipMemPoolCreate", (), (properties,))
    data = make("hipMallocFromPoolAsync", (), (1024, pool, device.stream))
    device.wait()
    upload(range(256), data)
    call("hipMemPoolExportPointer", byref(handle), data)
    print(floats(make("hipMemPoolImportPointer", (), (pool, byref(handle))), 3))


def share_as_a_descriptor():
    print(
        library.hipMemGetHandleForAddressRange(byref(c_int32()), c_void_p(device.allocate(4096)), c_int64(4096), 1, 0)
    )


def pages():
    huge_first, huge_only, normal_only, giant_only = 0, 1, 2, 6
    for size, policy in (4096, huge_first), (MEBIBYTE + 1, huge_first), (4096, huge_only), (MEBIBYTE + 1, normal_only):
        make("aclrtMalloc", (), (size, policy))
    make("aclrtMalloc", (), (4096, giant_only))
    device.library = ctypes.CDLL("libruntime.so")
    make("rtMalloc", (), (4096, 0x800, 0))
    device.library = library


def behind_blocked_streams(priority=0):
    """Every hardware queue of this priority waits for the host, which allocates first."""
    flag = make("hipHostMalloc", (), (8, 0))
    c_int64.from_address(flag).value = 0
    for _ in range(4):
        device.stream = make("hipStreamCreateWithPriority", (), (NON_BLOCKING, priority))
        launch("spin", flag)
    data = device.allocate(1024)
    c_int64.from_address(flag).value = 1
    call("hipDeviceSynchronize")
    print("poisoned" if all(value != value for value in floats(data, 256)) else "untouched")


def behind_blocked_streams_of_low_priority():
    behind_blocked_streams(priority=1)


def collective():
    """`spin` waits for a later launch on another stream. At the second step, a thread would end it in time."""
    waiting, sending = device.stream, make("hipStreamCreateWithFlags", (), (NON_BLOCKING,))
    for step in range(2):
        flag = make("hipHostMalloc", (), (8, 0))
        c_int64.from_address(flag).value = 0
        rescue = threading.Timer(1, ctypes.memset, (flag, 1, 1))
        if step:
            rescue.start()
        device.stream = waiting
        launch("hold", 0)
        launch("spin", flag)
        rescue.cancel()
        device.stream = sending
        launch("store", flag, 0)
        call("hipDeviceSynchronize")


def unread_error():
    """The second allocation fits only without guard zones."""
    unused = c_int64()
    if IS_HIP:
        print(library.hipSetDevice(99))
        device.allocate(1024)
        call("hipMemGetInfo", byref(unused), byref(c_int64()))
        device.allocate(unused.value - MEBIBYTE)
        print(library.hipGetLastError())
    else:
        print(library.aclrtSetDevice(99))
        device.allocate(1024)
        call("aclrtGetMemInfo", 1, byref(unused), byref(c_int64()))
        device.allocate(unused.value - 4 * MEBIBYTE)
        print(library.aclrtGetLastError(0), ctypes.CDLL("libruntime.so").rtGetLastError(1))


def segments():
    """As PyTorch's expandable segments: a row of mappings, which grows, gets holes, and is given access later."""
    size, properties = 2 * MEBIBYTE, (c_int32 * 8)(1, 0, 1, 0)
    start = make("hipMemAddressReserve", (), (8 * size, 0, 0, 0))

    def add(*numbers):
        for number in numbers:
            call("hipMemMap", start + number * size, size, 0, make("hipMemCreate", (), (size, properties, 0)), 0)

    def allow(first, count):
        call("hipMemSetAccess", start + first * size, count * size, (c_int32 * 3)(1, 0, 3), 1)

    add(0, 1, 2, 3, 4)
    allow(0, 3)
    launch("hold", start + size)
    launch("hold", start + 3 * size)
    allow(3, 2)
    launch("hold", start + size)
    call("hipMemUnmap", start + 2 * size, size)
    launch("hold", start + size)
    launch("hold", start + 4 * size)
    add(2)
    allow(2, 1)
    launch("hold", start + 4 * size)


def divide_zeros():
    zeros = upload([0] * 8)
    launch("divide", zeros, zeros, upload([1] * 8), 8)


def fork():
    divide_zeros()
    device.wait()
    child = os.fork()
    if child:
        os.waitpid(child, 0)
    else:
        divide_zeros()


def fault_on_one_device():
    gone = device.allocate(8 * MEBIBYTE)
    device.free(gone)
    launch("store", gone + 8192, 0)
    first = device.stream
    device.select(1)
    device.stream = make("aclrtCreateStream", (), ())
    device.binary = make("aclrtBinaryLoadFromFile", (sys.argv[2].encode(), 0), ())
    divide_zeros()
    device.wait()
    device.select(0)
    device.stream = first
    launch("hold", upload([0]))
    print(library.aclrtSynchronizeStream(c_void_p(first)) != 0)


globals()[sys.argv[3]]()
device.wait()
