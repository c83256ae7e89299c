/* The kernels of faults.py on CANN. kernels.hip has the same ones for HIP. */
#include "twin.h"
#include <unistd.h>

void divide(const npu_core *core) {
    uint64_t n = npu_word(core, 3);
    float *a = npu_buffer(core, 0, 4 * n), *b = npu_buffer(core, 1, 4 * n), *out = npu_buffer(core, 2, 4 * n);
    for (uint64_t i = 0; i < n; i++)
        out[i] = a[i] / b[i];
}

void accumulate(const npu_core *core) {
    uint64_t n = npu_word(core, 2);
    float *a = npu_buffer(core, 0, 4 * n), *out = npu_buffer(core, 1, 4 * n);
    for (uint64_t i = 0; i < n; i++)
        out[i] += a[i];
}

void copy(const npu_core *core) {
    uint64_t size = 4 * npu_word(core, 2);
    memmove(npu_buffer(core, 1, size), npu_buffer(core, 0, size), size);
}

void store(const npu_core *core) {
    *(float *)core->memory(npu_word(core, 0) + 4 * npu_word(core, 1), 4) = 7;
}

void store_through(const npu_core *core) {
    *(float *)core->memory(*(uint64_t *)npu_buffer(core, 0, 8) + 4 * npu_word(core, 1), 4) = 7;
}

void hold(const npu_core *) {}

void hold_pair(const npu_core *) {}

void spin(const npu_core *) {
    for (;;)
        pause();
}
