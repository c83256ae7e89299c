// Succeeds if the runtime finds a device, and can run one of its own kernels and a copy there.
#include <hip/hip_runtime_api.h>
#include <stdio.h>

int main(void) {
    void *device;
    int words[64];
    if (hipMalloc(&device, sizeof words) || hipMemset(device, 1, sizeof words) ||
        hipMemcpy(words, device, sizeof words, hipMemcpyDeviceToHost)) {
        fprintf(stderr, "%s\n", hipGetErrorName(hipGetLastError()));
        return 1;
    }
    return words[63] != 0x01010101;
}
