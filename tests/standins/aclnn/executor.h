/* What the operators in libopapi.so hand to libnnopbase.so: a list of kernels to launch. */
#pragma once
#include "aclnn.h"
#include "tiling.h"

enum { MAX_STEPS = 4 };
enum place { DEVICE, WORKSPACE, HOST };

struct aclTensor {
    enum place place;
    uint64_t data; /* an address, an offset into the workspace, or the bytes of a scalar */
    int dtype;
    uint64_t rank;
    int64_t shape[MAX_RANK], strides[MAX_RANK];
};

struct aclScalar {
    double value;
};

struct aclIntArray {
    uint64_t count;
    int64_t values[];
};

struct step {
    const char *operator;
    bool is_mixed;
    int tensor_count;
    aclTensor tensors[MAX_TENSORS]; /* contiguous: the inputs, then the output */
    uint64_t workspace_offset, workspace_size;
    struct tiling tiling;
    size_t tiling_size;
};

struct aclOpExecutor {
    int status, step_count;
    struct step steps[MAX_STEPS];
    uint64_t workspace_size;
};

static inline uint64_t round_up(uint64_t size, uint64_t unit) {
    return (size + unit - 1) / unit * unit;
}

static inline uint64_t element_count(const aclTensor *tensor) {
    uint64_t count = 1;
    for (uint64_t i = 0; i < tensor->rank; i++)
        count *= tensor->shape[i];
    return count;
}

static inline uint64_t element_size(int dtype) {
    return dtype == ACL_FLOAT16 ? 2 : 4;
}

static inline uint64_t byte_size(const aclTensor *tensor) {
    return element_count(tensor) * element_size(tensor->dtype);
}

/* cache.c */
void remember_executor(const aclOpExecutor *executor);

/* kernel_files.c */
int find_function(const struct step *step, void **function);
