/* Looks up a table on an Ascend device, with two indices that lie just past its end: gather KERNEL.o */
#include "gather.h"
#include "acl/acl.h"
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

enum { TABLE_LENGTH = 100, BLOCKS = 4, COUNT = BLOCKS * INDICES_PER_BLOCK };

#define CHECK(call) check(call, #call)

static void check(aclError status, const char *call) {
    if (status != ACL_SUCCESS) {
        fprintf(stderr, "%s failed with %d\n", call, status);
        exit(1);
    }
}

static void *to_device(const void *data, size_t size) {
    void *buffer;
    CHECK(aclrtMalloc(&buffer, size, ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclrtMemcpy(buffer, size, data, size, ACL_MEMCPY_HOST_TO_DEVICE));
    return buffer;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s KERNEL.o\n", argv[0]);
        return 2;
    }
    aclrtBinHandle binary;
    aclrtFuncHandle gather;
    CHECK(aclInit(NULL));
    CHECK(aclrtSetDevice(0));
    CHECK(aclrtBinaryLoadFromFile(argv[1], NULL, &binary));
    CHECK(aclrtBinaryGetFunction(binary, "gather", &gather));

    float table[TABLE_LENGTH], out[COUNT] = {0};
    int32_t indices[COUNT];
    for (int i = 0; i < TABLE_LENGTH; i++)
        table[i] = 1;
    for (int i = 0; i < COUNT; i++)
        indices[i] = i;
    indices[5] = TABLE_LENGTH;
    indices[40] = TABLE_LENGTH + 3;

    struct Arguments {
        void *table, *indices, *out, *tiling_pointer;
        GatherTiling tiling;
    } args = {.table = to_device(table, sizeof table),
              .indices = to_device(indices, sizeof indices),
              .out = to_device(out, sizeof out),
              .tiling = {TABLE_LENGTH}};
    aclrtPlaceHolderInfo tiling = {offsetof(struct Arguments, tiling_pointer), offsetof(struct Arguments, tiling)};
    CHECK(aclrtLaunchKernelWithHostArgs(gather, BLOCKS, NULL, NULL, &args, sizeof args, &tiling, 1));
    CHECK(aclrtSynchronizeDevice());
    CHECK(aclrtMemcpy(out, sizeof out, args.out, sizeof out, ACL_MEMCPY_DEVICE_TO_HOST));

    int correct = 0;
    for (int i = 0; i < COUNT; i++)
        correct += out[i] == 1;
    printf("gather: %d of %d values came from the table\n", correct, COUNT);

    CHECK(aclrtResetDevice(0));
    CHECK(aclFinalize());
    return 0;
}
