// Finds PyTorch's functions, and confirms torch.h on tensors that it makes through PyTorch's stable C interface.
#pragma once

#include "pytorch/torch.h"

// Fills in `torch`. Returns null, or what is wrong. Call it on a thread that ends afterwards.
const char *self_test(void *library);
