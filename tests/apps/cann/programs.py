"""programs.py KERNEL.o NAME [JSON]: runs one of the small CANN programs below, which print what they observe."""

import ctypes
import json
import struct
import sys
from pathlib import Path

from runtime import TO_DEVICE, Runtime, args_ex, buffer, in_thread

LENGTH = 4
rt = Runtime(sys.argv[1])


def succeed(*statuses):
    assert not any(statuses), statuses


def floats(*values):
    return rt.allocate(4 * len(values), struct.pack(f"{len(values)}f", *values))


def upload(address, data):
    succeed(rt.rtMemcpy(address, len(data), data, len(data), TO_DEVICE))


def print_sums(z):
    succeed(rt.rtStreamSynchronize(rt.stream))
    print("sums", *(int(value) for value in struct.unpack(f"{LENGTH}f", rt.read(z, 4 * LENGTH))))


def vectors():
    """x, z and a tiling on the device, and the arguments that set z to x + x."""
    x, z, tiling = floats(1, 2, 3, 4), floats(0, 0, 0, 0), rt.allocate(8, struct.pack("II", LENGTH, 1))
    return x, z, tiling, buffer(x, x, z, 0, tiling)


def blocks(described):
    """Launches each {"size", "tiling", "inputs"} with byte i = i, and prints what becomes of the caller's memory."""
    for block in json.loads(described):
        data = (ctypes.c_uint8 * block["size"])(*(i % 256 for i in range(block["size"])))
        args = args_ex(data, tiling=block.get("tiling"), inputs=block.get("inputs", ()))
        before = args.raw, bytes(args.keep[1])
        status = rt.launch(args)
        intact = before == (args.raw, bytes(args.keep[1]))
        print(json.dumps({"status": status, "structs_intact": intact, "data": bytes(data[:256]).hex()}))


def staged(size):
    stub = rt.stub()
    succeed(rt.rtConfigureCall(1, None, rt.stream))
    print(rt.rtSetupArgument(bytes(int(size)), int(size), 0), rt.rtLaunch(stub), rt.rtGetLastError(0))


def handle_twice():
    """Launches one handle, changes a parameter, and launches it again."""
    handle = rt.make("aclrtKernelArgsInit", rt.function)
    first, _ = (rt.make("aclrtKernelArgsAppend", handle, buffer(value), 8) for value in (1, 2))
    for _ in range(2):
        succeed(rt.aclrtKernelArgsFinalize(handle))
        succeed(rt.aclrtLaunchKernelWithConfig(rt.function, 1, rt.stream, None, handle, None))
        succeed(rt.aclrtKernelArgsParaUpdate(handle, first, buffer(7), 8))


def small_values():
    """A handle gives each 4-byte value a word of its own."""
    handle = rt.make("aclrtKernelArgsInit", rt.function)
    for value in (111, 222):
        rt.make("aclrtKernelArgsAppend", handle, struct.pack("I", value), 4)
    succeed(
        rt.aclrtKernelArgsFinalize(handle), rt.aclrtLaunchKernelWithConfig(rt.function, 1, None, None, handle, None)
    )


def as_triton():
    """Triton's launcher: the sync address whatever the kernel, a lock, a workspace, the arguments, and the grid."""
    sync = rt.make("rtGetC2cCtrlAddr", then=(buffer(0),))
    block = struct.pack("<5Q4i", sync, 0, 0, floats(1), floats(2), 1024, 8, 1, 1)
    succeed(rt.rtKernelLaunch(rt.stub(), 8, block, len(block), None, rt.stream), rt.rtStreamSynchronize(rt.stream))


def descriptions():
    """Launches a pointer that aclnn has been told various things about, and names each launch."""
    library, address = ctypes.CDLL("libopapi.so"), rt.allocate(256)
    library.aclCreateTensor.restype = library.aclCreateTensorList.restype = ctypes.c_uint64
    float32, float16, plain, tiled = 0, 1, 2, 29

    def describe(dtype, shape, strides=None, form=plain):
        words = (len(shape), dtype), (0, form, 0, 0, address)
        before, after = (map(ctypes.c_uint64, each) for each in words)
        return library.aclCreateTensor(buffer(*shape), *before, strides and buffer(*strides), *after)

    def launch(name, *handles):
        print(name)
        succeed(rt.launch(args_ex(buffer(address))), rt.rtStreamSynchronize(rt.stream))
        succeed(*(library.aclDestroyTensor(ctypes.c_uint64(handle)) for handle in handles))

    launch("transposed", describe(float32, (3, 2), (1, 3)))
    launch("two-shapes", describe(float32, (8,)), describe(float32, (2,)))
    launch("two-dtypes", describe(float32, (8,)), describe(float16, (16,)))
    launch("destroyed")
    listed = ctypes.c_uint64(library.aclCreateTensorList(buffer(describe(float16, (4,))), ctypes.c_uint64(1)))
    launch("listed")
    succeed(library.aclDestroyTensorList(listed))
    launch("list-destroyed")
    moved = describe(float32, (8,))
    succeed(library.aclSetRawTensorAddr(ctypes.c_uint64(moved), ctypes.c_uint64(address + 128)))
    launch("moved", moved)
    launch("tiled", describe(float16, (3, 2), form=tiled))
    launch("other-thread", in_thread(lambda: describe(float32, (8,))))
    describe(float32, (8,))
    succeed(rt.aclrtFree(address))
    assert rt.allocate(256) == address
    launch("memory-used-again")


def reset_handle():
    """Fills the older kind of handle twice, with its host input in another place."""
    memory = buffer(0, 0, 0)
    handle = rt.make("rtCreateLaunchArgs", 16, 8, 1, memory)
    for address_first in (True, False):
        succeed(rt.rtAppendLaunchAddrInfo(handle, 5) if address_first else 0)
        ctypes.memmove(rt.make("rtAppendLaunchHostInfo", handle, 8), buffer(9), 8)
        succeed(0 if address_first else rt.rtAppendLaunchAddrInfo(handle, 6))
        succeed(rt.rtLaunchKernelByFuncHandle(rt.function, 1, handle, rt.stream), rt.rtResetLaunchArgs(handle))


def arguments_written_on_the_device():
    """What the host uploaded is out of date by the time of the launch."""
    x, z, tiling, args = vectors()
    on_device = rt.allocate(40, bytes(buffer(x, x, z, 2**64 - 1, tiling)))
    succeed(rt.rtMemset(on_device + 24, 8, 0, 8), rt.aclrtLaunchKernel(rt.function, 1, on_device, len(args) * 8, None))
    succeed(rt.rtDeviceSynchronize())
    print_sums(z)


def stale_tiling():
    """Replays a graph after its tiling's memory has been used for something else."""
    _, z, tiling, args = vectors()
    succeed(rt.aclmdlRICaptureBegin(rt.stream, 0), rt.launch(args_ex(args)))
    graph = rt.make("aclmdlRICaptureEnd", rt.stream)
    for length in (LENGTH, 1):
        upload(tiling, struct.pack("II", length, 1))
        upload(z, bytes(4 * LENGTH))
        succeed(rt.aclmdlRIExecuteAsync(graph, rt.stream))
        print_sums(z)
    succeed(rt.aclmdlRIDestroy(graph))


def model_stream():
    """Builds a model through a bound stream, where rtKernelLaunch takes its arguments from the device."""
    _, z, _, args = vectors()
    model, stream = rt.make("rtModelCreate", then=(0,)), rt.make("rtStreamCreateWithFlags", then=(0, 1))
    succeed(rt.rtModelBindStream(model, stream, 0))
    succeed(rt.rtKernelLaunch(rt.stub(), 1, rt.allocate(40, bytes(args)), 40, None, stream))
    succeed(rt.rtEndGraph(model, stream), rt.rtModelLoadComplete(model), rt.rtModelExecute(model, rt.stream, 0))
    print_sums(z)
    succeed(rt.rtModelUnbindStream(model, stream), rt.rtModelDestroy(model))


def print_state(moment):
    mode = ctypes.c_int(0)
    succeed(rt.rtThreadExchangeCaptureMode(ctypes.byref(mode)))
    seen = mode.value
    succeed(rt.rtThreadExchangeCaptureMode(ctypes.byref(mode)))
    errors = rt.rtGetLastError(0), rt.rtGetLastError(1)
    print(f"{moment}: errors {errors}, device {rt.make('rtGetDevice')}, capture mode {seen}")


def state():
    """Prints the last errors, the device and the capture mode after launches in several situations."""
    args = vectors()[-1]
    succeed(rt.launch(args_ex(args)))
    print_state("plain")
    succeed(rt.rtThreadExchangeCaptureMode(ctypes.byref(ctypes.c_int(1))), rt.launch(args_ex(args)))
    print_state("thread-local mode")
    other = rt.make("aclrtCreateStream")
    succeed(rt.rtThreadExchangeCaptureMode(ctypes.byref(ctypes.c_int(0))), rt.aclmdlRICaptureBegin(other, 0))
    succeed(rt.rtLaunchKernelByFuncHandleV3(rt.function, 1, args_ex(args), other, None), rt.launch(args_ex(args)))
    succeed(in_thread(lambda: rt.rtSetDevice(0) or rt.launch(args_ex(args))))
    print_state("during a capture")
    print("capture", rt.aclmdlRICaptureEnd(other, buffer(0)))
    print("no device", in_thread(lambda: (rt.launch(args_ex(args)), rt.rtGetLastError(0))))
    succeed(rt.rtStreamSynchronize(rt.stream), rt.rtSetDevice(1))
    rt.make("aclrtBinaryGetFunctionByEntry", rt.binary, 0)
    succeed(rt.rtLaunchKernelByFuncHandleV3(rt.function, 1, args_ex(vectors()[-1]), None, None))
    print_state("second device")
    print("failure", rt.rtSetDevice(9), rt.rtLaunchKernelByFuncHandleV3(rt.function, 1, args_ex(vectors()[-1]), 0, 0))
    print("its error", rt.rtGetLastError(0), rt.rtDeviceSynchronize())


def reset():
    """Launches before and after a reset of the device."""
    for _ in range(2):
        _, z, _, args = vectors()
        succeed(rt.launch(args_ex(args)))
        print_sums(z)
        succeed(rt.aclrtDestroyStream(rt.stream), rt.aclrtResetDevice(0))
        print("device", rt.rtGetDevice(buffer(0)))
        rt.__init__(sys.argv[1])


def cpu_operator():
    """As operator libraries and PyPTO launch AI CPU kernels: described by a .json, through the ordinary calls."""
    operator = {"functionName": "RunCpuKernel", "kernelSo": "libcpu_kernels.so", "opKernelLib": "AICPUKernel"}
    Path("cpu.json").write_text(json.dumps({"CpuAdd": {"opInfo": operator}}))
    description_only = (ctypes.c_uint32 * 5)(3, 0)
    binary = rt.make("aclrtBinaryLoadFromFile", b"cpu.json", buffer(ctypes.addressof(description_only), 1))
    function = rt.make("aclrtBinaryGetFunction", binary, b"CpuAdd")
    succeed(rt.aclrtLaunchKernelWithHostArgs(function, 1, rt.stream, None, buffer(1, 2), 16, None, 0))


globals()[sys.argv[2]](*sys.argv[3:])
