// Two pairs of streams that the host never waits for. Each stream fills a buffer, runs a kernel on it, and hands it to
// its partner.
// It prints the nanoseconds that the quickest batch took. Usage: streams BUNDLE BATCHES ROUNDS_IN_A_BATCH BUFFERS
#include "check.h"
#include "clock.h"

#include <hip/hip_runtime_api.h>
#include <limits.h>

enum { STREAMS = 4, SIZE = 256 };

int main(int count, char **words) {
    CHECK(count != 5);
    long batches = atol(words[2]), rounds = atol(words[3]), buffers = atol(words[4]), quickest = LONG_MAX;
    hipModule_t module;
    hipFunction_t kernel;
    hipStream_t streams[STREAMS];
    hipEvent_t event;
    char *pool, *weights;
    CHECK(hipModuleLoad(&module, words[1]) || hipModuleGetFunction(&kernel, module, "kernel_00"));
    CHECK(hipMalloc((void **)&pool, buffers * SIZE) || hipMalloc((void **)&weights, SIZE) || hipEventCreate(&event));
    for (int i = 0; i < STREAMS; i++)
        CHECK(hipStreamCreateWithFlags(&streams[i], hipStreamNonBlocking));

    for (long batch = 0, turn = 0; batch < batches; batch++) {
        long start = nanoseconds();
        for (int round = 0; round < rounds; round++, turn++) {
            hipStream_t stream = streams[turn % STREAMS];
            char *out = pool + turn % buffers * SIZE;
            float scale = 2;
            void *arguments[] = {&out, &weights, &scale, &round};
            CHECK(hipMemsetAsync(out, 0, SIZE, stream));
            CHECK(hipModuleLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 0, stream, arguments, NULL));
            CHECK(hipEventRecord(event, stream));
            CHECK(hipStreamWaitEvent(streams[(turn + 2) % STREAMS], event, 0));
        }
        long elapsed = nanoseconds() - start;
        quickest = elapsed < quickest ? elapsed : quickest;
    }
    printf("%ld\n", quickest);
}
