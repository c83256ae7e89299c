"""Holds the CANN stand-in's calls to what Huawei's runtime does, on both library layouts."""

import ctypes
import json
import multiprocessing
import os
import signal
import struct
import threading
from ctypes import byref, c_float, c_int, c_uint32, c_uint64, c_void_p

import pytest

from tests.apps.cann.runtime import TO_DEVICE, TO_HOST, Runtime, args_ex, buffer, in_thread
from tests.bed import cann

pytestmark = pytest.mark.parametrize("layout", cann.LAYOUTS)


class LoggedRuntime(Runtime):
    def __init__(self, layout, log, kernel):
        super().__init__(kernel, cann.libraries(layout))
        self.layout, self.log = layout, log

    def last_task(self):
        return cann.tasks(self.log)[-1]


@pytest.fixture
def on_device(layout, tmp_path):
    """A decorator that runs a function at once, in a child process of its own, with a fresh Runtime."""
    log = tmp_path / "tasks.jsonl"

    def run(function, kernel=None, exit_code=0):
        kernel = kernel or cann.kernel_file(None, "add_custom")
        variables = cann.environment(layout, log, delay_ms=60_000)

        def child():
            signal.signal(signal.SIGSEGV, signal.SIG_DFL)
            os.environ.update(variables)
            function(LoggedRuntime(layout, log, kernel))

        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        process.join(30)
        assert process.exitcode == exit_code

    return run


@pytest.fixture
def with_twins(on_device):
    return lambda function: on_device(function, cann.add_kernel())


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
        assert rt.rtModelBindStream(model, stream, 0) == rt.rtKernelLaunch(rt.stub(), 1, args, 8, None, stream) == 0
        assert rt.rtMemset(args, 1, 4, 1) == rt.aclmdlRIExecute(model, -1) == 0
        assert [(task["address"], cann.words(task)) for task in cann.tasks(rt.log)] == [(args, [3]), (args, [4])]


def test_return_codes_of_launches_and_copies(on_device):
    @on_device
    def _(rt):
        block, memory = buffer(*range(10)), rt.allocate(64)
        assert [rt.launch(args_ex(block), blocks) for blocks in (0, 65536)] == [107000, 0]
        assert rt.rtFunctionRegister(rt.binary, 32, b"s", b"add_custom_0", 0) == 0
        assert rt.rtKernelLaunch(32, 1, block, 8, None, None) == 507000
        stub = rt.stub()
        assert [rt.rtKernelLaunch(stub, blocks, block, 8, None, None) for blocks in (65535, 65536)] == [0, 107000]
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


def test_a_context_shares_its_last_error_and_answers_leave_none(with_twins):
    @with_twins
    def _(rt):
        context, x = rt.make("rtCtxGetCurrent"), rt.allocate(4)
        assert in_thread(lambda: rt.rtCtxSetCurrent(context) or rt.rtFree(None)) == 107000
        assert [rt.rtGetLastError(0), rt.rtPeekAtLastError(1), rt.rtGetLastError(1)] == [0, 107000, 107000]
        assert in_thread(lambda: [rt.rtGetDevice(buffer(0)), rt.rtGetLastError(0)]) == [107002, 0]
        assert [rt.add(x, x), rt.rtStreamQuery(rt.stream), rt.rtGetLastError(1)] == [0, 507004, 0]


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
        assert rt.rtFunctionRegister(binary, 32, b"t", None, 0) == 0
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
        assert in_thread(lambda: rt.rtSetDevice(1) or calls()) == [0, 107017, 0]
        look_up = (rt.binary, 0, buffer(0))
        assert in_thread(lambda: rt.rtSetDevice(1) or rt.rtsFuncGetByEntry(*look_up) or calls()) == [0, 107003, 0]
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


def test_the_kernels_type_decides_on_the_sync_slot_and_not_its_symbol(on_device):
    has_slot = {
        cann.Kernel("vector", 0, core="aiv"): False,
        cann.Kernel("vector_in_sync", 1, core="aiv", cross_core=True): True,
        cann.Kernel("mixed", 2, core="mix"): True,
        cann.Kernel("vector_fallback", 3, core="aiv_fallback"): False,
        cann.Kernel("cube_fallback", 4, core="aic_fallback"): False,
        cann.Kernel("fallback_in_sync", 5, core="aic_fallback", cross_core=True): True,
        cann.Kernel("without_metadata", 6, core="aiv_fallback", metadata=False): True,
    }

    def launch(rt):
        for kernel, expected in has_slot.items():
            function = rt.make("aclrtBinaryGetFunctionByEntry", rt.binary, kernel.key)
            handle = rt.make("aclrtKernelArgsInit", function)
            rt.make("aclrtKernelArgsAppend", handle, buffer(77), 8)
            assert rt.aclrtKernelArgsFinalize(handle) == 0
            assert rt.aclrtLaunchKernelWithConfig(function, 1, rt.stream, None, handle, None) == 0
            assert cann.words(rt.last_task())[0] == (rt.make("aclrtGetHardwareSyncAddr") if expected else 77), kernel

    on_device(launch, cann.kernel_file(None, *has_slot))


def test_launch_attributes_are_logged_in_either_form(on_device):
    @on_device
    def _(rt):
        def logged():
            return [rt.last_task()[name] for name in ("schedule_mode", "ub_size", "engine", "block_offset")]

        options = (c_uint32 * 20)(*(word for pair in enumerate([0xCD02, 4096, 1, 3], 1) for word in (*pair, 0, 0, 0)))
        config = buffer(ctypes.addressof(options), 4)
        assert rt.aclrtLaunchKernelWithHostArgs(rt.function, 1, rt.stream, config, buffer(1), 8, None, 0) == 0
        assert logged() == [2, 4096, 1, 3]
        task = struct.pack("<2xBxI4xI", 1, 5, 512)
        assert rt.rtLaunchKernelByFuncHandleV3(rt.function, 1, args_ex(buffer(1)), rt.stream, task) == 0
        assert logged() == [1, 512, 0, 5]
        assert rt.rtVectorCoreKernelLaunch(rt.stub(), 1, args_ex(buffer(1)), None, rt.stream, 0, task) == 0
        assert logged() == [1, 512, 1, 5]
        assert rt.launch(args_ex(buffer(1))) == 0
        assert logged() == [0, 0, 0, 0]


def test_a_dump_scene_given_to_aclinit_turns_the_ring_on(on_device, tmp_path):
    config = tmp_path / "acl.json"
    config.write_text('{"dump":{"dump_scene":"lite_exception"}}')

    @on_device
    def _(rt):
        index = c_uint64()
        assert rt.AdumpGetDFXInfoAddrForDynamic(4, byref(index)) is None
        assert rt.aclInit(bytes(config)) == 0
        assert rt.AdumpGetDFXInfoAddrForDynamic(4, byref(index))
        assert index.value == 0xA5A5A5A5 << 32
