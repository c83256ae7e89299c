// Runs the example's own kernel source, one block after another.
#include "twin.h"

#define gather gather_block
#include "meminfo/gather_kernel.cpp"
#undef gather

extern "C" void gather(const npu_core *core) {
    auto slot = [core](unsigned number) { return (uint8_t *)npu_buffer(core, number, 4); };
    for (AscendC::block = 0; AscendC::block < core->blocks; AscendC::block++) {
#ifdef LOG_BAD_INDICES
        gather_block(slot(0), slot(1), slot(2), slot(3), slot(4));
#else
        gather_block(slot(0), slot(1), slot(2), slot(3));
#endif
    }
}
