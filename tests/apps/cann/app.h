/* What the test programs share: x[i] = i and y[i] = 2i, as LENGTH floats, summed by BLOCKS blocks. */
#pragma once
#include "acl/acl.h"
#include "add_tiling.h"
#include "runtime/rt.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LENGTH = 256, BYTES = 4 * LENGTH, TILES = 4, BLOCKS = 8 };

#define CHECK(call) check(call, #call)

static inline void check(int status, const char *call) {
    if (status) {
        fprintf(stderr, "%s failed with %d\n", call, status);
        exit(1);
    }
}

static inline void *upload_to(void *buffer, const void *data, size_t size) {
    CHECK(aclrtMemcpy(buffer, size, data, size, ACL_MEMCPY_HOST_TO_DEVICE));
    return buffer;
}

static inline void *device_buffer(size_t size) {
    void *buffer;
    CHECK(aclrtMalloc(&buffer, size, ACL_MEM_MALLOC_HUGE_FIRST));
    return buffer;
}

static inline float *multiples(float *values, int step) {
    for (int i = 0; i < LENGTH; i++)
        values[i] = step * i;
    return values;
}

static inline void *fill_multiples(void *buffer, int step) {
    float values[LENGTH];
    return upload_to(buffer, multiples(values, step), BYTES);
}

/* Prints how many elements of a device vector are step * i, and tells whether all are. */
static inline int report_sums(const void *buffer, int step) {
    float values[LENGTH];
    CHECK(aclrtMemcpy(values, BYTES, buffer, BYTES, ACL_MEMCPY_DEVICE_TO_HOST));
    int correct = 0;
    for (int i = 0; i < LENGTH; i++)
        correct += values[i] == step * i;
    printf("%d of %d sums are correct\n", correct, LENGTH);
    return correct == LENGTH;
}
