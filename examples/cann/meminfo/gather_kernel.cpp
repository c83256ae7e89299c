// An Ascend C kernel: out[i] = table[indices[i]]. Built with -DLOG_BAD_INDICES, it takes one more pointer, and notes
// there every index that lies outside the table. bad_indices.py reads the same layout.
#include "gather.h"
#include "kernel_operator.h"

#ifdef LOG_BAD_INDICES
enum { RECORDS_PER_BLOCK = 7 };

struct BlockLog {
    uint64_t count;
    struct {
        uint32_t position;
        int32_t index;
    } records[RECORDS_PER_BLOCK];
};

__aicore__ inline void log_bad_index(GM_ADDR meminfo, uint32_t position, int32_t index) {
    __gm__ BlockLog *log = (__gm__ BlockLog *)meminfo + AscendC::GetBlockIdx();
    if (log->count < RECORDS_PER_BLOCK) {
        log->records[log->count].position = position;
        log->records[log->count].index = index;
    }
    log->count++;
}

extern "C" __global__ __aicore__ void gather(GM_ADDR table, GM_ADDR indices, GM_ADDR out, GM_ADDR tiling,
                                             GM_ADDR meminfo)
#else
extern "C" __global__ __aicore__ void gather(GM_ADDR table, GM_ADDR indices, GM_ADDR out, GM_ADDR)
#endif
{
    uint32_t first = AscendC::GetBlockIdx() * INDICES_PER_BLOCK;
    for (uint32_t position = first; position < first + INDICES_PER_BLOCK; position++) {
        int32_t index = ((__gm__ int32_t *)indices)[position];
#ifdef LOG_BAD_INDICES
        if ((uint32_t)index >= ((__gm__ GatherTiling *)tiling)->tableLength)
            log_bad_index(meminfo, position, index);
#endif
        ((__gm__ float *)out)[position] = ((__gm__ float *)table)[index];
    }
}
