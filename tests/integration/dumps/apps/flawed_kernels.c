/* Twins of the kernels that flawed.c launches. Each takes x, an output, a workspace, and then numbers. */
#include "twin.h"

/* Copies `stored` floats, after it has fetched the bytes from `first` to `last` of x. */
void fetch(const npu_core *core) {
    int64_t first = npu_word(core, 3), last = npu_word(core, 4), stored = npu_word(core, 5);
    const char *x = (char *)core->memory(npu_word(core, 0) + first, last - first) - first;
    memcpy(npu_buffer(core, 1, 4 * stored), x, 4 * stored);
}

/* Adds up in the workspace, which it clears first only if told to. */
void accumulate(const npu_core *core) {
    uint64_t count = npu_word(core, 5);
    const float *x = npu_buffer(core, 0, 4 * count);
    float *out = npu_buffer(core, 1, 4 * count), *sum = npu_buffer(core, 2, 4);
    if (npu_word(core, 3))
        *sum = 0;
    for (uint64_t i = 0; i < count; i++)
        out[i] = *sum += x[i];
}
