// The least that any recorder can do: it knows the loop's one kernel, and has no threads, files or filters to mind.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <stdint.h>
#include <stdio.h>

enum { RING_LENGTH = 8192 };

static __typeof__(hipLaunchKernel) *real;
static unsigned long hits;

// Not static, or the compiler would leave out the stores.
struct record {
    uint64_t time, index, shared_memory;
    const void *kernel, *stream, *out, *in;
    dim3 grid, block;
    float scale;
    int count, status;
} ring[RING_LENGTH];

hipError_t hipLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared_memory,
                           hipStream_t stream) {
    struct record *record = &ring[hits % RING_LENGTH];
    *record = (struct record){.time = __builtin_ia32_rdtsc(),
                              .index = hits++,
                              .shared_memory = shared_memory,
                              .kernel = kernel,
                              .stream = stream,
                              .out = *(void **)arguments[0],
                              .in = *(void **)arguments[1],
                              .grid = grid,
                              .block = block,
                              .scale = *(float *)arguments[2],
                              .count = *(int *)arguments[3]};
    return record->status = real(kernel, grid, block, arguments, shared_memory, stream);
}

__attribute__((constructor)) static void find_runtime(void) {
    real = dlsym(RTLD_NEXT, "hipLaunchKernel");
}

__attribute__((destructor)) static void write_hits(void) {
    FILE *file = fopen("hits", "w");
    fprintf(file, "%lu", hits);
    fclose(file);
}
