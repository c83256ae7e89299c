/* awkward KERNEL.o SCENARIO...: launches of awkward_kernels.c whose memory is hard to find or to restore. */
#include "app.h"

static aclrtBinHandle binary;

#define LAUNCH(name, ...) launch(name, (uint64_t[]){__VA_ARGS__}, sizeof(uint64_t[]){__VA_ARGS__})

static void launch(const char *name, uint64_t *words, size_t size) {
    aclrtFuncHandle function;
    CHECK(aclrtBinaryGetFunction(binary, name, &function));
    CHECK(aclrtLaunchKernelWithHostArgs(function, 1, NULL, NULL, words, size, NULL, 0));
}

static uint64_t upload(const void *data, size_t size) {
    return (uint64_t)upload_to(device_buffer(size), data, size);
}

static uint64_t ramp(int step) {
    return (uint64_t)fill_multiples(device_buffer(BYTES), step);
}

/* The rows are the same buffer twice, and the second half of another. */
static void table(void) {
    uint64_t row = ramp(1), rows[] = {row, row, ramp(10) + BYTES / 2};
    LAUNCH("sum_rows", upload(rows, sizeof rows), 3, ramp(0));
}

/* Half-precision values, every fourth of them 0. Two groups of four happen to spell a live address. */
static void sparse_values(void) {
    static uint64_t words[2048];
    for (int i = 0; i < 2048; i++)
        words[i] = 0x00003c0038003400 + i;
    uint64_t copy = (uint64_t)device_buffer(sizeof words);
    words[1000] = copy + 6;
    if (getenv("FIRST_TOO"))
        words[0] = copy + 6;
    LAUNCH("copy", upload(words, sizeof words), copy, sizeof words);
}

/* The bytes 0 to 255, so every value of an 8-bit float. */
static void all_bytes(void) {
    uint8_t bytes[256];
    for (int i = 0; i < 256; i++)
        bytes[i] = i;
    LAUNCH("copy", upload(bytes, 256), upload((uint8_t[256]){0}, 256), 256);
}

static void racy(void) {
    LAUNCH("count_calls", ramp(0));
}

static void overrun(void) {
    void *data;
    CHECK(rtMalloc(&data, 4 << 20, 0, 0));
    LAUNCH("store_at", (uint64_t)data + (3 << 20), 1 << 20);
}

/* The program learns of the third launch's fault only after the sixth. */
static void late_fault(void) {
    uint64_t data = ramp(1);
    for (int i = 0; i < 6; i++)
        LAUNCH("store_at", data, i == 2 ? 1 << 30 : 4 * i);
}

static void fatal(void) {
    LAUNCH("end_process", ramp(1));
}

static void shared_weights(void) {
    uint64_t weights = (uint64_t)fill_multiples(device_buffer(atol(getenv("WEIGHTS_MIB")) << 20), 1), state = ramp(0);
    for (int i = atoi(getenv("STEPS")); i > 0; i--)
        LAUNCH("copy", weights, state + 4 * i, 8);
}

int main(int argc, char **argv) {
    const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"table", table},     {"sparse", sparse_values},  {"bytes", all_bytes}, {"racy", racy},
        {"overrun", overrun}, {"late-fault", late_fault}, {"fatal", fatal},     {"weights", shared_weights},
    };
    CHECK(aclInit(NULL));
    CHECK(aclrtSetDevice(0));
    CHECK(aclrtBinaryLoadFromFile(argv[1], NULL, &binary));
    for (int i = 2; i < argc; i++)
        for (size_t j = 0; j < sizeof scenarios / sizeof *scenarios; j++)
            if (!strcmp(argv[i], scenarios[j].name))
                scenarios[j].run();
    CHECK(aclrtSynchronizeStream(NULL));
    return 0;
}
