/* Adds two vectors on an Ascend device: add_custom KERNEL.o */
#include "acl/acl.h"
#include "add_tiling.h"
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

enum { LENGTH = 256, BLOCKS = 8 };

#define CHECK(call) check(call, #call)

static void check(aclError status, const char *call) {
    if (status != ACL_SUCCESS) {
        fprintf(stderr, "%s failed with %d\n", call, status);
        exit(1);
    }
}

static void *to_device(const float *values) {
    size_t size = LENGTH * sizeof *values;
    void *buffer;
    CHECK(aclrtMalloc(&buffer, size, ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclrtMemcpy(buffer, size, values, size, ACL_MEMCPY_HOST_TO_DEVICE));
    return buffer;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s KERNEL.o\n", argv[0]);
        return 2;
    }
    aclrtStream stream;
    aclrtBinHandle binary;
    aclrtFuncHandle add_custom;
    CHECK(aclInit(NULL));
    CHECK(aclrtSetDevice(0));
    CHECK(aclrtCreateStream(&stream));
    CHECK(aclrtBinaryLoadFromFile(argv[1], NULL, &binary));
    CHECK(aclrtBinaryGetFunctionByEntry(binary, 0, &add_custom));

    float x[LENGTH], y[LENGTH], z[LENGTH] = {0};
    for (int i = 0; i < LENGTH; i++) {
        x[i] = i;
        y[i] = 2 * i;
    }

    /* The runtime copies the tiling to the device with the arguments, and fills in the pointer to it. */
    struct Arguments {
        void *x, *y, *z, *tiling_pointer;
        AddTiling tiling;
    } args = {to_device(x), to_device(y), to_device(z), NULL, {.totalLength = LENGTH, .tileNum = 4}};
    aclrtPlaceHolderInfo tiling = {offsetof(struct Arguments, tiling_pointer), offsetof(struct Arguments, tiling)};
    CHECK(aclrtLaunchKernelWithHostArgs(add_custom, BLOCKS, stream, NULL, &args, sizeof args, &tiling, 1));
    CHECK(aclrtSynchronizeStream(stream));
    CHECK(aclrtMemcpy(z, sizeof z, args.z, sizeof z, ACL_MEMCPY_DEVICE_TO_HOST));

    int correct = 0;
    for (int i = 0; i < LENGTH; i++)
        correct += z[i] == x[i] + y[i];
    printf("add_custom: %d of %d sums are correct\n", correct, LENGTH);

    CHECK(aclrtFree(args.x));
    CHECK(aclrtFree(args.y));
    CHECK(aclrtFree(args.z));
    CHECK(aclrtBinaryUnLoad(binary));
    CHECK(aclrtDestroyStream(stream));
    CHECK(aclrtResetDevice(0));
    CHECK(aclFinalize());
    return correct != LENGTH;
}
