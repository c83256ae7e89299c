"""What CANN's error codes mean, for those that launches and waits return."""

from interpose.runtimes.error_codes import TIMED_OUT, ErrorCodes

_BAD_ACCESS = "most often an access outside a buffer, from a wrong pointer, index or tiling value, or a misaligned one"
_ON_DEVICE = {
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
}
_OTHERS = {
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
}
_SYMPTOMS = {
    "bad access": (507011, 507015, 507035, 507042, 507043, 507044, 507045, 507049),
    "stuck blocks": (507014, 507034, 507046, 507047, 507048, TIMED_OUT),
}
ERROR_CODES = ErrorCodes(_ON_DEVICE, _OTHERS, timeouts=(507046, 507047), symptoms=_SYMPTOMS)
