/* The two ways in which aclnn lays out a launch (hicann/opbase: rts_arg.cpp and indv_executor.cpp). The slots are
 *
 *     [sync address] inputs output workspace tiling overflow
 *
 * The op executor follows them with the tiling data and the host inputs, each padded with zeros to 32 bytes. From its
 * cache, the host inputs come first. Its overflow word is null unless the device saturates.
 *
 * nnopbase always counts room for the sync address, so a kernel that takes none has a spare word after the slots. Then
 * come the tiling data, unpadded, a table of the host inputs' placeholders, their data, and 24 more bytes. It never
 * clears its buffer.
 *
 * In both, the index of the launch's ring entry follows the tiling data at once, if a dump scene is on. */
#include "executor.h"
#include <stdlib.h>
#include <string.h>

enum { BLOCKS = 8, BLOCK_CAPACITY = 256, CACHE_SIZE = 64, WORD = 8, PADDING = 32, NNOPBASE_EXCESS = 24 };
enum { SCHEDULE_NORMAL, SCHEDULE_BATCH };

struct block {
    uint8_t *bytes;
    uint32_t size;
    aclrtPlaceHolderInfo tiling, host_input; /* an operator here has at most one host input */
    const aclTensor *on_host;
};

static void append(struct block *block, const void *data, size_t size) {
    memcpy(block->bytes + block->size, data, size);
    block->size += size;
}

static void append_word(struct block *block, uint64_t word) {
    append(block, &word, WORD);
}

/* The runtime writes the address. */
static void append_placeholder(struct block *block, aclrtPlaceHolderInfo *placeholder) {
    placeholder->addrOffset = block->size;
    block->size += WORD;
}

static int append_slots(struct block *block, const struct step *step, uint64_t workspace, bool with_overflow) {
    void *sync = NULL, *overflow = NULL;
    int status = step->is_mixed ? aclrtGetHardwareSyncAddr(&sync) : 0;
    if (sync)
        append_word(block, (uint64_t)sync);
    for (const aclTensor *tensor = step->tensors; tensor < step->tensors + step->tensor_count; tensor++) {
        if (tensor->place == HOST) {
            block->on_host = tensor;
            append_placeholder(block, &block->host_input);
        } else {
            append_word(block, tensor->data + (tensor->place == WORKSPACE ? workspace : 0));
        }
    }
    append_word(block, step->workspace_size ? workspace + step->workspace_offset : 0);
    append_placeholder(block, &block->tiling);
    if (!status && with_overflow)
        status = aclrtCtxGetFloatOverflowAddr(&overflow);
    append_word(block, (uint64_t)overflow);
    return status;
}

/* The entry holds the byte size of each tensor and of the workspace, then each tensor's rank and dimensions. */
static void append_ring_index(struct block *block, const struct step *step) {
    uint64_t words[MAX_TENSORS * (2 + MAX_RANK) + 1], count = 0, index;
    const aclTensor *end = step->tensors + step->tensor_count;
    for (const aclTensor *tensor = step->tensors; tensor < end; tensor++)
        words[count++] = byte_size(tensor);
    words[count++] = step->workspace_size;
    for (const aclTensor *tensor = step->tensors; tensor < end; tensor++) {
        words[count++] = tensor->rank ?: 1; /* a scalar has the shape [1] */
        for (uint64_t i = 0; i < (tensor->rank ?: 1); i++)
            words[count++] = tensor->rank ? tensor->shape[i] : 1;
    }
    void *entry = AdumpGetDFXInfoAddrForDynamic(count, &index);
    if (entry) {
        memcpy(entry, words, count * WORD);
        append_word(block, index);
    }
}

static void append_tiling(struct block *block, const struct step *step, uint32_t unit) {
    block->tiling.dataOffset = block->size;
    append(block, &step->tiling, step->tiling_size);
    append_ring_index(block, step);
    block->size = block->tiling.dataOffset + round_up(block->size - block->tiling.dataOffset, unit);
}

static void append_host_input(struct block *block, uint32_t unit) {
    if (!block->on_host)
        return;
    block->host_input.dataOffset = block->size;
    append(block, &block->on_host->data, byte_size(block->on_host));
    block->size = block->host_input.dataOffset + round_up(byte_size(block->on_host), unit);
}

static int launch(const struct step *step, struct block *block, aclrtPlaceHolderInfo *placeholders, void *stream) {
    rtOption_t attributes[] = {
        {RT_ATTRIBUTE_SCHEDULE_MODE, {step->is_mixed ? SCHEDULE_BATCH : SCHEDULE_NORMAL}},
        {RT_ATTRIBUTE_UB_SIZE, {0}},
    };
    void *function;
    return find_function(step, &function)
               ?: aclrtLaunchKernelWithHostArgs(function, BLOCKS, stream, &(aclrtLaunchKernelCfg){attributes, 2},
                                                block->bytes, block->size, placeholders, block->on_host ? 2 : 1);
}

/* Whether this thread has lately launched the same kernel with the same tiling and scalar. */
static bool is_cached(const struct step *step, const aclTensor *on_host) {
    static __thread struct key {
        const char *operator;
        uint64_t dtype, scalar;
        struct tiling tiling;
    } cache[CACHE_SIZE];
    static __thread unsigned next;
    struct key key = {step->operator, step->tensors[0].dtype, on_host ? on_host->data : 0, step->tiling};
    for (int i = 0; i < CACHE_SIZE; i++)
        if (!memcmp(&cache[i], &key, sizeof key))
            return true;
    cache[next++ % CACHE_SIZE] = key;
    return false;
}

static int launch_as_executor(const struct step *step, uint64_t workspace, void *stream) {
    struct block block = {.bytes = (uint8_t[BLOCK_CAPACITY]){0}};
    int mode, status = aclrtGetDeviceSatMode(&mode)
                           ?: append_slots(&block, step, workspace, mode == RT_OVERFLOW_MODE_SATURATION);
    if (status)
        return status;
    if (is_cached(step, block.on_host)) {
        append_host_input(&block, PADDING);
        append_tiling(&block, step, PADDING);
    } else {
        append_tiling(&block, step, PADDING);
        append_host_input(&block, PADDING);
    }
    aclrtPlaceHolderInfo placeholders[] = {block.host_input, block.tiling};
    return launch(step, &block, placeholders + !block.on_host, stream);
}

static int launch_as_nnopbase(const struct step *step, uint64_t workspace, void *stream) {
    static __thread uint8_t never_cleared[BLOCK_CAPACITY];
    struct block block = {.bytes = never_cleared};
    int status = append_slots(&block, step, workspace, true);
    if (status)
        return status;
    block.size += step->is_mixed ? 0 : WORD;
    append_tiling(&block, step, 1);
    if (block.on_host) {
        block.host_input.dataOffset = block.size + sizeof block.host_input;
        append(&block, &block.host_input, sizeof block.host_input);
        append_host_input(&block, WORD);
    }
    block.size += NNOPBASE_EXCESS;
    return launch(step, &block, (aclrtPlaceHolderInfo[]){block.tiling, block.host_input}, stream);
}

/* An executor runs once. */
static int run(aclOpExecutor *executor, int launch_step(const struct step *, uint64_t, void *), void *workspace,
               uint64_t size, void *stream) {
    int status = size < executor->workspace_size ? ACLNN_ERR_PARAM_INVALID : 0;
    for (int i = 0; i < executor->step_count && !status; i++)
        status = launch_step(&executor->steps[i], (uint64_t)workspace, stream);
    free(executor);
    return status;
}

int CommonOpExecutorRun(void *workspace, uint64_t size, aclOpExecutor *executor, void *stream) {
    return run(executor, launch_as_executor, workspace, size, stream);
}

int NnopbaseRunWithWorkspace(void *executor, void *stream, void *workspace, uint64_t size) {
    return run(executor, launch_as_nnopbase, workspace, size, stream);
}
