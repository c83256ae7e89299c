#pragma once
#include <stdint.h>

// A block's share of the output fills one cache line, since cores that write to the same line lose each other's data.
enum { INDICES_PER_BLOCK = 16 };

typedef struct GatherTiling {
    uint32_t tableLength;
} GatherTiling;
