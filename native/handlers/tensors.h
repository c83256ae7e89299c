// The tensors that the application has described to CANN's operator library, and has not yet destroyed.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { TENSOR_RANK_LIMIT = 8, TENSOR_LIMIT = 512 };

// As aclCreateTensor was told. interpose/runtimes/shim.py mirrors this.
struct tensor_description {
    uint64_t handle, list;
    uint64_t storage, allocation; // the allocation's serial, since its memory may be used again
    int64_t offset;
    uint32_t thread, dtype, format, rank, has_strides;
    int64_t shape[TENSOR_RANK_LIMIT], strides[TENSOR_RANK_LIMIT];
};

// Copies the calling thread's into room for TENSOR_LIMIT, and returns how many there are.
size_t list_tensors(struct tensor_description *list, uint32_t *on_other_threads);
