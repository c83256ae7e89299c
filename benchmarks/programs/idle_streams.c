// What streams.c needs of a runtime that does nothing, beyond idle_runtime.c. The arguments are not declared.
#include <stddef.h>

#define IDLE(name)                                                                                                     \
    int name(void) {                                                                                                   \
        return 0;                                                                                                      \
    }
#define MAKES_HANDLE(name)                                                                                             \
    int name(size_t *handle) {                                                                                         \
        *handle = last_handle += 0x10;                                                                                 \
        return 0;                                                                                                      \
    }

static size_t last_handle = 0x1000;

MAKES_HANDLE(hipModuleLoad)
MAKES_HANDLE(hipModuleGetFunction)
MAKES_HANDLE(hipEventCreate)
MAKES_HANDLE(hipStreamCreateWithFlags)
IDLE(hipMemsetAsync)
IDLE(hipModuleLaunchKernel)
IDLE(hipEventRecord)
IDLE(hipStreamWaitEvent)

int hipStreamGetFlags(void *stream, unsigned *flags) {
    enum { NON_BLOCKING = 1 };
    *flags = NON_BLOCKING;
    return 0;
}
