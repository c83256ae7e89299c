/* flawed KERNEL.o: launches flawed_kernels.c, with tensors of 1 KiB. test_replay_checks.py names the launches. */
#include "app.h"

static aclrtBinHandle binary;

static void launch(const char *name, int64_t first, int64_t last, int64_t count) {
    uint64_t words[] = {0, 0, 0, first, last, count};
    for (int i = 0; i < 3; i++)
        words[i] = (uint64_t)fill_multiples(device_buffer(BYTES), i + 1);
    aclrtFuncHandle function;
    CHECK(aclrtBinaryGetFunction(binary, name, &function));
    CHECK(aclrtLaunchKernelWithHostArgs(function, 1, NULL, NULL, words, sizeof words, NULL, 0));
}

int main(int, char **argv) {
    CHECK(aclInit(NULL));
    CHECK(aclrtSetDevice(0));
    CHECK(aclrtBinaryLoadFromFile(argv[1], NULL, &binary));
    launch("fetch", 0, BYTES + 32, BYTES / 4);
    launch("fetch", 0, BYTES + 64, BYTES / 4);
    launch("fetch", -32, BYTES, BYTES / 4);
    launch("fetch", 0, BYTES, 8);
    launch("accumulate", 1, 0, BYTES / 4);
    launch("accumulate", 0, 0, BYTES / 4);
    CHECK(aclrtSynchronizeStream(NULL));
    return 0;
}
