// The operators that each thread is inside, with their tensors and their place in the model.
#pragma once

#include "pytorch/torch.h"

// Set once the self-test has passed.
extern atomic_bool is_watching;

void watch_operators(void);
bool describe_activity(struct activity *activity);
// The `id` of the innermost operator that does more than allocate, or 0.
uint64_t allocating_operator(void);
