/* Another tool's preloaded library: it counts a runtime's launches, and passes them on by RTLD_NEXT. */
#include "acl/acl.h"
#include <dlfcn.h>
#include <stdio.h>

int aclrtLaunchKernelWithHostArgs(aclrtFuncHandle function, uint32_t blocks, aclrtStream stream,
                                  aclrtLaunchKernelCfg *config, void *arguments, size_t size,
                                  aclrtPlaceHolderInfo *holders, size_t count) {
    puts("the other tool sees a launch");
    __typeof__(&aclrtLaunchKernelWithHostArgs) next = dlsym(RTLD_NEXT, __func__);
    return next(function, blocks, stream, config, arguments, size, holders, count);
}
