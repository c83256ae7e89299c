/* The kernels of programs.py. */
#include "twin.h"

enum { N = 64 };

static float *tensor(const npu_core *core) {
    return npu_buffer(core, 0, 4 * N);
}

void add_one(const npu_core *core) {
    for (int i = 0; i < N; i++)
        tensor(core)[i] += 1;
}

void spoil(const npu_core *core) {
    for (int i = 0; i < N; i++)
        tensor(core)[i] = i == 5 ? __builtin_nanf("") : 2 * tensor(core)[i];
}

void mend(const npu_core *core) {
    tensor(core)[5] = 0;
}

void add(const npu_core *core) {
    for (int i = 0; i < N; i++)
        tensor(core)[i] += npu_word(core, 1);
}

void add_far(const npu_core *core) {
    *(float *)core->memory(npu_word(core, 0) + 4 * npu_word(core, 1), 4) += 1;
}
