/* Every mock kernel is one nest of loops, which its tiling data describes. */
#pragma once
#include <stdint.h>

enum { MAX_RANK = 4, MAX_TENSORS = 3 };

struct loop {
    uint32_t count;
    uint32_t strides[MAX_TENSORS]; /* in elements, for the inputs and then the output */
};

struct tiling {
    uint32_t count; /* of the whole nest */
    float alpha;
    uint32_t rank;
    struct loop loops[MAX_RANK];
    uint32_t reserved;
};
