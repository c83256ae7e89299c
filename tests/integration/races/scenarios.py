"""scenarios.py hip|cann CODE SCENARIO...: programs with and without races, most of them the same on either runtime.

A comment that starts with `race` or `unknown` is what the check must say of the call below it, as a regular expression.
One that ends a line with `earlier` marks the other side of the next race. The check says nothing of other lines.
"""

import ctypes
import sys
import threading

from streams import CALLBACK, SIZE, Cann, Hip

N = SIZE // 4
UP, DOWN = 1, 2
device = {"hip": Hip, "cann": Cann}[sys.argv[1]](sys.argv[2])
call, on, fill, copy, record, wait_event = (
    getattr(device, name) for name in ("call", "on", "fill", "copy", "record", "wait_event")
)
one, two, three = (device.new_stream() for _ in range(3))


def new(size=SIZE):
    return device.allocate(size)


def event_recorded_too_early():
    x = new()
    event = record(one)
    on(one, "copy", new(), x, N)  # earlier
    wait_event(two, event)
    # race on .*stream 0x\w+ reads a, and launch #\d+ of copy on .* may write out; they meet at offset 0 of alloc
    on(two, "accumulate", x, new(), N)


def event_recorded_again_elsewhere():
    x = new()
    fill(one, x)  # earlier
    event = record(one)
    record(three, event)
    wait_event(two, event)
    # race on .* reads a, and \w+MemsetAsync .*\nnothing orders them: call \w+Record\w*\(event, 0x
    on(two, "copy", x, new(), N)


def copy_against_kernel():
    x, y, host = new(), new(), device.pinned()
    copy(one, x, host, UP)  # earlier
    # race on .* reads a, and \w+MemcpyAsync on .* writes its destination
    on(two, "copy", x, y, N)  # earlier
    # race on .* reads its source, and launch #\d+ of copy on .* may write out
    copy(three, device.pinned(), y, DOWN)
    copy(one, host, new(), DOWN)  # earlier
    # race on .* reads its source, and .* writes its destination; they meet at bytes 512 to 527 of
    copy(two, new(), host + 512, UP, 16)


def ordered_in_every_way():
    x = new()

    def poll(is_done, handle):
        while not is_done(handle):
            pass

    def through_a_third():
        wait_event(three, record(one))
        wait_event(two, record(three))

    def by_another_thread():
        thread = threading.Thread(target=lambda: (device.select(0), device.synchronize(one)))
        thread.start()
        thread.join()

    def with_an_event_that_then_goes():
        wait_event(two, event := record(one))
        record(three, event)
        call(device.DESTROY_EVENT, event)

    for order in (
        lambda: wait_event(two, record(one)),
        lambda: device.synchronize(one),
        lambda: call(device.SYNCHRONIZE_DEVICE),
        lambda: call(device.SYNCHRONIZE_EVENT, record(one)),
        lambda: poll(device.is_over, record(one)),
        lambda: poll(device.is_idle, one),
        lambda: copy(one, ctypes.create_string_buffer(SIZE), new(), DOWN),
        through_a_third,
        by_another_thread,
        with_an_event_that_then_goes,
    ):
        fill(one, x)
        order()
        on(two, "copy", x, x, N)
        device.synchronize(two)
    for _ in range(3):  # HIP hands the same handle out again
        fill(short_lived := device.new_stream(), x)
        call(device.DESTROY_STREAM, short_lived)


def only_readers_and_neighbours():
    weights, pool = new(), new(4 << 20)
    for number, stream in enumerate((one, two, three)):
        fill(stream, pool + number * SIZE)
        on(stream, "copy", weights, pool + number * SIZE, N)


def same_pointer_in_a_pool():
    pool = new(4 << 20)
    on(one, "store", pool + SIZE, 0)  # earlier
    # race on .* reads a, .* may write out; they meet at offset 1,024 of
    on(two, "copy", pool + SIZE, pool, N)


def each_stream_takes_its_own_part():
    x, host = new(2 * SIZE), device.pinned()
    copy(one, x, host, UP)
    on(one, "store", x, 0)
    copy(two, x + SIZE, host, UP)
    # unknown launch .* may write out, and launch .* each may use its own part
    # unknown launch .* may write out, and \w+MemcpyAsync .* each may use its own part
    on(two, "store", x, N)


def stream_ordered_free():
    for is_ordered in True, False:
        x = device.allocate_on(one)
        device.synchronize(one)
        on(two, "hold", x)  # earlier
        if is_ordered:
            wait_event(one, record(two))
        # race on .*stream 0x\w+ frees the memory, and launch #\d+ of hold on
        call(device.FREE_ON_STREAM, x, one)
        call(device.SYNCHRONIZE_DEVICE)


def graph_against_stream():
    x, y, z = new(), new(), new()
    device.stream = one
    with device.capture():
        on(one, "copy", x, y, N)
        fill(one, z)
    fill(two, x)
    wait_event(one, record(two))
    device.launch_graph()
    call(device.SYNCHRONIZE_DEVICE)
    fill(two, x)  # earlier
    # race in graph launch #\d+, on .* reads a, and \w+MemsetAsync on
    device.launch_graph()


def hip_branches_of_a_graph():
    for is_ordered in True, False:
        x, y, z = new(), new(), new()
        device.stream = one
        with device.capture():
            wait_event(two, record(one))
            on(two, "copy", x, y, N)
            if is_ordered:
                wait_event(one, record(two))
            on(one, "accumulate", y, z, N)
            wait_event(one, record(two))
            device.stream = one
        # race in graph launch (#\d+), .*, and launch .* \(in graph launch \1\) .*\nnothing orders them: add an edge
        device.launch_graph()
        call(device.SYNCHRONIZE_DEVICE)


def hip_fill_in_a_graph():
    x, y = new(), new()
    device.stream = one
    with device.capture():
        fill(one, x)
        on(one, "hold", y)
    device.launch_graph()  # earlier
    # race on .* reads a, and a fill node \(in graph launch #\d+\) on .* writes its destination
    on(two, "copy", x, new(), N)


def hip_null_stream():
    x, blocking, other = new(), device.new_stream(blocking=True), device.new_stream(blocking=True)
    for stream in blocking, 0, other, 0, 2, 0, blocking:
        fill(stream, x)
    device.synchronize(0)
    fill(blocking, x)
    on(0, "hold", new())
    fill(other, x)
    call(device.SYNCHRONIZE_DEVICE)
    fill(blocking, x)  # earlier
    # race on the stream of thread \d+ writes its destination, and hipMemsetAsync on stream 0x
    call("hipMemsetAsync_spt", x, 0, SIZE, 0)


def hip_streams_of_threads():
    x, filled, may_end = new(), threading.Event(), threading.Event()

    def work():
        fill(2, x)  # earlier
        filled.set()
        may_end.wait()

    (thread := threading.Thread(target=work)).start()
    filled.wait()
    # race on the stream of thread (\d+) .* on the stream of thread (?!\1 )
    fill(2, x)
    may_end.set()
    thread.join()


def hip_stream_ends_with_its_thread():
    x, libc, thread = new(), ctypes.CDLL(None), ctypes.c_void_p()
    work = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(lambda _: fill(2, x))
    assert libc.pthread_create(ctypes.byref(thread), None, work, None) == libc.pthread_join(thread, None) == 0
    fill(one, x)


def hip_two_devices():
    x = new()
    device.select(1)
    y = new()
    fill(0, y)  # earlier
    device.select(0)
    call(device.SYNCHRONIZE_DEVICE)
    # race on the null stream of device 0 reads its source, and hipMemsetAsync on the null stream of device 1 writes
    call("hipMemcpyPeerAsync", x, 0, y, 1, SIZE, 0)
    call(device.SYNCHRONIZE_DEVICE)
    device.free(y)


def hip_launch_that_records_an_event():
    x, event, one_block = new(), device.event(), (1 << 32 | 1, 1)
    arguments = ctypes.pointer(ctypes.pointer(ctypes.c_int64(x)))
    call("hipExtLaunchKernel", device.kernels["_Z4holdPf"], *one_block * 2, arguments, 0, one, 0, event, 0)
    wait_event(two, event)
    fill(two, x)


def hip_calls_that_cannot_be_followed():
    x = new()
    fill(one, x)
    call("hipStreamAddCallback", one, CALLBACK, 0, 0)
    # unknown hipMemsetAsync .*; hipStreamAddCallback may order them
    fill(two, x)


def cann_default_stream():
    x = new()
    fill(0, x)
    fill(device.make("aclrtCtxGetCurrentDefaultStream", (), ()), x)  # earlier
    # race on stream 0x\w+ writes its destination, and aclrtMemsetAsync on the default stream
    fill(one, x)


def cann_host_does_not_wait():
    x, y = new(), new()
    on(one, "hold", x)  # earlier
    # race on the host reads its source, .*\nnothing orders them: call aclrtSynchronizeStream\(0x\w+\) before
    call("aclrtMemcpy", ctypes.create_string_buffer(SIZE), SIZE, x, SIZE, DOWN)
    on(one, "hold", y)  # earlier
    # race on the host frees the memory
    device.free(y)
    call("aclrtFreeWithDevSync", x)


def cann_arguments_on_the_device():
    x, function = new(), device.make("aclrtBinaryGetFunction", (device.binary, b"hold"), ())
    call("aclrtLaunchKernel", function, 1, device.upload([x], kind="Q"), 8, one)  # earlier
    # race on .* writes its destination, and launch .* may write out
    fill(two, x)


def cann_notifies():
    x, y, notify = new(), new(), device.make("aclrtCreateNotify", (), (0,))
    for _ in range(2):
        fill(one, x)
        call("aclrtRecordNotify", notify, one)
        fill(one, y)  # earlier
        call("aclrtWaitAndResetNotify", notify, two, 0)
        fill(two, x)
        # race on stream 0x\w+ writes its destination
        fill(two, y)
        call(device.SYNCHRONIZE_DEVICE)
    call("aclrtWaitAndResetNotify", notify, two, 0)
    fill(two, x)
    # unknown aclrtMemsetAsync .*; aclrtWaitAndResetNotify may order them
    fill(one, x)
    call("aclrtRecordNotify", notify, one)


def cann_query_that_says_not_yet():
    x = new()
    on(one, "hold", x)  # earlier
    call("aclrtWaitAndResetNotify", notify := device.make("aclrtCreateNotify", (), (0,)), one, 0)
    assert not device.is_over(record(one)) and not device.is_idle(one)
    # race on .* writes its destination
    fill(two, x)
    call("aclrtRecordNotify", notify, two)


def cann_wait_that_returns_a_fault():
    """This comes last, since the device stays failed."""
    x = new()
    on(one, "copy", 1 << 20, x, N)
    assert device.library.aclrtSynchronizeStream(ctypes.c_void_p(one)) != 0
    call("aclrtMemcpy", ctypes.create_string_buffer(SIZE), SIZE, x, SIZE, DOWN)
    sys.exit()


for name in sys.argv[3:]:
    globals()[name]()
    call(device.SYNCHRONIZE_DEVICE)
