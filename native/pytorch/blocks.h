// The blocks of PyTorch's caching allocator, and the tensors that they were allocated for.
#pragma once

#include "pytorch/torch.h"

// Counts allocations and frees.
extern _Atomic uint64_t pool_changes;

bool find_block(uint64_t address, struct block *found);

enum storage_change {
    FRESH_STORAGE, // just allocated, and nothing has been written to it
    GROWN_STORAGE, // just allocated, with a copy of the old one
    SAME_STORAGE,  // which may be only a part of its block, as that of from_blob is
};
// After a tensor was made or reshaped in place.
void note_tensor(const struct view *tensor, enum storage_change change);
