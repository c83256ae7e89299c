// Launches a kernel on three tensors, and prints the nanoseconds that a launch took in the quickest batch.
// The first COPIED tensors are copied to the host before and after each launch, as a check would do.
// Usage: copying_loop BUNDLE OUTPUT_BYTES BATCHES BATCH_SIZE COPIED
#include "check.h"
#include "clock.h"

#include <hip/hip_runtime_api.h>
#include <limits.h>

enum { TENSORS = 3, INPUT_BYTES = 4096, CHUNK = 4 << 20 };

static char *tensors[TENSORS];
static size_t sizes[TENSORS] = {0, INPUT_BYTES, INPUT_BYTES};

static void wait_and_copy(int copied) {
    static char chunk[CHUNK];
    if (copied)
        CHECK(hipStreamSynchronize(NULL));
    for (int tensor = 0; tensor < copied; tensor++) {
        for (size_t offset = 0; offset < sizes[tensor]; offset += CHUNK) {
            size_t left = sizes[tensor] - offset;
            CHECK(hipMemcpy(chunk, tensors[tensor] + offset, left < CHUNK ? left : CHUNK, hipMemcpyDeviceToHost));
        }
    }
}

int main(int count, char **words) {
    CHECK(count != 6);
    int batches = atoi(words[3]), batch_size = atoi(words[4]), copied = atoi(words[5]);
    hipModule_t module;
    hipFunction_t kernel;
    CHECK(hipModuleLoad(&module, words[1]));
    CHECK(hipModuleGetFunction(&kernel, module, "_Z7combinePsPKsS1_"));

    static char zeros[CHUNK];
    sizes[0] = atol(words[2]);
    for (int tensor = 0; tensor < TENSORS; tensor++) {
        CHECK(hipMalloc((void **)&tensors[tensor], sizes[tensor]));
        for (size_t offset = 0; offset < sizes[tensor]; offset += CHUNK) {
            size_t left = sizes[tensor] - offset;
            CHECK(hipMemcpy(tensors[tensor] + offset, zeros, left < CHUNK ? left : CHUNK, hipMemcpyHostToDevice));
        }
    }

    void *arguments[] = {&tensors[0], &tensors[1], &tensors[2]};
    long least = LONG_MAX;
    for (int batch = 0; batch < batches; batch++) {
        long start = nanoseconds();
        for (int launch = 0; launch < batch_size; launch++) {
            wait_and_copy(copied);
            CHECK(hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL));
            wait_and_copy(copied);
        }
        long each = (nanoseconds() - start) / batch_size;
        least = each < least ? each : least;
    }
    CHECK(hipDeviceSynchronize());
    printf("%ld\n", least);
}
