#include "pytorch/blocks.h"

#include "loader/objects.h"
#include "pytorch/operators.h"

#include <search.h>
#include <stdlib.h>
#include <time.h>

// We stand in for a function only where some library was linked to it, so it is loaded.
#define REAL(function, name)                                                                                           \
    ({                                                                                                                 \
        static void *_Atomic cached;                                                                                   \
        (__typeof__(&function))(cached ? cached : (cached = next_loaded_symbol(name)));                                \
    })

_Atomic uint64_t pool_changes;
static void *blocks; // a search tree
static uint64_t block_count;

// Blocks that overlap compare equal.
static int compare(const void *left, const void *right) {
    const struct block *a = left, *b = right;
    return a->address + a->room <= b->address ? -1 : b->address + b->room <= a->address;
}

static struct block *block_within(uint64_t address, uint64_t room) {
    struct block key; // clearing the rest would take as long as the search
    key.address = address;
    key.room = room;
    struct block **found = tfind(&key, &blocks, compare);
    return found ? *found : NULL;
}

bool find_block(uint64_t address, struct block *found) {
    lock();
    const struct block *block = block_within(address, 1);
    if (block)
        *found = *block;
    unlock();
    return block;
}

// In place of the freed blocks that were there. Null when out of memory.
static struct block *block_for(uint64_t address, uint64_t room) {
    struct block *block;
    while ((block = block_within(address, room))) {
        if (block->address == address && block->room == room)
            return block;
        tdelete(block, &blocks, compare);
        free(block);
    }
    if ((block = malloc(sizeof *block))) {
        *block = (struct block){.address = address, .room = room};
        if (tsearch(block, &blocks, compare))
            return block;
    }
    free(block);
    return NULL;
}

// A block belongs to the stream that is current when it is allocated. ROCm builds keep the function's CUDA name.
static bool ask_stream(int32_t device, void **stream) {
    static int (*_Atomic ask)(int32_t, void **);
    static atomic_bool was_searched;
    if (!was_searched && !(ask = next_loaded_symbol("aoti_torch_get_current_cuda_stream")))
        switch_off(STREAMS, "this build does not tell its current stream");
    if (!was_searched)
        was_searched = true;
    return ask && ask(device, stream) == 0;
}

static void add_block(uint64_t address, uint64_t room, int32_t device) {
    void *stream = NULL;
    bool has_stream = ask_stream(device, &stream);
    lock();
    struct block *block = block_for(address, room);
    if (block)
        *block = (struct block){.serial = ++block_count,
                                .address = address,
                                .room = room,
                                .size = room,
                                .stream = (uintptr_t)stream,
                                .has_stream = has_stream,
                                .changed_at = ++pool_changes,
                                .made_by = allocating_operator()};
    unlock();
}

static void free_block(uint64_t address) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    lock();
    struct block *block = block_within(address, 1);
    if (block) {
        block->freed_at = (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
        block->changed_at = ++pool_changes;
    }
    unlock();
}

// The caching allocator calls this for each block that it hands out or takes back, with or without a profiler, while it
// holds its lock. `device` is a c10::Device: one byte for its type, and one for its index.
#define REPORT_MEMORY "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
EXPORTED void report_memory(uintptr_t, int64_t, size_t, size_t, uintptr_t) __asm__(REPORT_MEMORY);
void report_memory(uintptr_t address, int64_t change, size_t allocated, size_t reserved, uintptr_t device) {
    if (is_started && (int8_t)device != DEVICE_CPU && address && change && attach()) {
        if (change > 0)
            add_block(address, (uint64_t)change, (int8_t)(device >> 8));
        else
            free_block(address);
    }
    REAL(report_memory, REPORT_MEMORY)(address, change, allocated, reserved, device);
}

void note_tensor(const struct view *tensor, enum storage_change change) {
    if (tensor->device_type == DEVICE_CPU || !tensor->storage)
        return;
    lock();
    struct block *block = block_within(tensor->storage, 1);
    bool fits = block && !block->freed_at && block->address == tensor->storage && tensor->storage_size <= block->room;
    bool is_new = fits && !block->tensor.identity && change != SAME_STORAGE;
    bool is_announced = is_new && change == FRESH_STORAGE && block->has_stream;
    if (is_new)
        block->size = tensor->storage_size;
    if (is_new || (fits && block->tensor.identity == tensor->identity))
        block->tensor = *tensor;
    uint64_t stream = fits ? block->stream : 0;
    unlock();
    if (is_announced)
        listener(tensor->storage, tensor->storage_size, stream);
}

// Operators allocate their results past the dispatcher, but always through these two. Each returns its tensor through a
// hidden first parameter, as on x86-64, which is the only processor that PyTorch has ROCm builds for.
#ifdef __x86_64__
#define EMPTY                                                                                                          \
    "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeESt8optional" \
    "INS1_12MemoryFormatEE"
#define EMPTY_STRIDED                                                                                                  \
    "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeE"

static tensor_impl **note_result(tensor_impl **result) {
    struct view view;
    if (is_watching && pool_changes && read_view(*result, &view))
        note_tensor(&view, FRESH_STORAGE);
    return result;
}

typedef uintptr_t word;
EXPORTED tensor_impl **empty(tensor_impl **, word, word, word, word, word, word) __asm__(EMPTY);
tensor_impl **empty(tensor_impl **result, word sizes, word rank, word allocator, word keys, word dtype, word format) {
    return note_result(REAL(empty, EMPTY)(result, sizes, rank, allocator, keys, dtype, format));
}

EXPORTED tensor_impl **empty_strided(tensor_impl **, word, word, word, word, word, word, word) __asm__(EMPTY_STRIDED);
tensor_impl **empty_strided(tensor_impl **result, word sizes, word rank, word strides, word stride_count,
                            word allocator, word keys, word dtype) {
    __auto_type real = REAL(empty_strided, EMPTY_STRIDED);
    return note_result(real(result, sizes, rank, strides, stride_count, allocator, keys, dtype));
}
#endif
