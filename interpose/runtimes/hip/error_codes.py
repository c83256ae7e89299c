"""What HIP's error codes and the driver's fault masks mean, for the codes that launches and waits return."""

from interpose.runtimes.error_codes import ErrorCodes

_NO_CODE = "`interpose inspect LIBRARY --target T` lists the targets that it was built for"
_TRAP = "a kernel failed an assert, called abort or __builtin_trap, or ran an illegal instruction"
_ON_DEVICE = {
    53: "an earlier launch failed",
    214: "an uncorrectable ECC error, which is a hardware fault",
    700: "a kernel accessed an illegal address",
    702: "a kernel ran too long and was stopped",
    710: "an assertion in a kernel failed",
    719: _TRAP,
    # HIP 7 has no code of its own for a queue that ran out of resources, or that refused a kernel's register count.
    999: "an unknown error; from the device, most often too little scratch memory or too many registers for a kernel",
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
_SYMPTOMS = {"bad access": (700,), "unknown line": (700,), "resources": (999,)}
_QUEUE_ERROR = f"{_TRAP}; less often a wild address or a lack of resources. HIP's own message gives the code"
ERROR_CODES = ErrorCodes(
    _ON_DEVICE,
    _OTHERS,
    fault_bits=_FAULT_REASONS,
    also_refusals=(719,),
    symptoms=_SYMPTOMS,
    memory_fault=700,
    queue_error=_QUEUE_ERROR,
)
