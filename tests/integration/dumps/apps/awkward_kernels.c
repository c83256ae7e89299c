/* Twins of the kernels that awkward.c launches. */
#include "twin.h"
#include <signal.h>

enum { ROW = 128 };

void sum_rows(const npu_core *core) {
    const uint64_t count = npu_word(core, 1), *rows = npu_buffer(core, 0, 8 * count);
    float *out = npu_buffer(core, 2, 4 * ROW);
    for (uint64_t row = 0; row < count; row++)
        for (int i = 0; i < ROW; i++)
            out[i] += ((float *)core->memory(rows[row], 4 * ROW))[i];
}

void copy(const npu_core *core) {
    uint64_t size = npu_word(core, 2);
    memcpy(npu_buffer(core, 1, size), npu_buffer(core, 0, size), size);
}

/* Stands for a race: its result does not follow from its inputs. */
void count_calls(const npu_core *core) {
    static uint32_t calls;
    *(uint32_t *)npu_buffer(core, 0, 4) = ++calls;
}

void store_at(const npu_core *core) {
    *(float *)core->memory(npu_word(core, 0) + npu_word(core, 1), 4) = 7;
}

void end_process(const npu_core *) {
    raise(SIGKILL);
}
