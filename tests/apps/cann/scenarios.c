/* scenarios KERNEL.o CALL [OPTION...] [+ KERNEL.o CALL [OPTION...]]...
 *
 * Launches a kernel through CALL, one of the forms in launch_forms.c, with the slots x y z workspace tiling: x[i] = i,
 * y[i] = 2i and z[i] = -i as 256 floats, 512 bytes of workspace, and the tiling {256, 4}. The tiling is inline if the
 * call allows it. Prints how many sums are right (1 if no kernel ran); the exit status is 1 only if a call fails.
 *
 * key=N symbol=S  the kernel, by default 0; the stub calls need symbol= for any but add_custom_0
 * mix             a mixed kernel: its magic, and the sync address first
 * inputs=N        N more inputs (each is x again) before z, to fit a vendor's kernel
 * tiling=N        pads the tiling to N bytes, with byte i = i
 * device-tiling   passes the tiling as a device pointer
 * device-args     has the calls that take an rtArgsEx_t pass a block that is already on the device
 * overflow        adds the overflow slot after the tiling pointer
 * host-input      y travels with the arguments
 * null-input      y is null
 * in-place        z is x
 * list            the first slot is a tensor list of x and y, and the second is null (add_list_1)
 * size-words      gives exact sizes to rtSetExceptionExtInfo
 * dfx-ring        gives sizes and shapes to the DFX ring, whose index ends the tiling (needs ASCEND_DUMP_SCENE)
 * pool            cuts the buffers from one 4 GiB allocation, 1 MiB in and 4096 bytes apart
 * capture         captures the launch, and executes the graph twice
 * update          with capture: before the second execution, updates the task to add x to x
 * fault           z is 64 MiB that were freed; prints what the exception callback was told
 * unload          ends by unloading the binary and freeing z, so that the next scenario gets their handle and address
 * device=N, repeat=N, default-stream */
#include "launch_forms.h"

enum { WORKSPACE_BYTES = 512, TILING_LIMIT = 2048 };

static char **options;

static const char *option(const char *name) {
    size_t length = strlen(name);
    for (char **word = options; *word; word++)
        if (!strncmp(*word, name, length) && (!(*word)[length] || (*word)[length] == '='))
            return *word + length + ((*word)[length] == '=');
    return NULL;
}

static uint64_t number(const char *name, uint64_t fallback) {
    return option(name) ? strtoull(option(name), NULL, 0) : fallback;
}

static void *tensor(size_t size) {
    static char *pool;
    if (!option("pool"))
        return device_buffer(size);
    pool = pool ? pool + 4096 : (char *)device_buffer(4ULL << 30) + (1 << 20);
    return pool;
}

static void on_exception(aclrtExceptionInfo *info) {
    printf("exception %u in task %u of stream %u on device %u\n", aclrtGetErrorCodeFromExceptionInfo(info),
           aclrtGetTaskIdFromExceptionInfo(info), aclrtGetStreamIdFromExceptionInfo(info),
           aclrtGetDeviceIdFromExceptionInfo(info));
}

/* The offset of the pointers, a descriptor (rank 1, count 1) and one dimension for each tensor, the pointers. */
static struct slot tensor_list(void *x, void *y) {
    static uint64_t list[] = {40, 1ULL << 32 | 1, LENGTH, 1ULL << 32 | 1, LENGTH, 0, 0};
    list[5] = (uint64_t)x;
    list[6] = (uint64_t)y;
    return (struct slot){list, sizeof list};
}

static uint64_t size_of(const struct slot *slot) {
    return slot->value ? BYTES : 0;
}

static void give_size_words(const struct launch *launch) {
    int tensors = launch->slot_count - 2, count = tensors + 1 + (option("list") ? 2 : 0);
    rtArgsSizeInfo_t info;
    uint64_t *word = info.infoAddr = AdumpGetSizeInfoAddr(2 + count, &info.atomicIndex);
    *word++ = info.atomicIndex;
    *word++ = (uint64_t)launch->mix << 32 | count;
    if (option("list")) {
        *word++ = 2ULL << 56 | 2;
        *word++ = BYTES;
    }
    for (int i = 0; i < tensors; i++)
        *word++ = size_of(&launch->slots[i]);
    *word = 4ULL << 56 | WORKSPACE_BYTES;
    CHECK(rtSetExceptionExtInfo(&info));
}

static uint64_t fill_dfx_ring(const struct launch *launch) {
    int tensors = launch->slot_count - 2;
    uint64_t index, *word = AdumpGetDFXInfoAddrForDynamic(4 * tensors + 1, &index);
    check(!word, "AdumpGetDFXInfoAddrForDynamic");
    for (int i = 0; i < tensors; i++)
        *word++ = size_of(&launch->slots[i]);
    *word++ = WORKSPACE_BYTES;
    for (int i = !!option("list"); i < tensors; i++) {
        if (launch->slots[i].value) {
            memcpy(word, (uint64_t[]){2, 16, LENGTH / 16}, 24);
            word += 3;
        }
    }
    return index;
}

static void add_tiling(struct launch *launch) {
    static uint8_t bytes[TILING_LIMIT + 8];
    uint32_t size = number("tiling", sizeof(AddTiling));
    CHECK(size > TILING_LIMIT);
    for (uint32_t i = 0; i < size; i++)
        bytes[i] = i;
    memcpy(bytes, &(AddTiling){LENGTH, TILES}, sizeof(AddTiling));
    struct slot *slot = &launch->slots[launch->slot_count++];
    if (option("dfx-ring")) {
        memcpy(bytes + size, &(uint64_t){fill_dfx_ring(launch)}, 8);
        size += 8;
    }
    *slot = option("device-tiling") ? (struct slot){upload_to(device_buffer(size), bytes, size), 0}
                                    : (struct slot){bytes, size};
}

static void launch_all(const struct launch *launch) {
    for (uint64_t i = number("repeat", 1); i > 0; i--) {
        if (option("size-words"))
            give_size_words(launch);
        CHECK(make_launch());
    }
}

static void run_as_graph(struct launch *launch) {
    void *stream = launch->stream, *graph, *group;
    CHECK(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
    if (option("update"))
        CHECK(aclmdlRICaptureTaskGrpBegin(stream));
    launch_all(launch);
    if (option("update"))
        CHECK(aclmdlRICaptureTaskGrpEnd(stream, &group));
    CHECK(aclmdlRICaptureEnd(stream, &graph));
    CHECK(aclmdlRIExecuteAsync(graph, stream));
    if (option("update")) {
        CHECK(aclrtSynchronizeStream(stream));
        launch->slots[1] = launch->slots[0];
        prepare_launch(launch);
        CHECK(aclmdlRICaptureTaskUpdateBegin(stream, group));
        launch_all(launch);
        CHECK(aclmdlRICaptureTaskUpdateEnd(stream));
    }
    CHECK(aclmdlRIExecuteAsync(graph, stream));
    CHECK(aclrtSynchronizeStream(stream));
    CHECK(aclmdlRIDestroy(graph));
}

static void run_scenario(char **words) {
    check(!words[0] || !words[1], "scenarios KERNEL.o CALL [OPTION...]");
    const char *call = words[1];
    options = words + 2;
    struct launch launch = {
        .file = words[0],
        .symbol = option("symbol")
                      ?: option("list") ? "add_list_1"
                                        : NULL,
        .key = number("key", !!option("list")),
        .mix = option("mix"),
        .overflow_slot = option("overflow"),
        .device_args = option("device-args"),
    };
    CHECK(aclrtSetDevice(number("device", 0)));
    if (!option("default-stream"))
        CHECK(aclrtCreateStream(&launch.stream));

    float host_y[LENGTH];
    void *x = fill_multiples(tensor(BYTES), 1), *y = fill_multiples(tensor(BYTES), 2);
    void *z = option("in-place") ? x : fill_multiples(tensor(BYTES), -1);
    if (option("fault")) {
        CHECK(aclrtSetExceptionInfoCallback(on_exception));
        z = device_buffer(64 << 20);
        CHECK(aclrtFree(z));
    }
    struct slot *slot = launch.slots;
    *slot++ = option("list") ? tensor_list(x, y) : (struct slot){x, 0};
    *slot++ = option("host-input") ? (struct slot){multiples(host_y, 2), BYTES}
                                   : (struct slot){option("null-input") || option("list") ? NULL : y, 0};
    CHECK(number("inputs", 0) > MAX_SLOTS - 5);
    for (uint64_t i = number("inputs", 0); i > 0; i--)
        *slot++ = (struct slot){x, 0};
    *slot++ = (struct slot){z, 0};
    *slot++ = (struct slot){tensor(WORKSPACE_BYTES), 0};
    launch.slot_count = slot - launch.slots;
    add_tiling(&launch);

    load_kernel(call, &launch);
    prepare_launch(&launch);
    if (option("capture"))
        run_as_graph(&launch);
    else
        launch_all(&launch);
    CHECK(aclrtSynchronizeStream(launch.stream));
    report_sums(z, option("null-input") ? 1 : option("update") ? 2 : 3);
    if (option("unload")) {
        unload_kernel();
        CHECK(aclrtFree(z));
    }
}

int main(int argc, char **argv) {
    CHECK(aclInit(NULL));
    for (int first = 1, end = 1; end <= argc; end++) {
        if (end == argc || !strcmp(argv[end], "+")) {
            argv[end] = NULL;
            run_scenario(argv + first);
            first = end + 1;
        }
    }
    return 0;
}
