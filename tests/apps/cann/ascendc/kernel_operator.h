// As much of Ascend C as the example kernel uses, for the CPU.
#pragma once
#include <stdint.h>

#define __global__
#define __aicore__
#define __gm__
#define GM_ADDR uint8_t *

namespace AscendC {
inline uint32_t block;
inline int64_t GetBlockIdx() {
    return block;
}
} // namespace AscendC
