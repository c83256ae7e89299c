/* The descriptions that a caller makes of an operator's arguments. */
#include "executor.h"
#include <stdlib.h>
#include <string.h>

/* Operators refuse a rank above MAX_RANK. Without strides, the tensor is contiguous. */
aclTensor *aclCreateTensor(const int64_t *shape, uint64_t rank, int dtype, const int64_t *strides, int64_t offset, int,
                           const int64_t *, uint64_t, void *data) {
    aclTensor *tensor = malloc(sizeof *tensor);
    *tensor = (aclTensor){.data = (uint64_t)data + offset * element_size(dtype), .dtype = dtype, .rank = rank};
    int64_t contiguous = 1;
    for (uint64_t i = rank; rank <= MAX_RANK && i--; contiguous *= shape[i]) {
        tensor->shape[i] = shape[i];
        tensor->strides[i] = strides ? strides[i] : contiguous;
    }
    return tensor;
}

/* Only for a tensor that has no offset. */
int aclSetRawTensorAddr(aclTensor *tensor, void *data) {
    tensor->data = (uint64_t)data;
    return 0;
}

struct aclTensorList {
    uint64_t count;
    const aclTensor *tensors[];
};

aclTensorList *aclCreateTensorList(const aclTensor *const *tensors, uint64_t count) {
    aclTensorList *list = malloc(sizeof *list + count * sizeof *tensors);
    list->count = count;
    memcpy(list->tensors, tensors, count * sizeof *tensors);
    return list;
}

/* The list owns its tensors. */
int aclDestroyTensorList(const aclTensorList *list) {
    for (uint64_t i = 0; i < list->count; i++)
        free((void *)list->tensors[i]);
    free((void *)list);
    return 0;
}

static double number(const void *value, int dtype) {
    switch (dtype) {
    case ACL_DOUBLE:
        return *(const double *)value;
    case ACL_INT64:
        return *(const int64_t *)value;
    case ACL_INT32:
        return *(const int32_t *)value;
    case ACL_BOOL:
        return *(const bool *)value;
    case ACL_FLOAT16:
        return *(const _Float16 *)value;
    default:
        return *(const float *)value;
    }
}

aclScalar *aclCreateScalar(void *value, int dtype) {
    aclScalar *scalar = malloc(sizeof *scalar);
    scalar->value = number(value, dtype);
    return scalar;
}

aclIntArray *aclCreateIntArray(const int64_t *values, uint64_t count) {
    aclIntArray *array = malloc(sizeof *array + count * sizeof *values);
    array->count = count;
    memcpy(array->values, values, count * sizeof *values);
    return array;
}

int aclDestroyTensor(const aclTensor *tensor) {
    free((void *)tensor);
    return 0;
}

int aclDestroyScalar(const aclScalar *scalar) {
    free((void *)scalar);
    return 0;
}

int aclDestroyIntArray(const aclIntArray *array) {
    free((void *)array);
    return 0;
}
