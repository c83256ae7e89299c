/* The twin of one mock kernel. Its slots are [sync] inputs output workspace tiling.
 *
 * -DKERNEL=NAME -DELEMENT=TYPE -DINPUTS=N -DRESULT=EXPRESSION   the expression may use x, y and alpha
 * -DMIXED=1      starts with the sync address
 * -DSUMS=1       adds up the results that fall on one element of the output, in the workspace
 * -DMEMINFO=MARK is instrumented: takes one more pointer, right after the tiling slot, and writes the mark, the
 *                block count and the number of loop iterations to it */
#include "tiling.h"
#include "twin.h"

enum { FIRST = MIXED, OUTPUT = FIRST + INPUTS, WORKSPACE, TILING, ADDED };

/* Where a tensor's element is in one iteration of the loops. */
static size_t position(const struct tiling *tiling, int tensor, uint32_t iteration) {
    size_t at = 0;
    for (uint32_t i = tiling->rank; i--; iteration /= tiling->loops[i].count)
        at += iteration % tiling->loops[i].count * tiling->loops[i].strides[tensor];
    return at;
}

static size_t length(const struct tiling *tiling, int tensor) {
    return position(tiling, tensor, tiling->count - 1) + 1;
}

static ELEMENT *elements(const npu_core *core, const struct tiling *tiling, int tensor) {
    return npu_buffer(core, FIRST + tensor, length(tiling, tensor) * sizeof(ELEMENT));
}

/* The data may be unaligned, and may end after the loops that it uses. */
static struct tiling read_tiling(const npu_core *core) {
    struct tiling tiling = {0};
    size_t size = offsetof(struct tiling, loops);
    memcpy(&tiling, npu_buffer(core, TILING, size), size);
    tiling.rank = tiling.rank < MAX_RANK ? tiling.rank : MAX_RANK;
    size += tiling.rank * sizeof(struct loop);
    memcpy(&tiling, npu_buffer(core, TILING, size), size);
    return tiling;
}

static float result(float x, float y, float alpha) {
    (void)y, (void)alpha;
    return RESULT;
}

void KERNEL(const npu_core *core) {
    if (MIXED)
        npu_buffer(core, 0, 8);
    struct tiling tiling = read_tiling(core);
    const ELEMENT *x = elements(core, &tiling, 0), *y = elements(core, &tiling, INPUTS - 1);
    ELEMENT *out = elements(core, &tiling, INPUTS);
    size_t sums_size = length(&tiling, INPUTS) * sizeof(float);
    float *sums = SUMS ? memset(npu_buffer(core, WORKSPACE, sums_size), 0, sums_size) : NULL;
    for (uint32_t i = 0; i < tiling.count; i++) {
        float value = result(x[position(&tiling, 0, i)], y[position(&tiling, INPUTS - 1, i)], tiling.alpha);
        size_t at = position(&tiling, INPUTS, i);
        out[at] = sums ? sums[at] += value : value;
    }
#ifdef MEMINFO
    uint64_t record[] = {MEMINFO, core->blocks, tiling.count};
    memcpy(npu_buffer(core, ADDED, sizeof record), record, sizeof record);
#endif
}
