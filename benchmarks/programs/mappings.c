// Maps a row of pieces as PyTorch's expandable segments do, and launches a kernel on the middle of it. Prints the
// nanoseconds that the quickest batch of launches took. Usage: mappings BUNDLE PIECES BATCHES BATCH_SIZE
#include "check.h"
#include "clock.h"

#include <hip/hip_runtime_api.h>
#include <limits.h>

int main(int count, char **words) {
    CHECK(count != 5);
    hipModule_t module;
    hipFunction_t kernel;
    CHECK(hipModuleLoad(&module, words[1]));
    CHECK(hipModuleGetFunction(&kernel, module, "kernel_00"));

    size_t piece = 2 << 20, size = atol(words[2]) * piece;
    // HIP 6's hipMemAllocationProp, which is not that of the headers: the type, the handle's type and the location.
    int properties[8] = {hipMemAllocationTypePinned, hipMemHandleTypeNone, hipMemLocationTypeDevice};
    hipMemAccessDesc access = {{hipMemLocationTypeDevice}, hipMemAccessFlagsProtReadWrite};
    char *row;
    CHECK(hipMemAddressReserve((void **)&row, size, 0, NULL, 0));
    for (size_t offset = 0; offset < size; offset += piece) {
        hipMemGenericAllocationHandle_t memory;
        CHECK(hipMemCreate(&memory, piece, (hipMemAllocationProp *)properties, 0));
        CHECK(hipMemMap(row + offset, piece, 0, memory, 0));
        CHECK(hipMemSetAccess(row + offset, piece, &access, 1));
    }

    char *middle = row + size / 2;
    void *arguments[] = {&middle, &middle, &(float){2}, &(int){1}};
    long least = LONG_MAX, batch_size = atol(words[4]);
    for (long batches = atol(words[3]); batches--;) {
        long start = nanoseconds();
        for (long i = 0; i < batch_size; i++)
            CHECK(hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL));
        long elapsed = nanoseconds() - start;
        least = elapsed < least ? elapsed : least;
    }
    printf("%ld\n", least);
    CHECK(hipDeviceSynchronize());
}
