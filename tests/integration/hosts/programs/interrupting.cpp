// A layer above the runtime, in whose launch call the program can run a function of its own.
#include "acl/acl.h"
#include <dlfcn.h>

extern "C" {
__thread void (*interrupt_next_launch)();

int aclrtLaunchKernelWithHostArgs(aclrtFuncHandle function, uint32_t blocks, aclrtStream stream,
                                  aclrtLaunchKernelCfg *config, void *arguments, size_t size,
                                  aclrtPlaceHolderInfo *holders, size_t count) {
    if (auto interrupt = interrupt_next_launch) {
        interrupt_next_launch = nullptr;
        interrupt();
    }
    auto next = reinterpret_cast<decltype(&aclrtLaunchKernelWithHostArgs)>(dlsym(RTLD_NEXT, __func__));
    return next(function, blocks, stream, config, arguments, size, holders, count);
}

void throw_exception() {
    throw 1;
}

void catch_exception(void (*function)()) {
    try {
        function();
    } catch (int) {
    }
}
}
