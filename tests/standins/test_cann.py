"""Holds the CANN stand-in to what Huawei's runtime does, on both library layouts."""

import ctypes
import json
import multiprocessing
import os
import signal
import struct
import subprocess
import sys
import threading
from ctypes import byref, c_float, c_int, c_uint32, c_uint64, c_void_p, create_string_buffer

import pytest

from tests.bed import cann
from tests.bed.cache import check, tool

VECTOR_MAGIC = 0x41415246
TO_DEVICE, TO_HOST = 1, 2
CORRECT = "256 of 256 sums are correct\n"
TILING = 4 << 32 | 256


class Runtime:
    """The stand-in through ctypes, with a device set, a stream, and add_custom_0 loaded."""

    def __init__(self, layout, log, kernel):
        self.layout, self.log = layout, log
        names = ("libruntime.so", "libascendcl.so", "libascend_dump.so")
        self.libraries = [ctypes.CDLL(cann.libraries(layout) / name) for name in names]
        assert self.rtSetDevice(0) == 0
        self.stream = self.make("aclrtCreateStream")
        self.binary = self.make("aclrtBinaryLoadFromFile", bytes(kernel), None)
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

    def register(self, name, image, magic=VECTOR_MAGIC):
        data, binary = create_string_buffer(image), c_uint64()
        status = getattr(self, name)(struct.pack("IIPQ", magic, 0, ctypes.addressof(data), len(image)), byref(binary))
        return status, binary.value

    def last_task(self):
        return cann.tasks(self.log)[-1]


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


@pytest.fixture(params=cann.LAYOUTS)
def layout(request):
    return request.param


@pytest.fixture
def log(tmp_path):
    return tmp_path / "tasks.jsonl"


@pytest.fixture
def on_device(layout, log):
    """A decorator that runs a function at once, in a child process of its own, with a fresh Runtime."""

    def run(function, kernel=None, exit_code=0):
        kernel = kernel or cann.kernel_file(None, "add_custom")
        variables = cann.environment(layout, log, delay_ms=60_000)

        def child():
            signal.signal(signal.SIGSEGV, signal.SIG_DFL)
            os.environ.update(variables)
            function(Runtime(layout, log, kernel))

        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        process.join(30)
        assert process.exitcode == exit_code

    return run


@pytest.fixture
def with_twins(on_device):
    return lambda function: on_device(function, cann.add_kernel())


@pytest.fixture
def run(layout, log):
    def run_program(*command, status=0, variables=None, **options):
        environment = os.environ | cann.environment(layout, log, **options) | (variables or {})
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
        assert result.returncode == status, result.stderr
        return result

    return run_program


def test_the_callers_buffer_is_patched_and_a_host_input_wins_over_tiling(on_device):
    @on_device
    def _(rt):
        block = buffer(*range(100, 109))
        assert rt.launch(args_ex(block, tiling=(32, 40), inputs=[(8, 56)])) == 0
        at = rt.last_task()["address"]
        assert cann.words(rt.last_task()) == list(block) == [100, at + 56, 102, 103, at + 40, 105, 106, 107, 108]
        assert rt.launch(args_ex(block, tiling=(32, 40), inputs=[(32, 56)])) == 0
        assert block[4] == rt.last_task()["address"] + 56


@pytest.mark.parametrize(("tiling", "exit_code"), [(None, 0), ((0, 8), -signal.SIGSEGV)])
def test_a_read_only_buffer_is_fatal_only_with_something_to_patch(on_device, tiling, exit_code):
    def launch(rt):
        read_only = ctypes.cast(ctypes.CDLL(None).getpid, c_void_p).value
        assert rt.launch(args_ex(read_only, size=16, tiling=tiling)) == 0

    on_device(launch, exit_code=exit_code)


def test_blocks_are_copied_verbatim_and_reused_uncleared(on_device):
    @on_device
    def _(rt):
        assert rt.launch(args_ex(buffer(1, 2, 3))) == rt.launch(args_ex(buffer(7, 8), size=9)) == 0
        assert rt.last_task()["args"] == "070000000000000008"
        assert rt.read(rt.last_task()["address"], 24) == bytes(buffer(7, 8, 3))


def test_device_arguments_pass_through_unchecked(on_device):
    @on_device
    def _(rt):
        block = buffer(1, 2)
        assert rt.launch(args_ex(block, tiling=(800, 808), on_device=2)) == 0
        assert rt.rtStreamSynchronize(rt.stream) == 0
        assert (rt.last_task()["address"], rt.last_task()["args"]) == (ctypes.addressof(block), None)
        assert list(block) == [1, 2]


@pytest.mark.parametrize("kind", ["vector", "mix"])
def test_a_handle_adds_hidden_slots(on_device, kind):
    def launch(rt):
        binary = rt.make("aclrtBinaryLoadFromFile", bytes(kernel), None)
        function = rt.make("aclrtBinaryGetFunctionByEntry", binary, 1)
        handle = rt.make("aclrtKernelArgsInit", function)
        for value in (struct.pack("Q", 77), b"\5\0\0\0"):
            rt.make("aclrtKernelArgsAppend", handle, value, len(value))
        holder = rt.make("aclrtKernelArgsAppendPlaceHolder", handle)
        ctypes.memmove(rt.make("aclrtKernelArgsGetPlaceHolderBuffer", handle, holder, 16), buffer(8, 9), 16)
        assert rt.aclrtKernelArgsFinalize(handle) == 0
        assert rt.aclrtLaunchKernelWithConfig(function, 1, rt.stream, None, handle, None) == 0
        sync = [rt.make("aclrtGetHardwareSyncAddr")] if kind == "mix" else []
        data = rt.last_task()["address"] + 32 + 8 * len(sync)
        assert cann.words(rt.last_task()) == [
            *sync,
            77,
            0xCDCDCDCD00000005,
            data,
            rt.make("rtCtxGetOverflowAddr"),
            8,
            9,
        ]

    kernel = cann.vendor_kernel(kind)
    on_device(launch)


def test_a_thread_has_one_handle_with_strict_states(on_device):
    @on_device
    def _(rt):
        def append():
            return rt.aclrtKernelArgsAppend(handle, buffer(1), 8, byref(parameter))

        def launch():
            return rt.aclrtLaunchKernelWithConfig(rt.function, 1, rt.stream, None, handle, None)

        parameter, handle = c_uint64(), rt.make("aclrtKernelArgsInit", rt.function)
        assert [append() for _ in range(129)] == [0] * 128 + [107000]
        assert rt.make("aclrtKernelArgsInit", rt.function) == handle
        assert in_thread(lambda: rt.rtSetDevice(0) or rt.make("aclrtKernelArgsInit", rt.function)) != handle
        assert [append(), launch(), rt.aclrtKernelArgsFinalize(handle), launch(), append()] == [0, 107000, 0, 0, 207000]
        assert len(cann.words(rt.last_task())) == 2
        assert [rt.aclrtKernelArgsParaUpdate(handle, parameter, buffer(2), 8), launch()] == [0, 107000]


def test_an_old_style_handle_is_copied_only_with_host_data(on_device):
    @on_device
    def _(rt):
        block = buffer(0, 0, 9)
        handle = rt.make("rtCreateLaunchArgs", 16, 8, 1, block)
        assert rt.rtAppendLaunchAddrInfo(handle, 5) == rt.rtLaunchKernelByFuncHandle(rt.function, 1, handle, None) == 0
        assert rt.rtDeviceSynchronize() == 0
        assert rt.last_task()["address"] == ctypes.addressof(block)
        assert rt.make("rtAppendLaunchHostInfo", handle, 8) == ctypes.addressof(block) + 16
        assert rt.rtLaunchKernelByFuncHandle(rt.function, 1, handle, None) == 0
        assert cann.words(rt.last_task()) == [5, rt.last_task()["address"] + 16, 9]


def test_a_stream_bound_to_a_model_takes_device_arguments(on_device):
    @on_device
    def _(rt):
        model, stream, args = rt.make("rtModelCreate", then=(0,)), rt.stream, rt.allocate(8, bytes(buffer(3)))
        assert rt.rtFunctionRegister(rt.binary, 16, b"s", b"add_custom_0", 0) == 0
        assert rt.rtModelBindStream(model, stream, 0) == rt.rtKernelLaunch(16, 1, args, 8, None, stream) == 0
        assert rt.rtMemset(args, 1, 4, 1) == rt.aclmdlRIExecute(model, -1) == 0
        assert [(task["address"], cann.words(task)) for task in cann.tasks(rt.log)] == [(args, [3]), (args, [4])]


def test_return_codes_of_launches_and_copies(on_device):
    @on_device
    def _(rt):
        block, memory = buffer(*range(10)), rt.allocate(64)
        assert [rt.launch(args_ex(block), blocks) for blocks in (0, 65535, 65536)] == [107000, 0, 107000]
        for bad in (None, args_ex(block, size=0), args_ex(block, tiling=(8, 80)), args_ex(block, inputs=[(80, 8)])):
            assert rt.launch(bad) == 107000
        assert rt.launch(args_ex(block, size=72, tiling=(68, 0))) == 0
        assert block[9] == rt.last_task()["address"] >> 32
        assert rt.rtKernelLaunch(block, 1, block, 8, None, None) == 507000
        assert rt.rtKernelLaunchWithHandleV2(rt.binary, 5, 1, args_ex(block), None, None, None) == 507000
        assert rt.aclrtLaunchKernel(None, 1, block, 8, None) == rt.aclrtMalloc(block, 0, 0) == 100000
        assert (rt.rtFree(None), rt.aclrtFree(None), rt.rtMalloc(block, 0, 0, 0)) == (107000, 100000, 0)
        assert rt.rtMemcpy(memory, 8, block, 16, TO_DEVICE) == 107000
        assert rt.rtMemcpy(memory, 8, block, 0, TO_DEVICE) == (107000 if rt.layout == "8.5" else 0)
        assert rt.rtSetDevice(2) == 107001
        assert rt.rtSetDevice(0) == 0
        assert [rt.rtPeekAtLastError(0), rt.rtGetLastError(0), rt.rtGetLastError(0)] == [107001, 107001, 0]


def test_return_codes_of_registration(on_device):
    image = cann.kernel_file(None, "first").read_bytes()

    @on_device
    def _(rt):
        for bad in (b"", b"text" * 100, image[:-1]):
            assert rt.register("rtRegisterAllKernel", bad)[0] == 107000
        assert rt.register("rtRegisterAllKernel", image, magic=1)[0] == 107000
        _, binary = rt.register("rtDevBinaryRegister", image)
        names = (b"first", b"first_0", b"first_0")
        assert [rt.rtFunctionRegister(binary, 16, b"s", name, 0) for name in names] == [507000, 0, 507028]
        assert rt.rtFunctionRegister(binary, 32, b"t", None, 0) == (507000 if rt.layout == "8.5" else 0)
        assert rt.make("rtGetFunctionByName", b"s") == 16
        assert rt.rtKernelLaunchWithHandleV2(binary, 0, 1, args_ex(buffer(1)), None, None, None) == 507000
        assert rt.rtKernelLaunch(16, 1, buffer(1), 8, None, None) == rt.rtDevBinaryUnRegister(binary) == 0
        assert rt.rtKernelLaunch(16, 1, buffer(1), 8, None, None) == 507000
        assert rt.register("rtRegisterAllKernel", image) == (0, binary)


def test_a_garbage_handle_is_refused_or_fatal(on_device, layout):
    def launch(rt):
        assert rt.launch(args_ex(buffer(1)), function=buffer(*range(32))) == 107017

    on_device(launch, exit_code=-signal.SIGSEGV if layout == "8.5" else 0)


def test_the_device_belongs_to_the_thread(on_device):
    @on_device
    def _(rt):
        def calls():
            return [rt.rtMalloc(buffer(0), 8, 0, 0), rt.launch(args_ex(buffer(1))), rt.rtStreamSynchronize(rt.stream)]

        context = rt.make("rtCtxGetCurrent")
        assert in_thread(calls) == [107002] * 3
        assert in_thread(lambda: rt.rtCtxSetCurrent(context) or calls()) == [0] * 3
        assert in_thread(lambda: rt.rtSetDevice(1) or calls()) == [0, 107003, 0]
        assert rt.make("rtGetDevice") == 0


def test_vendor_files_load_and_need_their_full_names(on_device):
    files = {kind: cann.vendor_kernel(kind) for kind in ("vector", "mix", "plain")}

    @on_device
    def _(rt):
        for path in files.values():
            binary = rt.make("aclrtBinaryLoadFromFile", bytes(path), None)
            assert rt.aclrtBinaryGetFunction(binary, path.stem.encode(), buffer(0)) == 107000
            for entry in json.loads(path.with_suffix(".json").read_text())["kernelList"]:
                name = entry["kernelName"]
                function = rt.make("aclrtBinaryGetFunction", binary, name.encode())
                assert rt.launch(args_ex(buffer(1)), function=function) == 0
                task = rt.last_task()
                assert (task["kernel"], task["mix"], task["twin"]) == (name, path == files["mix"], False)
                assert name.endswith(f"_{task['tiling_key']}")
        image = files["plain"].read_bytes()
        assert rt.aclrtBinaryLoadFromData(image, len(image), None, buffer(0)) == (107000 if rt.layout == "8.5" else 0)


def test_the_host_cannot_read_device_memory(on_device):
    on_device(lambda rt: ctypes.string_at(rt.allocate(8, b"12345678"), 8), exit_code=-signal.SIGSEGV)


def test_large_and_mapped_memory(on_device):
    @on_device
    def _(rt):
        size, granule = 16 << 30, 2 << 20
        large = rt.allocate(size)
        assert rt.rtMemset(large + size - 2, 2, 7, 2) == 0
        assert rt.read(large + size - 3, 3) == b"\0\7\7"
        assert rt.aclrtFree(large) == 0
        assert rt.rtMemset(large, 1, 0, 1) != 0
        assert rt.allocate(size) == large

        start = rt.make("aclrtReserveMemAddress", then=(2 * granule, 0, None, 0))
        physical = rt.make("aclrtMallocPhysical", then=(granule, buffer(0, 0, 0, 0), 0))
        assert rt.aclrtMapMem(start, granule, 0, physical, 0) == rt.rtMemset(start, 1, 9, 1) == 0
        assert rt.aclrtUnmapMem(start) == rt.aclrtMapMem(start + granule, granule, 0, physical, 0) == 0
        assert rt.read(start + granule, 1) == b"\x09"
        assert rt.rtMemset(start, 1, 0, 1) != 0


def test_results_are_stale_until_somebody_waits(with_twins):
    @with_twins
    def _(rt):
        x, z = rt.allocate(4, struct.pack("f", 3)), rt.allocate(4, bytes(4))
        start, end, elapsed = rt.make("aclrtCreateEvent"), rt.make("aclrtCreateEvent"), c_float()
        assert rt.aclrtRecordEvent(start, rt.stream) == rt.add(x, z) == rt.aclrtRecordEvent(end, rt.stream) == 0
        assert rt.rtStreamSynchronize(None) == 0
        assert rt.read(z, 4) == bytes(4)
        assert rt.rtStreamQuery(rt.stream) == 507004
        assert rt.aclrtSynchronizeEvent(end) == rt.aclrtEventElapsedTime(byref(elapsed), start, end) == 0
        assert rt.read(z, 4) == struct.pack("f", 6)
        assert elapsed.value > 0


def test_a_wait_times_out(with_twins):
    @with_twins
    def _(rt):
        assert rt.launch(args_ex(buffer(1)), function=rt.make("aclrtBinaryGetFunction", rt.binary, b"spin_2")) == 0
        assert [rt.rtStreamSynchronizeWithTimeout(rt.stream, timeout) for timeout in (0, 5)] == [107000, 507046]


def test_a_small_overrun_passes_and_a_fault_is_reported_once(with_twins):
    @with_twins
    def _(rt):
        failures = []
        callback = ctypes.CFUNCTYPE(None, ctypes.POINTER(c_uint32))(lambda info: failures.append(info[:5]))
        assert rt.aclrtSetExceptionInfoCallback(callback) == rt.rtRegTaskFailCallbackByModule(b"tool", callback) == 0
        x = rt.allocate(4)
        assert rt.add(x, x, length=1000) == rt.rtStreamSynchronize(rt.stream) == 0
        assert rt.add(x, x, length=1 << 20) == 0
        task, stream = c_uint32(), c_uint32()
        assert rt.rtGetTaskIdAndStreamID(byref(task), byref(stream)) == 0
        assert stream.value == rt.make("rtGetStreamId", rt.stream)
        assert [rt.rtStreamSynchronize(rt.stream) for _ in range(2)] == [507035, 0]
        assert failures == [[task.value, stream.value, threading.get_native_id(), 0, 507035]] * 2


def test_capture_bars_copies_and_waits(with_twins):
    @with_twins
    def _(rt):
        def copy():
            return rt.rtMemcpy(buffer(0), 4, x, 4, TO_HOST)

        x = rt.allocate(4, struct.pack("f", 1))
        assert rt.aclmdlRICaptureBegin(rt.stream, 0) == rt.add(x, x) == 0
        assert rt.allocate(8)
        assert copy() == in_thread(lambda: rt.rtSetDevice(0) or copy()) == 107030
        assert rt.rtThreadExchangeCaptureMode(byref(c_int(2))) == copy() == 0
        assert rt.rtStreamSynchronize(rt.stream) == rt.rtStreamQuery(rt.stream) == rt.rtDeviceSynchronize() == 107027
        graph = rt.make("aclmdlRICaptureEnd", rt.stream)
        assert rt.aclmdlRIExecuteAsync(graph, rt.stream) == rt.aclmdlRIExecuteAsync(graph, rt.stream) == 0
        assert rt.rtStreamSynchronize(rt.stream) == 0
        assert rt.read(x, 4) == struct.pack("f", 4)
        seen = [(task["captured"], task["graph"]) for task in cann.tasks(rt.log)]
        assert seen == [(True, 0), (False, graph), (False, graph)]


def test_size_words_go_to_the_next_launch_only(on_device):
    @on_device
    def _(rt):
        index = c_uint32()
        words = rt.AdumpGetSizeInfoAddr(3, byref(index))
        ctypes.memmove(words, buffer(index.value, 1, 64), 24)
        assert rt.rtSetExceptionExtInfo(buffer(words, index.value)) == 0
        assert rt.launch(args_ex(buffer(1))) == rt.launch(args_ex(buffer(1))) == 0
        assert [task["size_info"] for task in cann.tasks(rt.log)] == [[0x2000, 1, 64], None]
        assert rt.AdumpGetSizeInfoAddr(1001, byref(index)) is rt.AdumpGetDFXInfoAddrForDynamic(4, buffer(0)) is None


def test_plain_python_finds_only_the_functions_of_its_version(run, layout):
    script = """import ctypes
rt, acl = ctypes.CDLL("libruntime.so"), ctypes.CDLL("libascendcl.so")
acl.aclrtGetSocName.restype = ctypes.c_char_p
print(acl.aclrtGetSocName().decode(), hasattr(rt, "aclrtMallocImpl"), hasattr(acl, "aclrtLaunchKernelWithArgsArray"))"""
    new = layout == "9.2"
    assert run(sys.executable, "-c", script, soc="Ascend310P3").stdout == f"Ascend310P3 {new} {new}\n"


@pytest.mark.parametrize(
    ("call", "on_both", "on_8_5"),
    [
        ("aclrtLaunchKernel", ["aclrtLaunchKernel", "aclrtLaunchKernelImpl"], ["rtLaunchKernelByFuncHandleV3"]),
        ("rtLaunch", ["rtLaunch"], ["rtKernelLaunch"]),
    ],
)
def test_what_a_preloaded_library_sees(run, layout, call, on_both, on_8_5):
    spy = {"LD_PRELOAD": str(cann.program(cann.APPS / "spy.c", "-shared"))}
    seen = run(cann.scenarios(), cann.add_kernel(), call, variables=spy).stderr.split()
    assert seen == on_both + (on_8_5 if layout == "8.5" else [])


def test_every_launch_form_adds(run, layout, log):
    calls = cann.launch_calls(layout)
    for call in calls:
        assert run(cann.scenarios(), cann.add_kernel(parameters=True), call, "host-input").stdout == CORRECT, call
        mixed = cann.add_kernel(core="mix", parameters=True)
        assert run(cann.scenarios(), mixed, call, "mix", "device=1").stdout == CORRECT, call
    seen = sorted((task["kernel"], task["blocks"], task["device"]) for task in cann.tasks(log))
    assert seen == [("add_custom_0", 8, device) for device in (0, 1) for _ in calls]


def test_cpu_and_fusion_launches_are_only_logged(run, log):
    for call in cann.CPU_CALLS:
        assert run(cann.scenarios(), cann.add_kernel(), call).stdout != CORRECT
        assert [task["call"] for task in cann.tasks(log)] == [call]
        log.unlink()


@pytest.mark.parametrize("call", ["rtKernelLaunchWithHandleV2", "aclrtLaunchKernelV2", "aclrtLaunchKernelWithConfig"])
def test_every_scenario_option_adds(run, call):
    ring = {"ASCEND_DUMP_SCENE": "aic_err_brief_dump"}
    options = ("device-tiling", "device-args", "overflow", "null-input size-words", "list size-words", "in-place")
    for words in (*options, "dfx-ring", "pool", "capture", "capture update", "default-stream repeat=5000"):
        assert run(cann.scenarios(), cann.add_kernel(), call, *words.split(), variables=ring).stdout == CORRECT, words


def test_a_vendor_kernel_gets_inline_tiling(run, log):
    run(cann.scenarios(), cann.vendor_kernel(), "rtKernelLaunchWithHandleV2", "key=1", "inputs=2", "tiling=16")
    [task] = cann.tasks(log)
    assert cann.words(task)[6:] == [task["address"] + 56, TILING, 0x0F0E0D0C0B0A0908]


def test_a_mixed_kernels_fault_is_an_ai_core_exception(run, log):
    result = run(cann.scenarios(), cann.add_kernel(core="mix"), "rtKernelLaunch", "mix", "fault", status=1)
    [task] = cann.tasks(log)
    assert result.stdout == f"exception 507015 in task {task['task_id']} of stream {task['stream_id']} on device 0\n"
    assert "failed with 507015" in result.stderr


def test_the_twin_follows_the_bytes_of_the_file(run, tmp_path):
    for flags, correct in (((), 256), (("-DSUBTRACT",), 1)):
        (tmp_path / "copy.o").write_bytes(cann.add_kernel(*flags).read_bytes())
        assert run(cann.scenarios(), tmp_path / "copy.o", "aclrtLaunchKernel").stdout.startswith(f"{correct} of 256")


def test_binutils_reads_our_kernel_files():
    listing = check(tool("readelf"), "-hsW", cann.add_kernel(core="mix"))
    assert "0x1029" in listing
    assert "FUNC    GLOBAL DEFAULT    1 add_list_1_mix_aiv" in listing


def test_the_example(run):
    assert run(*cann.example()).stdout == f"add_custom: {CORRECT}"


@pytest.mark.parametrize(
    ("variant", "calls", "tiling_slot"),
    [
        (("rt",), ["rtKernelLaunchWithHandle"], 3),
        (("rt", "paired"), ["rtKernelLaunchWithHandleV2", "rtVectorCoreKernelLaunchWithHandle"], 3),
        (("acl", "print", "mix"), ["rtsLaunchKernelWithHostArgs"], 5),
    ],
)
def test_generated_stubs(run, log, variant, calls, tiling_slot):
    assert run(cann.stub_program(*variant), soc="Ascend310P3", status=1).stdout.startswith("add_custom was built for")
    assert run(cann.stub_program(*variant)).stdout == CORRECT
    assert [(task["call"], cann.words(task)[tiling_slot]) for task in cann.tasks(log)] == [(c, TILING) for c in calls]
