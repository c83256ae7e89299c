"""What the runtimes' error codes and fault masks mean, for the codes that launches and waits return."""

TIMED_OUT = -1  # the shim's own code, for a wait that it gave up

_BAD_ACCESS = "most often an access outside a buffer, from a wrong pointer, index or tiling value, or a misaligned one"
# Work failed on the device. These surface at some later call, not at the launch that caused them.
_DEVICE_ERRORS = {
    "hip": {
        53: "an earlier launch failed",
        214: "an uncorrectable ECC error, which is a hardware fault",
        700: "a kernel accessed an illegal address",
        702: "a kernel ran too long and was stopped",
        710: "an assertion in a kernel failed",
        719: "a kernel raised an exception, such as a trap or an illegal instruction",
    },
    "cann": {
        507010: "the device's task scheduler stopped answering",
        507011: "a task inside a model or graph failed",
        507013: "a DMA transfer failed",
        507014: "an AI Core timed out: an endless loop, or cores waiting for each other",
        507015: f"an AI Core exception, {_BAD_ACCESS}",
        507016: "an AI Core trap, as from a failed assertion",
        507017: "an AI CPU task timed out",
        507018: "an AI CPU task raised an exception, often over an invalid input",
        507034: "a vector core timed out: an endless loop, or cores waiting for each other",
        507035: f"a vector core exception, {_BAD_ACCESS}",
        507036: "a vector core trap, as from a failed assertion",
        507042: "an AI Core read out of bounds",
        507043: "an AI Core wrote out of bounds",
        507044: "a vector core read out of bounds",
        507045: "a vector core wrote out of bounds",
        507048: "a task on both kinds of core (FFTS+) timed out",
        507049: f"an exception in a task on both kinds of core (FFTS+), {_BAD_ACCESS}",
        507050: "a trap in a task on both kinds of core (FFTS+)",
        507053: "a device memory error, which is a hardware fault",
        507054: "a multi-bit ECC error in HBM, which is a hardware fault",
    },
}
_TIMEOUTS = {("cann", 507046), ("cann", 507047)}
_NO_CODE = "`interpose inspect LIBRARY --target T` lists the targets that it was built for"
_OTHER_ERRORS = {
    "hip": {
        1: "an invalid value, such as a block or shared memory too large for the device",
        2: "out of memory",
        9: "an invalid grid or block",
        98: f"the kernel has no code for this device; {_NO_CODE}",
        100: "there is no device",
        200: "the code object is invalid",
        209: f"the library has no code for this device; {_NO_CODE}",
        400: "an invalid stream or function handle",
        701: "the block needs more registers or shared memory than the device has",
        720: "the grid is too large for a cooperative launch",
        900: "not allowed while a stream is being captured",
        901: "an earlier error spoilt the stream's capture",
    },
    "cann": {
        107000: "an invalid parameter, such as 0 blocks, no arguments or an offset outside them",
        107002: "the calling thread has not set a device",
        107003: "the stream belongs to another context",
        107017: "an invalid stream, binary or function handle",
        107027: "not allowed on a stream that is being captured",
        207000: "not supported by this device or runtime",
        207001: "out of memory",
        507000: "an internal error; at a launch, an unregistered kernel or a tiling key that the binary lacks",
        507046: "the wait for a stream timed out",
        507047: "the wait for an event timed out",
    },
}
_FAULT_REASONS = {
    1 << 0: "page not present",
    1 << 1: "write to a read-only page",
    1 << 2: "execution of a non-executable page",
    1 << 3: "access to a host-only page",
    1 << 4: "DRAM ECC failure",
    1 << 5: "the address is imprecise",
    1 << 6: "SRAM ECC failure",
    1 << 31: "the GPU was reset after a hang",
}


def is_device_error(runtime: str, code: int) -> bool:
    return code in _DEVICE_ERRORS.get(runtime, ())


def is_timeout(runtime: str, code: int) -> bool:
    return code == TIMED_OUT or (runtime, code) in _TIMEOUTS


def explain(runtime: str, code: int) -> str | None:
    if code == TIMED_OUT:
        return "the device did not finish within wait_timeout"
    return _DEVICE_ERRORS.get(runtime, {}).get(code) or _OTHER_ERRORS.get(runtime, {}).get(code)


def fault_reasons(mask: int) -> list[str]:
    return [reason for bit, reason in _FAULT_REASONS.items() if mask & bit]
