/* The twin of the kernel behind aclrtlaunch_add_custom. Each block adds its eighth of the vectors.
 * With -DMEMINFO it is instrumented: it counts its blocks in the buffer whose address follows the struct. */
#include "stub_arguments.h"
#include "twin.h"

void add_custom(const npu_core *core) {
    const struct stub_arguments *args = core->memory(core->args, sizeof *args);
    uint32_t length = args->tiling.totalLength, share = length / 8;
    const float *x = core->memory((uint64_t)args->x, 4 * length), *y = core->memory((uint64_t)args->y, 4 * length);
    float *z = core->memory((uint64_t)args->z, 4 * length);
    for (uint32_t i = core->block_offset * share; i < (core->block_offset + core->blocks) * share && i < length; i++)
        z[i] = x[i] + y[i];
#ifdef MEMINFO
    __atomic_fetch_add((uint64_t *)npu_buffer(core, sizeof *args / 8, 8), core->blocks, __ATOMIC_RELAXED);
#endif
}
