// A HIP runtime that does nothing, so that all of a launch's cost is the tracer's.
#include <hip/hip_runtime_api.h>
#include <string.h>

void *__hipRegisterFatBinary(void *wrapper) {
    return wrapper;
}

void __hipRegisterFunction(void) {}

// Frida needs room for a jump.
__attribute__((patchable_function_entry(16))) hipError_t hipLaunchKernel(const void *function, dim3 grid, dim3 block,
                                                                         void **arguments, size_t shared_memory,
                                                                         hipStream_t stream) {
    return hipSuccess;
}

hipError_t hipDeviceSynchronize(void) {
    return hipSuccess;
}

hipError_t hipMalloc(void **address, size_t size) {
    static size_t next = 1ul << 46;
    *address = (void *)next;
    next += size;
    return hipSuccess;
}

hipError_t hipGetDeviceCount(int *count) {
    *count = 1;
    return hipSuccess;
}

hipError_t hipGetDevice(int *device) {
    *device = 0;
    return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
    strcpy(properties->gcnArchName, "gfx90a:sramecc+:xnack-");
    return hipSuccess;
}
