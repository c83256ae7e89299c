"""faults.py hip|cann CODE SCENARIO...: the same planted faults on either runtime.

A comment that starts with `finds` is what the checks must say of the call below it, as a regular expression.
They say nothing of other lines.
"""

import ctypes
import sys

from devices import Cann, Hip

N = 256
NAN, INF = float("nan"), float("inf")
device = {"hip": Hip, "cann": Cann}[sys.argv[1]](sys.argv[2])
launch, upload = device.launch, device.upload


def ones(changes=None, address=None):
    return upload([(changes or {}).get(index, 1) for index in range(N)], address)


def freed(size=4 * N):
    device.wait()
    address = device.allocate(size)
    device.free(address)
    return address


def nans():
    zeros, out, later = ones({7: 0, 9: 0}), ones(), ones()
    # finds nan divide: out \(float32, from the signature\) got 2 NaN, the first at index 7; the inputs were finite$
    launch("divide", zeros, zeros, out, N)
    launch("copy", out, later, N)
    launch("accumulate", later, ones(), N)
    launch("divide", zeros, zeros, ones(), N)
    # finds nan divide: out .* got 2 Inf, the first at index 7;
    launch("divide", ones(), zeros, ones(), N)


def masked():
    mask = ones({3: -INF})
    launch("copy", mask, ones(), N)
    launch("copy", ones({5: NAN}), ones(), N)
    # finds nan accumulate: out .* got 1 NaN, the first at index 3; a held Inf from index 3
    launch("accumulate", mask, ones({3: INF}), N)


def pooled():
    pool = upload([NAN] * (1 << 19) + [1] * N)
    a, out = ones({4: 0}, pool + 4096), ones(address=pool + 8192)
    launch("copy", a, out, N)
    # finds nan divide: out .* got 1 NaN, the first at index 4; the inputs were finite$
    launch("divide", a, a, out, N)


def unwritten():
    partial, spare = device.allocate(4 * N), device.allocate(8 * N)
    launch("divide", ones(), ones(), spare, N)
    launch("divide", ones(), ones(), partial, N - 6)
    # finds nan divide: out .* got 6 NaN, the first at index 250; a held never-written elements from index 250$
    launch("divide", partial, ones(), device.allocate(4 * N), N)
    # finds nan accumulate: out .* elements that the kernel updated although nothing had written them
    launch("accumulate", ones(), device.allocate(4 * N), N)
    # finds nan copy: out .* has 3 elements that nothing has ever written, the first at index 253$
    launch("copy", ones(), device.allocate(4 * N), N - 3)


def overruns():
    data = ones()
    launch("store", data, N - 1)
    # finds bounds store: out was written up to 12 bytes past the end of alloc\d+ \(1,024 bytes\): 4 changed; allocated
    launch("store", data, N + 2)
    launch("store", data, 0)
    # finds bounds store: out was written up to 4 bytes before the start of
    launch("store", data + 16, -5)
    # finds bounds copy: out was written up to 64 bytes past the end of .*: 64 changed
    launch("copy", ones(), ones(), N + 16)
    # finds bounds store_through: table\[0\] was written up to 4 bytes past the end of
    launch("store_through", upload([data], kind="q"), N)
    # The repeat is only counted.
    launch("store", data, N)
    launch("hold", data)


def extents():
    for address in (ones(), device.allocate(2 << 20)):
        start, size = device.extent(address + 8)
        print("offset", start - address, "size", size, "misaligned", address % 256)


def bad_pointers():
    live, host = ones(), (ctypes.c_float * N)()
    launch("hold", 0)
    launch("hold", live + 4 * N)
    # finds pointers hold: out points to offset 8 of alloc\d+ \(1,024 bytes\), freed at .*devices.py
    launch("hold", freed() + 8)
    # finds pointers hold: out is 0x\w+, in ordinary host memory
    launch("hold", ctypes.addressof(host))
    # finds pointers hold_pair: pair.second points to offset 0 of
    launch("hold_pair", live, freed())
    device.select(1)
    remote = ones()
    device.select(0)
    # finds pointers hold: out points into alloc\d+ .* on device 1, but the kernel runs on device 0
    launch("hold", remote)
    if sys.argv[1] == "hip":
        device.enable_peer(1)
        launch("hold_pair", remote, remote)


def graph_findings():
    zeros, middle, out, later, data, gone = ones({2: 0}), ones(), ones(), ones(), ones(), ones()
    with device.capture():
        launch("copy", zeros, middle, N)
        launch("divide", middle, middle, out, N)
        launch("accumulate", out, later, N)
        launch("store", data, N)
        launch("hold", gone)
    device.free(gone)
    for _ in range(2):
        # finds pointers hold: in graph launch #\d+, out points to offset 0 of
        # finds nan divide: in graph launch #\d+, out .* got 1 NaN, the first at index 2
        # finds bounds store: in graph launch #\d+, out was written up to 4 bytes past the end
        device.launch_graph()


def fault():
    data, target = ones(), freed(8 << 20)
    launch("accumulate", data, data, N)
    launch("copy", data, target + 8192, N)
    # A host runs ahead of its device, so more launches of the same kernel follow.
    for _ in range(5):
        launch("copy", data, data, N)


def graph_fault():
    data, target = ones(), freed(8 << 20)
    with device.capture():
        launch("accumulate", data, data, N)
        launch("store", target + 8192, 1)
    device.launch_graph()


def survived_fault():
    launch("copy", freed(8 << 20), ones(), N)
    try:
        device.wait()
    except SystemExit as error:
        print(error)


def hang():
    data = ones()
    launch("copy", data, data, N)
    device.wait()
    launch("spin", upload([0], kind="q"))


for name in sys.argv[3:]:
    globals()[name]()
    device.wait()
