// The blocks of PyTorch's caching allocator, and the tensors that they were allocated for.
#pragma once

#include "pytorch/torch.h"

// Counts allocations and frees.
extern _Atomic uint64_t pool_changes;

bool find_block(uint64_t address, struct block *found);
// After a tensor was made or reshaped in place. `is_fresh` if nothing has been written to its storage yet.
void note_tensor(const struct view *tensor, bool is_fresh);
