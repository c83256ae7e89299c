"""What HIP's error codes and the driver's fault masks mean, for the codes that launches and waits return."""

from interpose.runtimes.error_codes import ErrorCodes

_NO_CODE = "`interpose inspect LIBRARY --target T` lists the targets that it was built for"
_ON_DEVICE = {
    53: "an earlier launch failed",
    214: "an uncorrectable ECC error, which is a hardware fault",
    700: "a kernel accessed an illegal address",
    702: "a kernel ran too long and was stopped",
    710: "an assertion in a kernel failed",
    719: "a kernel raised an exception, such as a trap or an illegal instruction",
}
_OTHERS = {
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
ERROR_CODES = ErrorCodes(_ON_DEVICE, _OTHERS, fault_bits=_FAULT_REASONS)
