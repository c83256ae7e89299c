// Launches one kernel on a buffer of random bytes, and prints the nanoseconds that the launch call took.
// With COMMAND, it runs and times that instead.
// Usage: large_buffer BUNDLE MEBIBYTES [COMMAND]
#include "check.h"
#include "clock.h"

#include <hip/hip_runtime_api.h>
#include <stdint.h>

int main(int count, char **words) {
    CHECK(count != 3 && count != 4);
    hipModule_t module;
    hipFunction_t kernel;
    CHECK(hipModuleLoad(&module, words[1]));
    CHECK(hipModuleGetFunction(&kernel, module, "kernel_00"));

    static uint64_t piece[(1 << 20) / 8];
    size_t size = atol(words[2]) * sizeof piece;
    char *buffer;
    CHECK(hipMalloc((void **)&buffer, size));
    uint64_t random = 1;
    for (size_t offset = 0; offset < size; offset += sizeof piece) {
        for (size_t i = 0; i < sizeof piece / 8; i++)
            piece[i] = random = random * 6364136223846793005 + 1442695040888963407;
        CHECK(hipMemcpy(buffer + offset, piece, sizeof piece, hipMemcpyHostToDevice));
    }

    void *arguments[] = {&buffer, &buffer, &(float){2}, &(int){1}};
    long start = nanoseconds();
    if (count == 4)
        CHECK(system(words[3]));
    else
        CHECK(hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL));
    printf("%ld\n", nanoseconds() - start);
    CHECK(hipDeviceSynchronize());
}
