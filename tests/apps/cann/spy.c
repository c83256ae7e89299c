/* A library to preload, which names the launch calls that it sees. Each of them takes at most six integers. */
#include <dlfcn.h>
#include <stdio.h>

#define SPY(name)                                                                                                      \
    int name(long a, long b, long c, long d, long e, long f) {                                                         \
        fputs(#name "\n", stderr);                                                                                     \
        return ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f);                                        \
    }

SPY(aclrtLaunchKernel)
SPY(aclrtLaunchKernelImpl)
SPY(rtLaunchKernelByFuncHandleV3)
SPY(rtLaunch)
SPY(rtKernelLaunch)
