/* Twins of the kernels that scenarios.c launches. Their slots are [sync] x y z workspace tiling.
 *
 * -DSUBTRACT     computes x - y, as a faulty build would
 * -DOVERRUN=N    writes N more elements after z
 * -DMEMINFO=S    is instrumented: writes MEMINFO_MARK, the block count and the length to the buffer in slot S,
 *                counted like x as 0 (5 follows the tiling pointer)
 * -DSYNC_SLOT    starts with the sync address, as mixed kernels do
 * -DNO_WORKSPACE has the tiling pointer right after z */
#include "add_tiling.h"
#include "twin.h"
#include <unistd.h>

#ifdef SYNC_SLOT
enum { X = 1 };
#else
enum { X = 0 };
#endif
#ifdef NO_WORKSPACE
enum { Y = X + 1, Z, TILING };
#else
enum { Y = X + 1, Z, WORKSPACE, TILING };
#endif
#ifndef OVERRUN
#define OVERRUN 0
#endif
#define MEMINFO_MARK 0x5a5a5a5a5a5a5a5a

static uint32_t length_of(const npu_core *core) {
    return ((AddTiling *)npu_buffer(core, TILING, sizeof(AddTiling)))->totalLength;
}

/* A null y is an absent optional input. */
static void add(const npu_core *core, uint64_t x_address, uint64_t y_address) {
    uint32_t length = length_of(core);
    if (X)
        npu_buffer(core, 0, 8);
    const float *x = core->memory(x_address, 4 * length);
    const float *y = y_address ? core->memory(y_address, 4 * length) : NULL;
    float *z = npu_buffer(core, Z, 4 * (length + OVERRUN));
#ifdef SUBTRACT
    const float sign = -1;
#else
    const float sign = 1;
#endif
    for (uint32_t i = 0; i < length + OVERRUN; i++)
        z[i] = i >= length ? 1 : x[i] + (y ? sign * y[i] : 0);
#ifdef MEMINFO
    uint64_t record[] = {MEMINFO_MARK, core->blocks, length};
    memcpy(npu_buffer(core, X + MEMINFO, sizeof record), record, sizeof record);
#endif
}

void add_custom(const npu_core *core) {
    add(core, npu_word(core, X), npu_word(core, Y));
}

/* Adds the two tensors of the list in the first slot. */
void add_list(const npu_core *core) {
    uint64_t pointers_at = *(uint64_t *)npu_buffer(core, X, 8);
    const uint64_t *pointers = core->memory(npu_word(core, X) + pointers_at, 16);
    add(core, pointers[0], pointers[1]);
}

/* Never ends. */
void spin(const npu_core *) {
    for (;;)
        pause();
}
