/* A twin is the C function that runs in place of a device kernel, once per launch:
 *
 *     void negate(const npu_core *core) {
 *         float *x = npu_buffer(core, 0, 4 * npu_word(core, 1));
 *         ...
 *
 * It is named as the kernel, with or without the tiling key, and without the mix suffix. */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    uint64_t args; /* the device address of the argument block; like a kernel, a twin is not told its size */
    uint64_t tiling_key;
    uint32_t blocks, block_offset;
    /* A host view of device memory. If any of it is unmapped, the kernel faults and this does not return. */
    void *(*memory)(uint64_t address, size_t size);
} npu_core;

/* The 8-byte argument in a slot. */
static inline uint64_t npu_word(const npu_core *core, unsigned slot) {
    uint64_t word;
    memcpy(&word, core->memory(core->args + 8 * slot, 8), 8);
    return word;
}

/* The memory that a slot points to. */
static inline void *npu_buffer(const npu_core *core, unsigned slot, size_t size) {
    return core->memory(npu_word(core, slot), size);
}
